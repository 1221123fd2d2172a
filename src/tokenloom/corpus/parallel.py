"""Parallel text: the same sentences in several languages, as line-aligned files or as records."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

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


class _Sentence(NamedTuple):
    key: str | None  # its id
    language: str | None
    text: str


@dataclass(frozen=True)
class ParallelText:
    """The sentences that every language has, in the same order in each."""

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
        """The same text with its reference language chosen: English, unless another is named."""
        wanted = reference or "en"
        languages = groups_of(wanted, self.sentences)
        if not languages:
            raise InputError(
                f"The parallel text has no {reference or 'English'} to compare with. Name one of its languages with "
                f"--reference (`reference:` in a domain file): {wording.listed(list(self.sentences), 200)}."
            )
        return replace(self, reference=min(languages, key=lambda name: (name != wanted, len(name))))


def _stem(file: SourceFile) -> list[str]:
    parts = file.name.rpartition("/")[2].split(".")
    return [part for part in parts if not _NO_LANGUAGE.fullmatch(part)] or parts[:1]


def _language_in_name(file: SourceFile) -> str:
    """The language in a file's name: `hin_Deva` of `hin_Deva.dev`, and `deu` of `newstest2019-ref.deu.txt`."""
    return next((part for part in reversed(_stem(file)) if language_of(part)), ".".join(_stem(file)))


def _entries(files: Files, file: SourceFile, **reading: object) -> Iterator[tuple[str | None, str]]:
    """The group and the text of each record of a file. What is missing or blank is an empty text."""
    source = Source.parse({"path": files.source.path, **reading})
    for name, batch in Files(source, files.access).read(file):
        for row, entry in enumerate(batch.listed()):
            if isinstance(entry, Bad):
                raise InputError(f"{name}, line {batch.lines[row]}: {entry.problem}.")
            text = entry if isinstance(entry, str) else ""
            if isinstance(check_unicode(text), Bad):
                raise InputError(f"{name}, line {batch.lines[row]}: it is not UTF-8. Save it as UTF-8.")
            group = batch.groups[row] if batch.groups else None
            yield group, text.strip()


def _last_filled_line(lines: list[str]) -> int:
    return max((number for number, text in enumerate(lines, 1) if text), default=0)


def _check_aligned(path: str, lines: dict[str, list[str]]) -> None:
    """Refuses files of different lengths. Blank lines at the end make no difference."""
    lengths = {language: _last_filled_line(texts) for language, texts in lines.items()}
    if min(map(len, lines.values())) >= max(lengths.values()):
        return
    counts = []
    for length in sorted(set(lengths.values())):
        languages = sorted(language for language in lengths if lengths[language] == length)
        counts.append(f"{length:,} in {wording.listed(languages)}")
    raise InputError(f"The files of {path} must have the same lines, and have {'; '.join(counts)}.")


def _from_lines(files: Files, listed: list[SourceFile]) -> dict[str, dict[str, str]]:
    """Each language's sentences by their ids, from a file for each language. A line's place is its id."""
    lines: dict[str, list[str]] = {}
    for file in sorted(listed, key=lambda file: len(file.name)):
        language = _language_in_name(file)
        # NTREX has a second translation into Spanish, which keeps its whole name.
        name = ".".join(_stem(file)) if language in lines else language
        if name in lines:
            raise InputError(f"{files.source.path} has two files for {language}. Name the folder of one split.")
        lines[name] = [text for _, text in _entries(files, file, format="text", split="line")]
    _check_aligned(files.source.path, lines)
    return {name: {f"{row:09}": text for row, text in enumerate(texts) if text} for name, texts in lines.items()}


def _records(files: Files, file: SourceFile) -> list[_Sentence]:
    """The sentences of a file of records, by the first layout that fits it."""

    def read(id_field: str, language_field: str | None, text_field: str) -> Iterator[_Sentence]:
        languages = None
        if language_field:
            languages = [group for group, _ in _entries(files, file, text=text_field, group_by=language_field)]
        for row, (key, text) in enumerate(_entries(files, file, text=text_field, group_by=id_field)):
            language = languages[row] if languages else _language_in_name(file)
            yield _Sentence(key, language, text)

    errors = []
    for layout in _LAYOUTS:
        try:
            return [record for fields in layout for record in read(*fields)]
        except InputError as error:
            errors.append(error)
    raise InputError(f"{errors[0]} Parallel records need the fields id, lang and text.")


def _from_records(files: Files, listed: list[SourceFile]) -> dict[str, dict[str, str]]:
    """Each language's sentences by their ids, from files of records."""
    by_language: dict[str, dict[str, str]] = defaultdict(dict)
    for file in listed:
        for key, language, text in _records(files, file):
            if not text:
                continue
            if key is None or language is None:
                raise InputError(f"{file.name}: the sentence {text[:40]!r} has no id or no language.")
            if key and language:
                first_text = by_language[language].setdefault(key, text)
                if first_text != text:
                    raise InputError(f"{file.name}: {language} has two sentences with the id {key!r}.")
    return by_language


def _shared_sentences(path: str, by_language: dict[str, dict[str, str]]) -> ParallelText:
    """Keeps the sentences that every language has, and warns of the others."""
    known = {key for sentences in by_language.values() for key in sentences}
    shared = sorted(known.intersection(*by_language.values()))
    if not shared:
        raise InputError(f"No sentence of {path} is there in every language.")
    left_out = len(known) - len(shared)
    lacking = sorted(name for name, sentences in by_language.items() if len(sentences) < len(known))
    message = (
        f"{left_out:,} of the {len(known):,} parallel sentences were left out: {wording.listed(lacking)} lacks some."
    )
    warnings = (Notice("sentences_left_out", message),) if left_out else ()
    aligned = {name: [by_language[name][key] for key in shared] for name in sorted(by_language)}
    return ParallelText(aligned, left_out, warnings)


def read_parallel(path: str) -> ParallelText:
    """Reads the parallel text in a file, folder or glob."""
    files, listed = opened(Source(path=path))
    listed = [file for file in listed if file.placement.is_named or not _NO_TEXT.match(file.name.rpartition("/")[2])]
    if sum(file.size for file in listed) > _MOST_BYTES:
        raise InputError(f"{path} is over the limit of {wording.size(_MOST_BYTES)} for parallel text.")
    has_records = [readers.holds_records(file.suffixes) for file in listed]
    if any(has_records) and not all(has_records):
        raise InputError(f"{path} has both files of lines and files of records. Choose one kind with a glob.")
    read = _from_records if any(has_records) or not listed else _from_lines
    by_language = read(files, listed)
    if len(by_language) < 2:
        languages = wording.listed(list(by_language)) or "none"
        raise InputError(
            f"Parallel text needs two languages or more, and {path} has {languages}. "
            "Give a folder with a file for each, such as en.txt, or records with id, lang and text."
        )
    return _shared_sentences(path, by_language)
