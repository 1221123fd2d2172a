"""The one read loop. Ingest, previews and `tokenloom.train` all get their documents from it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from tokenloom import stopping
from tokenloom.config.sources import Clean, Source
from tokenloom.corpus import languages, owners
from tokenloom.corpus.arrow_buffers import column_of, string_buffers, strings_of
from tokenloom.corpus.cleaning import Cleaner
from tokenloom.corpus.documents import Bad, Batch, Dropped, check_unicode, storable
from tokenloom.corpus.listing import SourceFile
from tokenloom.corpus.readers import filtering
from tokenloom.corpus.readers.field_paths import folded
from tokenloom.corpus.readers.fields import no_such_field
from tokenloom.errors import BadRecordError, InputError, suggestion
from tokenloom.notices import Notice, as_fields, from_fields
from tokenloom.records.base import Record
from tokenloom.records.metrics import ReadStats
from tokenloom.reporting.wording import listed

T = TypeVar("T")
_NAMED_FILES = 10


class Reject(Record):
    """A bad record that was set aside."""

    file: str
    line: int
    problem: str
    record: str


class FileStats(Record):
    """The account of what became of one file's records.

    Invariant: read = the documents given + the sum of `dropped`.
    """

    name: str
    fingerprint: str
    size: int
    read: int
    dropped: dict[str, int]
    changed: dict[str, int]
    fields: dict[str, tuple[str, ...]]  # each that was chosen for the user, with those that it was chosen from
    notes: tuple[str, ...] = ()
    note_kinds: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()  # the fields of `where` that no record had
    known: tuple[str, ...] = ()  # if there are such, the fields that it has
    owned: int = 0  # documents that name an owner


@dataclass(frozen=True)
class Documents:
    """A batch of documents from one file, as columns."""

    file: str
    texts: Any  # an Arrow string array
    lines: Sequence[int] = ()
    groups: Sequence[str | None] = ()
    hashes: bytes | None = None  # if they are known already
    owners: Sequence[str | None] = ()

    def hashed(self) -> bytes:
        """The texts' hashes, 16 bytes for each."""
        if self.hashes:
            return self.hashes
        data, offsets = string_buffers(self.texts)
        view = data.data
        return b"".join([xxh3_128_digest(view[start:end]) for start, end in pairwise(offsets.tolist())])

    def first(self, count: int) -> "Documents":
        return Documents(
            self.file, self.texts[:count], self.lines[:count], self.groups[:count], owners=self.owners[:count]
        )

    def hashed_owners(self) -> NDArray[np.int32]:
        return owners.hashed(self.owners) if self.owners else np.full(len(self.texts), owners.NOBODY, np.int32)

    def owners_or_own(self) -> NDArray[np.int32]:
        """The hash of each document's owner. A document that has none is its own."""
        return owners.or_own(self.hashed_owners(), np.frombuffer(self.hashed(), ">u8")[1::2])


def _check_errors(source: Source, errors: int) -> None:
    if errors > source.max_errors:
        raise InputError(
            f"{source.path} has more than {source.max_errors:,} bad records. Repair them, or raise max_errors."
        )


def check_owners(read: Iterable[tuple[Source, FileStats]]) -> None:
    """Refuses an `owner` field in which no document has a value.

    Some documents may have no owner. If none has, the field is misspelt, and nobody's text would be protected.
    """
    owned: Counter[str] = Counter()
    for source, account in read:
        if source.owner and account.read > sum(account.dropped.values()):
            owned[source.owner] += account.owned
    for field, documents in owned.items():
        if not documents:
            raise InputError(f"owner: no document has a value in a field {field!r}. Name a field that records have.")


def _check_where_fields(source: Source, accounts: list[FileStats]) -> None:
    """Refuses a field of `where` that no file has."""
    if not any(account.read for account in accounts):
        return
    for field in accounts[0].lacking:
        if all(field in account.lacking for account in accounts):
            known = list(dict.fromkeys(name for account in accounts for name in account.known))
            ending = "?" if suggestion(field, map(folded, known)) else "."
            raise InputError(f"where: in {source.path}, {no_such_field(field, known)}{ending}")


def _check_text_fields(source: Source, accounts: list[FileStats]) -> None:
    """Refuses two fields that were each chosen over the other as the text, in different files."""
    passed_over: set[tuple[str, str]] = set()
    for account in accounts:
        for chosen, candidates in account.fields.items():
            passed_over.update((chosen, candidate) for candidate in candidates)
    for one, other in sorted(passed_over):
        if one != other and (other, one) in passed_over:
            raise InputError(
                f"In some files of {source.path} the text seems to be {one!r}, and in others {other!r}. "
                "Name one or both with --text (`text:` in a domain file)."
            )


