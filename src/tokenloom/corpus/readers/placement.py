"""What the files around a file say about how it is read."""

from collections.abc import Mapping
from dataclasses import dataclass

from tokenloom.config.sources import Reading
from tokenloom.corpus.readers import sniffing, splits
from tokenloom.corpus.readers.file_names import suffixes

_PROSE = (".txt", ".pdf", ".docx", ".html", ".htm", ".xhtml", ".xml")


@dataclass(frozen=True)
class Placement:
    """Where a file stands among others, as far as that changes how it is read."""

    is_named: bool = True  # by the user, and not found in a folder
    is_one_of_several: bool = False
    json_is_code: bool = False  # and not a table of records
    markup_is_code: bool = False
    split: str | None = None

    def as_it_bears_on(self, kind: tuple[str, str], size: int) -> tuple[object, ...]:
        """The part of the placement that matters to a file of this kind and size, for the file's fingerprint.

        A second file in a folder is no reason to read a table again.
        """
        is_table = kind[0] in (".jsonl", ".parquet", ".arrow", ".csv", ".tsv", ".xlsx")
        may_be_note = kind[0] in (".txt", ".text") and size < 1 << 17
        is_code = (self.json_is_code and sniffing.may_be_records(kind), self.markup_is_code and not is_table)
        return self.is_named, self.is_one_of_several and may_be_note, is_code, self.split


IN_A_STREAM = Placement(is_named=False, is_one_of_several=True)  # of files, of which the later ones are not known


def of_files(sizes: Mapping[str, int], everything: set[str], reading: Reading) -> dict[str, Placement]:
    """Places each file that is read of a folder or an archive. `everything` has the paths of its metadata too."""
    kinds = {path: suffixes(path) for path in sizes}
    code = [sizes[path] for path, kind in kinds.items() if sniffing.is_code(kind[0])]
    settings = [sizes[path] for path, kind in kinds.items() if kind == (".json", "")]
    code_bytes = sum(code)
    has_settings = len(code) > len(settings) and code_bytes > sum(settings) and not (reading.text or reading.format)
    is_mostly_code = len(code) > sum(kind[0] in _PROSE for kind in kinds.values())
    split_of = splits.of_files(everything, reading)
    return {
        path: Placement(
            is_named=False,
            is_one_of_several=len(sizes) > 1,
            # A script beside a dump does not make the dump code.
            json_is_code=has_settings and size < code_bytes,
            markup_is_code=is_mostly_code,
            split=split_of.get(path),
        )
        for path, size in sizes.items()
    }
