"""The output folder: whose it is, what is done already, and the summary that marks it complete."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import compress
from pathlib import Path
from typing import Any

from tokenloom.corpus.reading import FileStats
from tokenloom.errors import DamageError, RefusedError
from tokenloom.ids import checksums
from tokenloom.ids.checksums import FileSum
from tokenloom.ids.growing_file import GrowingFile
from tokenloom.ids.job import OUTPUT, SPLITS, SUMMARY, WORK, TokenizeJob, Unit
from tokenloom.machine import TEMPORARY_SUFFIX
from tokenloom.notices import TEXT_KEPT, as_fields
from tokenloom.records.base import Record
from tokenloom.registry.leases import Holder, Lock
from tokenloom.reporting.exports import Tokenized
from tokenloom.reporting.wording import duration

_CLAIM = f"{WORK}/job.json"
_WRITERS = f"{WORK}/writers"
_SILENCE = timedelta(minutes=2)  # after which a writer's lock has lapsed


class _Claim(Record):
    """Stands in the folder while a job is unfinished."""

    key: str  # empty while another job's files are being removed
    names: tuple[str, ...]  # that tokenize has written, or is about to


class UnitReceipt(Record):
    """What one unit came to. It is written after the unit's files, so that a run which finds it can skip the unit."""

    documents: int = 0
    tokens: int = 0
    bytes: int = 0
    proved: int = 0  # documents
    specials: int = 0  # ids of special tokens that the model made from plain text
    with_specials: int = 0  # documents whose text spells a special token that was not parsed
    files: dict[str, FileSum] = {}
    accounts: tuple[FileStats, ...] = ()


def receipt_name(unit: Unit) -> str:
    return f"{WORK}/{unit.name}.json"


def _sizes(job: TokenizeJob) -> dict[str, int]:
    """The files' sizes, only in the places that tokenize writes to, since the folder may hold much else."""
    in_folders = {name: size for folder in (*SPLITS, WORK) for name, size in job.out.sizes(folder).items()}
    beside = (name for name in job.out.names("") if OUTPUT.fullmatch(name))
    return in_folders | {name: job.out.size(name) or 0 for name in beside}


def _clear_work(job: TokenizeJob) -> None:
    """Removes the work files, but for the claim and the lock."""
    names = [name for name in job.out.sizes(WORK) if not name.startswith((_CLAIM, _WRITERS))]
    job.out.each(job.out.remove, names)


def _summary(job: TokenizeJob) -> Tokenized | None:
    """The summary of the folder's finished job, if it has one that can be read."""
    with suppress(ValueError, TypeError):
        return Tokenized.model_validate({**json.loads(job.out.get(SUMMARY) or ""), "path": job.out.url})
    return None


def _warnings_today(summary: Tokenized, job: TokenizeJob) -> dict[str, Any]:
    """The summary's warnings, with those about kept text as they are now."""
    lasting = [notice for notice in summary.notices if notice.kind != TEXT_KEPT]
    return as_fields([*lasting, *job.warnings])


def _is_whole(job: TokenizeJob, summary: Tokenized) -> bool:
    def is_as_written(name: str) -> bool:
        written = FileSum(size=summary.files[name], checksum=summary.checksums.get(name, ""))
        return checksums.matches(job.out, name, written)

    return all(job.out.each(is_as_written, summary.files))


def finished(job: TokenizeJob) -> Tokenized | None:
    """The result, if the folder holds that of this very job, undamaged."""
    summary = _summary(job)
    if not (summary and summary.key == job.key and _is_whole(job, summary)):
        return None
    today = {**_warnings_today(summary, job), "ref": job.ref, "reused": len(job.units), "encoded": 0}
    return summary.model_copy(update=today)


def check(job: TokenizeJob) -> list[str]:
    """Refuses a folder that holds other people's files, which are neither replaced nor mixed with ours.

    Returns the files of earlier jobs, which are replaced.
    """
    summary = _summary(job)
    claimed = job.out.read(_CLAIM, _Claim)
    ours: set[str] = set()
    if summary:
        ours.update([SUMMARY, *summary.files])
    if claimed:
        ours.update(claimed.names)
    present = [name for name in _sizes(job) if not name.startswith(".") and "/." not in name]
    foreign = next((name for name in present if name not in ours), None)
    if foreign:
        raise RefusedError(f"{job.out.url} holds {foreign}, which tokenize did not write. Choose another folder.")
    # A wrong field or encoding must show before a good result is removed.
    for source in [*job.order.sources, None]:
        for unit in job.units_of(source)[:1]:
            next(unit.text.read([]), None)
    return present