def check_source(source: Source, accounts: list[FileStats]) -> None:
    """Refuses what shows only across a source's files: too many bad records, an unknown field, or differing guesses."""
    _check_where_fields(source, accounts)
    _check_errors(source, sum(account.dropped.get("bad_record", 0) for account in accounts))
    _check_text_fields(source, accounts)


def empty_corpus(paths: Iterable[str], accounts: list[FileStats]) -> InputError:
    """The error for a corpus of which no document is left. It says where they went."""
    dropped = total(account.dropped for account in accounts)
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    message = f"The corpus is empty: no document is left of {', '.join(paths) or 'the texts'}"
    message += f" (dropped: {reasons})." if reasons else "."
    warnings = [warning.text for warning in warnings_of(accounts)]
    if "test_split" in reasons:
        warnings.append('To train on a test split, ask for it: --where "split = test".')
    return InputError(" ".join([message, *warnings]))


def total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    """Adds counts up by name. The names are sorted, and those with a sum of 0 are left out."""
    summed: Counter[str] = Counter()
    for by_name in counts:
        summed.update(by_name)
    return {name: count for name, count in sorted(summed.items()) if count}


def warnings_of(accounts: Iterable[FileStats]) -> tuple[Notice, ...]:
    """Each kind of note once, with the files that it is about."""
    files: dict[str, dict[str, Notice]] = {}
    for stats in accounts:
        for note in from_fields(stats.notes, stats.note_kinds):
            files.setdefault(note.kind, {})[stats.name] = note
    warnings = []
    for kind, notes in files.items():
        first, *others = sorted(notes)
        like = listed([name.rpartition("/")[2] for name in others], _NAMED_FILES)
        subject = f"{first} (like {like})" if others else first
        warnings.append(Notice(kind, f"{subject} {notes[first].text}"))
    return tuple(warnings)


def read_stats_of(accounts: list[FileStats], documents: int, size: int, copies: dict[str, int]) -> ReadStats:
    """Sums the files' accounts up. `copies` are the documents that were dropped as duplicates, by reason."""
    return ReadStats(
        documents=documents,
        bytes=size,
        dropped=total([*(account.dropped for account in accounts), copies]),
        read=sum(account.read for account in accounts),
        changed=total(account.changed for account in accounts),
        fields=tuple(dict.fromkeys(field for account in accounts for field in account.fields)),
        **as_fields(warnings_of(accounts)),
    )


def _take(rows: Iterable[int], column: Sequence[T]) -> list[T]:
    """Some rows of a column. A column that documents do not have stays empty."""
    return [column[row] for row in rows] if column else []


def _array_of(batch: Batch) -> Any:
    """The entries as an Arrow array, in which those that are no text are empty. None if one cannot be made cheaply."""
    if not isinstance(batch.entries, list):
        return None if batch.entries.null_count else batch.entries
    try:
        return strings_of([entry if isinstance(entry, str) else "" for entry in batch.entries])
    except UnicodeEncodeError:
        return None


