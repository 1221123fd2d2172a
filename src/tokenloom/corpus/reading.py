"""The one read loop. Ingest, previews and `tokenloom.train` all get their documents from it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from tokenloom.config.spec import Clean, Source
from tokenloom.corpus import languages
from tokenloom.corpus.arrow_buffers import strings_of
from tokenloom.corpus.cleaning import Cleaner
from tokenloom.corpus.documents import Bad, Batch, Dropped, check_unicode, storable
from tokenloom.corpus.listing import SourceFile
from tokenloom.errors import BadRecordError, InputError
from tokenloom.notices import Notice, as_fields, from_fields
from tokenloom.storage.records import Record
from tokenloom.storage.summaries import ReadStats


class Reject(Record):
    file: str
    line: int
    problem: str
    record: str


class FileStats(Record):
    """Invariant: read = the documents given + the sum of `dropped`."""

    name: str
    fingerprint: str
    size: int
    read: int
    dropped: dict[str, int]
    changed: dict[str, int]
    fields: dict[str, tuple[str, ...]]  # each that was chosen for the user, with those that it was chosen from
    notes: tuple[str, ...] = ()
    note_kinds: tuple[str, ...] = ()


@dataclass(frozen=True)
class Documents:
    file: str
    texts: Any  # an Arrow string array
    lines: Sequence[int] = ()
    groups: Sequence[str | None] = ()


def _check_errors(source: Source, errors: int) -> None:
    if errors > source.max_errors:
        raise InputError(
            f"{source.path} has more than {source.max_errors:,} bad records. Mend them, or raise max_errors."
        )


def check_source(source: Source, accounts: list[FileStats]) -> None:
    """Refuses what shows only across a source's files: too many bad records, or differing guesses of the field."""
    _check_errors(source, sum(account.dropped.get("bad_record", 0) for account in accounts))
    passed_over = {(one, other) for it in accounts for one, others in it.fields.items() for other in others}
    for one, other in sorted(passed_over):
        if one != other and (other, one) in passed_over:
            raise InputError(
                f"In some files of {source.path} the text seems to be {one!r}, and in others {other!r}. "
                "Name one or both with --text (`text:` in a domain file)."
            )


def empty_corpus(paths: Iterable[str], accounts: list[FileStats]) -> InputError:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in total(it.dropped for it in accounts).items())
    message = f"The corpus is empty: no document is left of {', '.join(paths) or 'the texts'}"
    warnings = (warning.text for warning in warnings_of(accounts))
    return InputError(" ".join([message + (f" (dropped: {reasons})." if reasons else "."), *warnings]))


def total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    summed: Counter[str] = Counter()
    for each in counts:
        summed.update(each)
    return {name: count for name, count in sorted(summed.items()) if count}


def warnings_of(accounts: Iterable[FileStats]) -> tuple[Notice, ...]:
    """Each note once, with the first file that it is about."""
    files: dict[str, set[str]] = {}
    kinds: dict[str, str] = {}
    for stats in accounts:
        for note in from_fields(stats.notes, stats.note_kinds):
            files.setdefault(note.text, set()).add(stats.name)
            kinds[note.text] = note.kind
    return tuple(
        Notice(kinds[text], f"{min(names)}{f' (like {len(names) - 1:,} more)' if len(names) > 1 else ''} {text}")
        for text, names in files.items()
    )


def funnel_of(accounts: list[FileStats], documents: int, size: int, duplicates: int) -> ReadStats:
    return ReadStats(
        documents=documents,
        bytes=size,
        dropped=total([*(account.dropped for account in accounts), {"duplicate": duplicates}]),
        read=sum(account.read for account in accounts),
        changed=total(account.changed for account in accounts),
        fields=tuple(dict.fromkeys(field for account in accounts for field in account.fields)),
        **as_fields(warnings_of(accounts)),
    )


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
        self._source, self._cleaner = source, Cleaner(rules) if rules else None
        self._read = 0
        self._fields: dict[str, tuple[str, ...]] = {}
        self._notes: dict[Notice, None] = {}
        self._resolved = {rule.resolves for rule in self._cleaner.rules} if self._cleaner else set()
        self.dropped: Counter[str] = Counter()
        self.rejects: list[Reject] = []

    def _reject(self, name: str, line: int, bad: Bad) -> None:
        if self._source.on_error == "stop":
            raise BadRecordError(
                f"{name}, line {line}: {bad.problem.rstrip('?')}. "
                "To set bad records aside, pass --on-error skip (`on_error: skip` in a domain file)."
            )
        record = self._cleaner.redacted(bad.record) if self._cleaner else bad.record
        self.rejects.append(Reject(file=name, line=line, problem=storable(bad.problem), record=storable(record)))
        self.dropped["bad_record"] += 1
        _check_errors(self._source, len(self.rejects))

    def _sifted(self, name: str, batch: Batch, suspects: Iterable[int], texts: Any = None) -> Documents:
        """Looks at these rows one by one. `texts` are the entries as an array, which serves if none changes."""
        entries, clean = batch.entries, self._cleaner.clean if self._cleaner else check_unicode
        lines, groups = batch.lines, batch.groups or [None] * len(entries)
        changes: dict[int, str | None] = {}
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
            return Documents(name, texts, lines, groups)
        cleaned = [changes.get(row, entry) for row, entry in enumerate(batch.listed())]
        kept = {row: text for row, text in enumerate(cleaned) if isinstance(text, str)}
        return Documents(name, strings_of(list(kept.values())), [lines[it] for it in kept], [groups[it] for it in kept])

    def _cleaned(self, name: str, batch: Batch, cleaner: Cleaner) -> Documents:
        texts = _array_of(batch) if len(batch.entries) > 1 else None
        if texts is not None and 2 * len(suspects := cleaner.suspects(texts)) < len(texts):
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
        return Documents(name, texts, groups=batch.groups or ())

    def _grouped(self, documents: Documents) -> Documents:
        if self._source.group:
            return replace(documents, groups=[self._source.group] * len(documents.texts))
        if self._source.detect_language:
            labelled = zip_longest(documents.texts.to_pylist(), documents.groups)
            return replace(documents, groups=[group or languages.detect(text) for text, group in labelled])
        return documents

    def read(self, batches: Iterable[tuple[str, Batch]]) -> Iterator[Documents]:
        """Each batch comes with the name of its file."""
        for name, batch in batches:
            self._read += len(batch.entries)
            self._fields |= dict.fromkeys(batch.fields, batch.candidates)
            self._notes |= {note: None for note in batch.notes if note.kind not in self._resolved}
            kept = self._cleaned(name, batch, self._cleaner) if self._cleaner else self._uncleaned(name, batch)
            if len(kept.texts):
                yield self._grouped(kept)

    def account(self, file: SourceFile | None = None) -> FileStats:
        """It is complete once `read` has ended."""
        return FileStats(
            name=file.name if file else self._source.path,
            fingerprint=file.fingerprint if file else "",
            size=file.size if file else 0,
            read=self._read,
            dropped=dict(self.dropped),
            changed=dict(self._cleaner.changed) if self._cleaner else {},
            fields=self._fields,
            **as_fields([*self._notes, *(self._cleaner.notes if self._cleaner else ())], "notes", "note_kinds"),
        )