def _outputs(job: TokenizeJob) -> tuple[str, ...]:
    """The names of the files of ids that the job may write."""
    if job.order.output_format == "parquet":
        return tuple(f"{unit.name}.parquet" for unit in job.units)
    suffixes = ("bin", "idx") if job.order.output_format == "megatron" else ("bin",)
    return tuple(f"{split}.{suffix}" for split in SPLITS for suffix in suffixes)


def _finished_units(job: TokenizeJob) -> dict[str, UnitReceipt]:
    """The receipts of the units whose files are as an interrupted run wrote them. It also opens the growing files."""
    present = job.out.sizes(WORK)
    receipts = {}
    for unit in job.units:
        if receipt_name(unit) in present:
            with suppress(DamageError):
                receipts[unit.name] = job.out.need(receipt_name(unit), UnitReceipt)
    written = {name: file for receipt in receipts.values() for name, file in receipt.files.items()}

    sound: set[str] = set()
    for split in SPLITS:
        parts = [unit.part for unit in job.units if unit.text.split == split]
        if parts and job.out.is_local and job.order.output_format != "parquet":
            job.growing[split] = GrowingFile(job.out, f"{WORK}/{split}-{job.key}.bin", parts, written)
            sound |= job.growing[split].appended
    others = [name for name in written if name not in sound]
    are_sound = job.out.each(lambda name: checksums.matches(job.out, name, written[name]), others)
    sound.update(compress(others, are_sound))
    done = {name: receipt for name, receipt in receipts.items() if receipt.files.keys() <= sound}
    for growing in job.growing.values():
        growing.add_files(sound)
    return done


def _remove_half_written(folder: str) -> None:
    """Removes the temporary files that a killed run left on a disk."""
    for subfolder in ("", *SPLITS):
        for path in Path(folder, subfolder).glob(f".{'[0-9a-f]' * 16}{TEMPORARY_SUFFIX}"):
            path.unlink()


def claim(job: TokenizeJob) -> dict[str, UnitReceipt]:
    """Takes the folder for this job, and removes what other jobs left.

    Returns the receipts of the units that an interrupted run of this one finished.
    """
    out = job.out
    earlier = check(job)
    claimed = out.read(_CLAIM, _Claim)
    if claimed is None or claimed.key != job.key:
        out.write(_CLAIM, _Claim(key="", names=tuple(earlier)))
        _clear_work(job)
    out.remove(SUMMARY)
    done = _finished_units(job)
    kept = {name for receipt in done.values() for name in receipt.files}
    out.each(out.remove, [name for name in earlier if name not in kept])
    if out.is_local:
        _remove_half_written(out.url)
    out.write(_CLAIM, _Claim(key=job.key, names=_outputs(job)))
    return done


def complete(job: TokenizeJob, result: Tokenized) -> None:
    """Marks the folder as complete, by writing its summary.

    That says what the files are, and not where they lie or how the work was shared, so the folder can be moved.
    """
    summary = result.model_dump(mode="json", exclude={"path", "reused", "encoded"})
    _clear_work(job)
    job.out.put(SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
    job.out.remove(_CLAIM)


@contextmanager
def locked(job: TokenizeJob) -> Iterator[Callable[[], None]]:
    """Keeps every other run out of the folder. Gives a function that raises if another may have got in."""
    check(job)  # so that nothing at all is written to a folder that is refused

    def if_taken(holder: Holder) -> str:
        return (
            f"Another tokenize is writing to {job.out.url}, as process {holder.process} on "
            f"{holder.host.partition('/')[0]}. Wait for it, or choose another folder. If it was killed, the folder is "
            f"free {duration(_SILENCE)} later."
        )

    if_lapsed = f"tokenize was held up for so long that another may have written to {job.out.url}. Run it again."
    try:
        with Lock(job.out, _WRITERS, _SILENCE).held(if_taken, if_lapsed) as check_lease:
            yield check_lease
    finally:
        if job.out.is_local:
            split_folders = [f"{WORK}/{split}" for split in SPLITS]
            for folder in (*split_folders, _WRITERS, WORK):
                with suppress(OSError):  # it is not empty
                    Path(job.out.url, folder).rmdir()
