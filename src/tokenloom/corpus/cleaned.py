"""One file's cleaned documents, and the account of all that it held."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tokenloom.config.spec import Clean, Source
from tokenloom.corpus.cleaning import Cleaner
from tokenloom.corpus.documents import Bad, Dropped
from tokenloom.corpus.listing import Files, SourceFile
from tokenloom.errors import BadRecordError, InputError
from tokenloom.storage.records import Record


class Reject(Record):
    file: str
    line: int
    problem: str
    record: str


class Account(Record):
    """Invariant: read = the documents given + the sum of `dropped`."""

    name: str
    fingerprint: str
    size: int
    read: int
    dropped: dict[str, int]
    changed: dict[str, int]
    fields: dict[str, tuple[str, ...]]  # each that was chosen for the user, with those that it was chosen from


@dataclass
class Documents:
    file: str
    texts: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    groups: list[str | None] = field(default_factory=list)


def _check_errors(source: Source, errors: int) -> None:
    if errors > source.max_errors:
        raise InputError(
            f"{source.path} has more than {source.max_errors:,} bad records. Mend them, or raise max_errors."
        )


def check_source(source: Source, accounts: list[Account]) -> None:
    """What no single file shows."""
    _check_errors(source, sum(account.dropped.get("bad_record", 0) for account in accounts))
    passed_over = {(one, other) for it in accounts for one, others in it.fields.items() for other in others}
    for one, other in sorted(passed_over):
        if one != other and (other, one) in passed_over:
            raise InputError(
                f"In some files of {source.path} the text seems to be {one!r}, and in others {other!r}. "
                "Name one or both with --text (`text:` in a domain file)."
            )


def empty_corpus(sources: Iterable[Source], dropped: dict[str, int]) -> InputError:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    return InputError(
        f"The corpus is empty: no document is left of {', '.join(source.path for source in sources)}"
        + (f" (dropped: {reasons})." if reasons else ".")
    )


def total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    summed: Counter[str] = Counter()
    for each in counts:
        summed.update(each)
    return {name: count for name, count in sorted(summed.items()) if count}


class CleanedFile:
    """Iterate over it; then `account` and `rejects` are complete."""

    def __init__(self, files: Files, file: SourceFile, rules: Clean) -> None:
        self._files, self._file, self._cleaner = files, file, Cleaner(rules)
        self._read = 0
        self._dropped: Counter[str] = Counter()
        self._fields: dict[str, tuple[str, ...]] = {}
        self.rejects: list[Reject] = []

    def _reject(self, name: str, line: int, bad: Bad) -> None:
        source = self._files.source
        if source.on_error == "stop":
            raise BadRecordError(
                f"{name}, line {line}: {bad.problem.rstrip('?')}. "
                "To set bad records aside, pass --on-error skip (`on_error: skip` in a domain file)."
            )
        record = self._cleaner.redacted(bad.record).encode(errors="backslashreplace").decode()
        self.rejects.append(Reject(file=name, line=line, problem=bad.problem, record=record))
        self._dropped["bad_record"] += 1
        _check_errors(source, len(self.rejects))

    def __iter__(self) -> Iterator[Documents]:
        clean = self._cleaner.clean
        for name, batch in self._files.read(self._file):
            entries = batch.listed()
            self._read += len(entries)
            self._fields |= dict.fromkeys(batch.fields, batch.candidates)
            kept = Documents(name)
            for entry, line, group in zip(entries, batch.lines, batch.groups or [None] * len(entries), strict=True):
                if type(entry) is str:
                    entry = clean(entry)
                if isinstance(entry, str):
                    kept.texts.append(entry)
                    kept.lines.append(line)
                    kept.groups.append(group)
                elif isinstance(entry, Dropped):
                    self._dropped[entry.reason] += 1
                else:
                    self._reject(name, line, entry)
            if kept.texts:
                yield kept

    @property
    def account(self) -> Account:
        return Account(
            name=self._file.name,
            fingerprint=self._file.fingerprint,
            size=self._file.size,
            read=self._read,
            dropped=dict(self._dropped),
            changed=dict(self._cleaner.changed),
            fields=self._fields,
        )
