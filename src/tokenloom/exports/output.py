"""What an exporter gives."""

from dataclasses import dataclass, field

from tokenloom.notices import Notice


@dataclass(frozen=True)
class ExportedFiles:
    files: dict[str, bytes]
    warnings: list[Notice] = field(default_factory=list)
