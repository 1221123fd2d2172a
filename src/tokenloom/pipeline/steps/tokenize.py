"""Encodes the units that the output folder lacks, joins them, and writes the summary."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Final

from tokenloom import progress
from tokenloom.corpus.ingest import FileGroup
from tokenloom.corpus.reading import check_source, empty_corpus, read_stats_of
from tokenloom.errors import StorageError
from tokenloom.ids import encoding, folder, formats
from tokenloom.ids.checksums import FileSum
from tokenloom.ids.folder import UnitReceipt
from tokenloom.ids.job import SPLITS, TokenizeJob, TokenizeRequest, Unit
from tokenloom.notices import Notice, as_fields
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.line_numbers import numbered
from tokenloom.pipeline.run import log
from tokenloom.records.base import is_name
from tokenloom.records.manifest import PrefectRun
from tokenloom.registry import uses
from tokenloom.registry.lookup import Catalog
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.exports import SplitSize, Tokenized
from tokenloom.reporting.wording import several
from tokenloom.storage.store import Store


class Encoded:
    """The outcome of `encode`. It is not a dataclass, which Prefect would search for futures, file by file."""

    def __init__(self, receipts: Mapping[str, UnitReceipt], reused: int) -> None:
        self.receipts: Final = receipts  # of every unit, by its name
        self.reused: Final = reused  # how many were there already


def _domain_of(request: TokenizeRequest) -> str:
    return request.reference.partition("@")[0]


def journal_for(request: TokenizeRequest, prefect: PrefectRun | None) -> RunJournal:
    return RunJournal(Store.at(request.store), _domain_of(request), prefect, "tokenize")


def start(journal: RunJournal, request: TokenizeRequest) -> None:
    """Records the run with its tokenizer's domain. A folder has none, and a reader may be unable to write."""
    domain = _domain_of(request)
    with suppress(StorageError):
        if is_name(domain) and domain in Catalog(Store.at(request.store)).domains():
            journal.start()
            journal.step("tokenize")


def finished(job: TokenizeJob) -> Tokenized | None:
    """Returns the result, if the output folder holds it already."""
    result = folder.finished(job)
    if result:
        log.info("%s holds these ids already.", job.out.url)
    return result


def encode_text(share: list[Unit], job: TokenizeJob) -> dict[str, UnitReceipt]:
    return encoding.encode(share, job)


def _numbered(executor: Executor, job: TokenizeJob, lacking: list[Unit]) -> list[Unit]:
    """Returns the units with the first line of each range of a file set."""
    groups = {unit.name: unit.text for unit in lacking if isinstance(unit.text, FileGroup)}
    listed = ((unit.text.source, unit.text.files) for unit in job.units if isinstance(unit.text, FileGroup))
    texts = dict(zip(groups, numbered(executor, list(groups.values()), listed), strict=True))
    return [replace(unit, text=texts.get(unit.name, unit.text)) for unit in lacking]


def _interleaved(shares: list[list[Unit]], workers: int) -> list[list[Unit]]:
    """Deals the units out in turns to the shares that run side by side.

    So units end nearly in order, as a growing file needs.
    """
    dealt = []
    for start in range(0, len(shares), workers):
        units = [unit for share in shares[start : start + workers] for unit in share]
        dealt += [units[turn::workers] for turn in range(min(workers, len(units)))]
    return dealt


def encode(job: TokenizeJob, executor: Executor) -> Encoded:
    """Encodes the units that the output folder lacks."""
    receipts = folder.claim(job)
    reused = len(receipts)
    lacking = [unit for unit in job.units if unit.name not in receipts]
    progress.begin("Encoding", sum(unit.text.size for unit in lacking))
    shares = executor.shares(_numbered(executor, job, lacking), lambda unit: unit.text.size)
    if job.growing and not executor.is_cluster:
        shares = _interleaved(shares, executor.workers)
    for written in executor.map(encode_text, shares, job):
        receipts |= written
    log.info("Encoded %s with %s, and reused %d.", several(len(lacking), "part"), job.ref, reused)
    return Encoded(receipts, reused)


