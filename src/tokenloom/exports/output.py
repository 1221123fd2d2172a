"""What an exporter gives."""

from dataclasses import dataclass, field

from tokenloom.notices import Notice


@dataclass(frozen=True)
class ExportedFiles:
    """The contents of the exported files by name, and warnings about using them."""

    files: dict[str, bytes]
    warnings: list[Notice] = field(default_factory=list)
