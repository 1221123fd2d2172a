"""Parallel text: the same sentences in several languages, as line-aligned files or as records."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from tokenloom.config.sources import Source
from tokenloom.corpus import readers
from tokenloom.corpus.documents import Bad, check_unicode
from tokenloom.corpus.languages import groups_of, language_of
from tokenloom.corpus.listing import Files, SourceFile, opened
from tokenloom.errors import InputError
from tokenloom.notices import Notice
from tokenloom.records.base import key_of
from tokenloom.reporting import wording

_MOST_BYTES = 200_000_000
_NO_LANGUAGE = re.compile(r"txt|text|dev|devtest|test|train|all|gz|bz2|xz|zst|jsonl?|parquet|csv|tsv", re.I)
_NO_TEXT = re.compile(r"(readme|licen[cs]e|changelog|notice|metadata|languages|document_ids)\b", re.I)
# The fields with a sentence's id, its language and its text. With no field for it, a file's name is its language.
_LAYOUTS: list[list[tuple[str, str | None, str]]] = [
    [("id", "lang", "text")],
    [("stringID", "sourceLang", "sourceString"), ("stringID", "targetLang", "targetString")],  # TICO-19's TSV files
    [("id", None, "text")],
]


@dataclass(frozen=True)
class ParallelText:
    sentences: dict[str, list[str]]  # by language, in the order of the names
    left_out: int  # sentences that some language lacks
    warnings: tuple[Notice, ...] = ()
    reference: str = ""

    def __len__(self) -> int:
        return len(next(iter(self.sentences.values())))

    @cached_property
    def digest(self) -> str:
        return key_of(self.sentences, self.left_out)

    def measured_against(self, reference: str | None) -> Self:
        """English, unless another language is named."""
        wanted = reference or "en"
        if not (found := groups_of(wanted, self.sentences)):
            raise InputError(
                f"The parallel text has no {reference or 'English'} to compare with. Name one of its languages with "
                f"--reference (`reference:` in a domain file): {wording.listed(list(self.sentences), 200)}."
            )
        return replace(self, reference=min(found, key=lambda name: (name != wanted, len(name))))


def _stem(file: SourceFile) -> list[str]:
    parts = file.name.rpartition("/")[2].split(".")
    return [part for part in parts if not _NO_LANGUAGE.fullmatch(part)] or parts[:1]


def _language_in_name(file: SourceFile) -> str:
    """`hin_Deva` of `hin_Deva.dev`, and `deu` of `newstest2019-ref.deu.txt`."""
    return next((part for part in reversed(_stem(file)) if language_of(part)), ".".join(_stem(file)))


def _entries(files: Files, file: SourceFile, **reading: object) -> Iterator[tuple[str | None, str]]:
    """Each with its group. What is missing or blank is an empty text."""
    for name, batch in Files(Source.parse({"path": files.source.path, **reading}), files.access).read(file):
        for row, entry in enumerate(batch.listed()):
            if isinstance(checked := check_unicode(entry) if isinstance(entry, str) else entry, Bad):
                problem = "it is not UTF-8. Save it as UTF-8" if isinstance(entry, str) else checked.problem
                raise InputError(f"{name}, line {batch.lines[row]}: {problem}.")
            text = entry.strip() if isinstance(entry, str) else ""
            yield batch.groups[row] if batch.groups else None, text


def _from_lines(files: Files, listed: list[SourceFile]) -> dict[str, dict[str, str]]:
    lines: dict[str, list[str]] = {}
    for file in sorted(listed, key=lambda it: len(it.name)):
        # NTREX has a second translation into Spanish, which keeps its whole name.
        names = (_language_in_name(file), ".".join(_stem(file)))
        if (name := next((it for it in names if it not in lines), None)) is None:
            raise InputError(f"{files.source.path} has two files for {names[0]}. Name the folder of one split.")
        lines[name] = [text for _, text in _entries(files, file, format="text", split="line")]
    filled = {name: max((at for at, text in enumerate(it, 1) if text), default=0) for name, it in lines.items()}
    if min(map(len, lines.values())) < max(filled.values()):
        by_length = {count: sorted(it for it in filled if filled[it] == count) for count in sorted(filled.values())}
        counts = "; ".join(f"{count:,} in {wording.listed(names)}" for count, names in by_length.items())
        raise InputError(f"The files of {files.source.path} must have the same lines, and have {counts}.")
    return {name: {f"{at:09}": text for at, text in enumerate(it) if text} for name, it in lines.items()}


def _records(files: Files, file: SourceFile) -> list[tuple[str | None, str | None, str]]:
    """The id, language and text of each."""

    def read(id_field: str, language: str | None, text: str) -> Iterator[tuple[str | None, str | None, str]]:
        languages = [group for group, _ in _entries(files, file, text=text, group_by=language)] if language else None
        for row, (key, sentence) in enumerate(_entries(files, file, text=text, group_by=id_field)):
            yield key, languages[row] if languages else _language_in_name(file), sentence

    errors = []
    for layout in _LAYOUTS:
        try:
            return [record for fields in layout for record in read(*fields)]
        except InputError as error:
            errors.append(error)
    raise InputError(f"{errors[0]} Parallel records need the fields id, lang and text.")


def _from_records(files: Files, listed: list[SourceFile]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for file in listed:
        for key, language, text in _records(files, file):
            if text and (key is None or language is None):
                raise InputError(f"{file.name}: the sentence {text[:40]!r} has no id or no language.")
            if text and key and language and found[language].setdefault(key, text) != text:
                raise InputError(f"{file.name}: {language} has two sentences with the id {key!r}.")
    return found


def read_parallel(path: str) -> ParallelText:
    files, listed = opened(Source(path=path))
    listed = [file for file in listed if file.placement.is_named or not _NO_TEXT.match(file.name.rpartition("/")[2])]
    if sum(file.size for file in listed) > _MOST_BYTES:
        raise InputError(f"{path} is over the limit of {wording.size(_MOST_BYTES)} for parallel text.")
    has_records = [readers.holds_records(file.suffixes) for file in listed]
    if any(has_records) and not all(has_records):
        raise InputError(f"{path} has both files of lines and files of records. Choose one kind with a glob.")
    by_id = _from_records(files, listed) if any(has_records) or not listed else _from_lines(files, listed)
    if len(by_id) < 2:
        raise InputError(
            f"Parallel text needs two languages or more, and {path} has {wording.listed(list(by_id)) or 'none'}. "
            "Give a folder with a file for each, such as en.txt, or records with id, lang and text."
        )
    known = {key for sentences in by_id.values() for key in sentences}
    if not (shared := sorted(known.intersection(*by_id.values()))):
        raise InputError(f"No sentence of {path} is there in every language.")
    left_out = len(known) - len(shared)
    lacking = sorted(name for name, sentences in by_id.items() if len(sentences) < len(known))
    message = (
        f"{left_out:,} of the {len(known):,} parallel sentences were left out: {wording.listed(lacking)} lacks some."
    )
    warnings = (Notice("sentences_left_out", message),) if left_out else ()
    return ParallelText({name: [by_id[name][key] for key in shared] for name in sorted(by_id)}, left_out, warnings)