def _warnings(job: TokenizeJob, receipts: list[UnitReceipt]) -> Iterator[Notice]:
    yield from job.warnings
    documents = sum(receipt.with_specials for receipt in receipts)
    if documents:
        message = (
            f"Special tokens stand in the text of {several(documents, 'document')}, and were read as plain text. "
            "If they are meant as tokens, as in rendered chats, pass --parse-special."
        )
        yield Notice("special_tokens_as_text", message)
    specials = sum(receipt.specials for receipt in receipts)
    if specials:
        message = f"{specials:,} special tokens in the text became their ids, since the model has them as pieces."
        yield Notice("special_tokens_encoded", message)


def _join_splits(
    job: TokenizeJob, by_name: Mapping[str, UnitReceipt]
) -> tuple[dict[str, SplitSize], dict[str, FileSum]]:
    """Joins each split's units, unless they stay Parquet files. Returns the splits' sizes, and all their files."""
    splits: dict[str, SplitSize] = {}
    files: dict[str, FileSum] = {}
    for split in SPLITS:
        units = [unit for unit in job.units if unit.text.split == split]
        if not units:
            continue
        receipts = [by_name[unit.name] for unit in units]
        splits[split] = SplitSize(
            documents=sum(receipt.documents for receipt in receipts),
            tokens=sum(receipt.tokens for receipt in receipts),
            bytes=sum(receipt.bytes for receipt in receipts),
        )
        if job.order.output_format == "parquet":
            for receipt in receipts:
                files.update(receipt.files)
        else:
            files |= formats.join(job, split, units, splits[split].documents)
    return splits, files


def join(job: TokenizeJob, encoded: Encoded) -> Tokenized:
    """Joins the units, and writes the summary that marks the folder complete."""
    progress.begin("Writing")
    by_name = encoded.receipts
    receipts = [by_name[unit.name] for unit in job.units]
    accounts = [account for receipt in receipts for account in receipt.accounts]
    for source in job.order.sources:
        check_source(source, [account for unit in job.units_of(source) for account in by_name[unit.name].accounts])
    documents = sum(receipt.documents for receipt in receipts)
    if not documents:
        raise empty_corpus(job.order.on, accounts)

    splits, files = _join_splits(job, by_name)
    stats = None
    if accounts:
        text_bytes = sum(receipt.bytes for receipt in receipts)
        stats = read_stats_of(accounts, documents, text_bytes, {})
    result = Tokenized(
        ref=job.ref,
        digest=job.digest,
        fingerprint=job.fingerprint,
        vocab_size=job.vocab_size,
        path=job.out.url,
        format=job.order.output_format,
        dtype=job.dtype.name,
        bos_token_id=job.bos,
        eos_token_id=job.eos,
        splits=splits,
        files={name: file.size for name, file in files.items()},
        checksums={name: file.checksum for name, file in files.items()},
        corpus=stats,
        proved=sum(receipt.proved for receipt in receipts),
        **as_fields([*(stats.notices if stats else ()), *_warnings(job, receipts)]),
        key=job.key,
        encoded=len(receipts) - encoded.reused,
        reused=encoded.reused,
    )
    folder.complete(job, result)
    tokens = sum(receipt.tokens for receipt in receipts)
    log.info("Wrote %s of %s to %s.", several(tokens, "token"), several(documents, "document"), job.out.url)
    for warning in result.warnings:
        log.warning(warning)
    return result


def record(journal: RunJournal, job: TokenizeJob) -> None:
    """Records where the version's ids were written, and finishes the run's record if it has one."""
    journal.note(status="tokenized", version=job.manifest.version if job.manifest else None)
    with suppress(StorageError):  # as for the run's own record
        uses.record(Store.at(job.order.store), job.manifest, "ids", job.out.url)
    if journal.has_started:
        journal.finish()
