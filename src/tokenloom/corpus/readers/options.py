"""What a reader is told, and its one way from bytes to text."""

import io
from dataclasses import dataclass
from typing import Any

import webencodings

from tokenloom.config.spec import Reading

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zstd")


def suffixes(name: str) -> tuple[str, str]:
    """The suffix that gives the format, and the one that gives the compression."""
    stem = (name.partition("?")[0] if name.startswith(("http://", "https://")) else name).lower().rpartition("/")[2]
    if stem.endswith(".tgz"):
        return ".tar", ".gz"
    compression = next((suffix for suffix in COMPRESSIONS if stem.endswith(suffix)), "")
    _, dot, suffix = stem.removesuffix(compression).rpartition(".")
    return dot + suffix if dot else "", compression


@dataclass(frozen=True)
class Options:
    name: str
    suffixes: tuple[str, str]  # the name may be a variable's, which has none
    reading: Reading
    named: bool = True
    row_groups: range | None = None

    @property
    def suffix(self) -> str:
        return self.suffixes[0]

    def encoding(self, stream: Any) -> str:
        """The byte-order mark's, else the one given."""
        return str(webencodings.decode(stream.peek(3)[:3], self.reading.encoding)[1].codec_info.name)

    def decoded(self, stream: Any, newline: str | None = None) -> io.TextIOWrapper:
        encoding = self.encoding(stream)
        if stream.peek(3).startswith(mark := "\ufeff".encode(encoding, "ignore")):
            stream.read(len(mark))
        return io.TextIOWrapper(stream, encoding, newline=newline)