class Reader:
    """Turns batches of entries into documents, and accounts for every entry that does not become one.

    Without rules nothing is cleaned, and the documents may come without their lines and groups.
    """

    def __init__(self, source: Source, rules: Clean | None) -> None:
        self.source = source
        self._cleaner = Cleaner(rules) if rules else None
        self._read = 0
        self._owned = 0
        self._fields: dict[str, tuple[str, ...]] = {}
        self._notes: dict[Notice, None] = {}
        self._resolved = {rule.resolves for rule in self._cleaner.rules} if self._cleaner else set()
        self._found_fields: set[str] = set()  # of `where`
        self._known_fields: dict[str, None] = {}  # that the file has, in order
        self._changed: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()
        self.rejects: list[Reject] = []

    def _safe_to_store(self, text: str) -> str:
        return storable(self._cleaner.redacted(text) if self._cleaner else text)

    def _reject(self, name: str, line: int, bad: Bad) -> None:
        problem = self._safe_to_store(bad.problem)
        record = self._safe_to_store(bad.record)
        if self.source.on_error == "stop":
            raise BadRecordError(
                f"{name}, line {line}: {problem.rstrip('?.')}. "
                "To set bad records aside, pass --on-error skip (`on_error: skip` in a domain file)."
            )
        self.rejects.append(Reject(file=name, line=line, problem=problem, record=record))
        self.dropped["bad_record"] += 1
        _check_errors(self.source, len(self.rejects))

    def _sifted(self, name: str, batch: Batch, suspects: Iterable[int], texts: Any = None) -> Documents:
        """Cleans the suspect rows one by one. `texts` are the entries as an array, which serves if none changes."""
        entries = batch.entries
        lines = batch.lines
        groups = batch.groups or [None] * len(entries)
        clean = self._cleaner.clean if self._cleaner else check_unicode
        changes: dict[int, str | None] = {}  # by row: its new text, or None if it goes
        for row in suspects:
            given = entries[row] if isinstance(entries, list) else entries[row].as_py() or ""
            entry = clean(given) if isinstance(given, str) else given
            if isinstance(entry, Dropped):
                self.dropped[entry.reason] += 1
            elif isinstance(entry, Bad):
                self._reject(name, lines[row], entry)
            elif entry == given:
                continue
            changes[row] = entry if isinstance(entry, str) else None
        if texts is not None and not changes:
            return Documents(name, texts, lines, groups, owners=batch.owners or ())
        cleaned = [changes.get(row, entry) for row, entry in enumerate(batch.listed())]
        kept = {row: text for row, text in enumerate(cleaned) if isinstance(text, str)}
        texts = strings_of(list(kept.values()))
        return Documents(name, texts, _take(kept, lines), _take(kept, groups), owners=_take(kept, batch.owners or ()))

    def _cleaned(self, name: str, batch: Batch, cleaner: Cleaner) -> Documents:
        texts = _array_of(batch) if len(batch.entries) > 1 else None
        if texts is not None:
            suspects = cleaner.suspects(texts)
            if 2 * len(suspects) < len(texts):
                return self._sifted(name, batch, suspects, texts)
        return self._sifted(name, replace(batch, entries=batch.listed()), range(len(batch.entries)))

    def _uncleaned(self, name: str, batch: Batch) -> Documents:
        try:
            texts = strings_of(batch.entries) if isinstance(batch.entries, list) else batch.entries
        except (TypeError, UnicodeEncodeError):  # some entry is no text
            return self._sifted(name, batch, range(len(batch.entries)))
        if texts.null_count:  # only a column that comes without groups has any
            self.dropped["empty"] += texts.null_count
            texts = texts.drop_null()
        return Documents(name, texts, groups=batch.groups or (), owners=batch.owners or ())

    def _sampled(self, documents: Documents, share: float) -> Documents:
        """Keeps a share of the documents, by the second half of the hash, since the first decides what is held out."""
        hashes = documents.hashed()
        rows = np.flatnonzero(np.frombuffer(hashes, ">u8")[1::2] < int(share * 2**64))
        if len(rows) == len(documents.texts):
            return replace(documents, hashes=hashes)
        self.dropped["sample"] += len(documents.texts) - len(rows)
        kept = rows.tolist()
        return Documents(
            documents.file,
            documents.texts.take(column_of(rows)),
            _take(kept, documents.lines),
            _take(kept, documents.groups),
            owners=_take(kept, documents.owners),
        )

    def _grouped(self, documents: Documents) -> Documents:
        if self.source.group:
            return replace(documents, groups=[self.source.group] * len(documents.texts))
        if self.source.detect_language:
            labelled = zip_longest(documents.texts.to_pylist(), documents.groups)
            return replace(documents, groups=[group or languages.detect(text) for text, group in labelled])
        return documents

    def _note(self, batch: Batch) -> None:
        """Adds what a batch says about its file to the account."""
        self._read += len(batch.entries)
        self._changed.update(batch.changed)
        self._found_fields |= batch.found or set()
        self._known_fields |= dict.fromkeys(batch.known)
        self._fields |= dict.fromkeys(batch.fields, batch.candidates)
        self._notes |= {note: None for note in batch.notes if note.kind not in self._resolved}

    def read(self, batches: Iterable[tuple[str, Batch]]) -> Iterator[Documents]:
        """Cleans, samples and groups the entries of some batches. Each batch comes with the name of its file."""
        for name, batch in batches:
            stopping.check()
            self._note(batch)
            kept = self._cleaned(name, batch, self._cleaner) if self._cleaner else self._uncleaned(name, batch)
            if self.source.sample:
                kept = self._sampled(kept, self.source.sample)
            self._owned += sum(map(bool, kept.owners))
            if len(kept.texts):
                yield self._grouped(kept)

    @property
    def function_files(self) -> dict[str, str]:
        """The files that the team's cleaning function has read, with their digests."""
        if self._cleaner and self._cleaner.function:
            return self._cleaner.function.files
        return {}

    def account(self, file: SourceFile | None = None) -> FileStats:
        """Says what became of the records. It is complete once `read` has ended."""
        conditions = map(filtering.parse, self.source.where)
        lacking = tuple(condition.field for condition in conditions if condition.field not in self._found_fields)
        notes = list(self._notes)
        changed = [self._changed]
        if self._cleaner:
            notes += self._cleaner.notes
            changed.append(self._cleaner.changed)
        return FileStats(
            lacking=lacking,
            owned=self._owned,
            known=tuple(self._known_fields) if lacking else (),
            name=file.name if file else self.source.path,
            fingerprint=file.fingerprint if file else "",
            size=file.size if file else 0,
            read=self._read,
            dropped=dict(self.dropped),
            changed=total(changed),
            fields=self._fields,
            **as_fields(notes, "notes", "note_kinds"),
        )
