"""The output folder: whose it is, what is done already, and the summary that marks it complete."""

import json
import re
from contextlib import suppress
from pathlib import Path

from tokenloom.corpus.reading import Account
from tokenloom.delivery.ids.job import SPLITS, Job, Unit
from tokenloom.errors import DamageError, RefusedError
from tokenloom.reporting.deliveries import Tokenized
from tokenloom.storage.records import Record

SUMMARY, WORK = "tokenize.json", ".tokenize"
_CLAIM = f"{WORK}/job"
_OURS = re.compile(r"(train|held_out)(\.bin|\.idx|/part-\d+\.parquet)|((train|held_out)/)?\.[0-9a-f]{16}\.tmp")


class Receipt(Record):
    """Written after a unit's files, so that a run which finds it can skip the unit."""

    documents: int = 0
    tokens: int = 0
    bytes: int = 0
    proved: int = 0  # documents
    specials: int = 0  # ids of special tokens that the model made from plain text
    files: dict[str, int] = {}  # the size of each
    accounts: tuple[Account, ...] = ()


def receipt_name(unit: Unit) -> str:
    return f"{WORK}/{unit.name}.json"


def _sizes(job: Job) -> dict[str, int]:
    """Only of the places that tokenize writes to, since the folder may hold much else."""
    found = {name: size for folder in (*SPLITS, WORK) for name, size in job.out.sizes(folder).items()}
    return found | {name: job.out.size(name) or 0 for name in job.out.names("") if _OURS.fullmatch(name)}


def _clear_work(job: Job) -> None:
    job.out.each(job.out.remove, [name for name in job.out.sizes(WORK) if name != _CLAIM])


def finished(job: Job) -> Tokenized | None:
    """The result, if the folder holds that of this very job, whole."""
    with suppress(ValueError, TypeError):
        summary = Tokenized.model_validate({**json.loads(job.out.get(SUMMARY) or ""), "path": job.out.url})
        if summary.key == job.key and summary.files.items() <= _sizes(job).items():
            return summary.model_copy(update={"ref": job.ref, "reused": len(job.units), "encoded": 0})
    return None


def check(job: Job) -> None:
    """An earlier result of tokenize is replaced. Files that something else wrote are not, nor mixed with ours."""
    is_ours = job.out.has(_CLAIM) or job.out.has(SUMMARY)
    for name in _sizes(job):
        if not name.startswith(WORK) and not (is_ours and _OURS.fullmatch(name)):
            raise RefusedError(f"{job.out.url} holds {name}, which tokenize did not write. Choose another folder.")


def claim(job: Job) -> dict[str, Receipt]:
    """Removes what other jobs left. Returns the receipts of the units that an interrupted run of this one finished."""
    out = job.out
    check(job)
    if (is_resumed := out.get(_CLAIM) == job.key.encode()) is False:
        out.put(_CLAIM, b"clearing")
        _clear_work(job)
    out.remove(SUMMARY)
    sizes, done = _sizes(job), {}
    for unit in job.units if is_resumed else ():
        with suppress(DamageError):
            receipt = out.read(receipt_name(unit), Receipt) if receipt_name(unit) in sizes else None
            if receipt and receipt.files.items() <= sizes.items():
                done[unit.name] = receipt
    kept = {name for receipt in done.values() for name in receipt.files}
    halves = [path.name for path in Path(out.url).glob(".*.tmp")] if out.is_local else []
    out.each(out.remove, [name for name in (*sizes, *halves) if _OURS.fullmatch(name) and name not in kept])
    out.put(_CLAIM, job.key.encode())
    return done


def complete(job: Job, result: Tokenized) -> None:
    """The summary says what the files are, and not where they lie or how the work was shared, so it can be moved."""
    summary = result.model_dump(mode="json", exclude={"path", "reused", "encoded"})
    _clear_work(job)
    job.out.put(SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
    job.out.remove(_CLAIM)
    if job.out.is_local:
        for folder in (*(f"{WORK}/{split}" for split in SPLITS), WORK):
            with suppress(OSError):
                Path(job.out.url, folder).rmdir()
