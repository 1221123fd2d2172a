"""Encodes the units that the output folder lacks, joins them, and writes the summary."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from tokenloom import progress
from tokenloom.corpus.ingest import FileGroup
from tokenloom.corpus.reading import check_source, empty_corpus, funnel_of
from tokenloom.errors import StorageError
from tokenloom.ids import encoding, folder, formats
from tokenloom.ids.folder import UnitReceipt
from tokenloom.ids.job import SPLITS, TokenizeJob, TokenizeRequest, Unit
from tokenloom.notices import Notice, as_fields
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.line_numbers import numbered
from tokenloom.pipeline.steps.open_run import closing_on_failure
from tokenloom.registry.lookup import Catalog
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.token_ids import SplitSize, Tokenized
from tokenloom.reporting.wording import several
from tokenloom.storage.records import is_name
from tokenloom.storage.store import Store


def _encode(share: list[Unit], job: TokenizeJob) -> dict[str, UnitReceipt]:
    return encoding.encode(share, job)


def _numbered(executor: Executor, job: TokenizeJob, lacking: list[Unit]) -> list[Unit]:
    groups = {unit.name: unit.text for unit in lacking if isinstance(unit.text, FileGroup)}
    listed = ((unit.text.source, unit.text.files) for unit in job.units if isinstance(unit.text, FileGroup))
    texts = dict(zip(groups, numbered(executor, list(groups.values()), listed), strict=True))
    return [replace(unit, text=texts.get(unit.name, unit.text)) for unit in lacking]


def encode(executor: Executor, job: TokenizeJob) -> tuple[dict[str, UnitReceipt], int]:
    """Returns every unit's receipt, and how many were there already."""
    receipts = executor.call("claim", folder.claim, job)
    reused, lacking = len(receipts), [unit for unit in job.units if unit.name not in receipts]
    progress.begin("Encoding", sum(unit.text.size for unit in lacking))
    shares = executor.shares(_numbered(executor, job, lacking), lambda unit: unit.text.size)
    for found in executor.map("encode", _encode, shares, job):
        receipts |= found
    return receipts, reused


def _warnings(job: TokenizeJob, receipts: list[UnitReceipt]) -> Iterator[Notice]:
    yield from job.warnings
    if job.template_adds_bos and job.bos is None:
        message = "This tokenizer starts each text with BOS, so its model expects that. These ids lack it: pass --bos."
        yield Notice("bos_left_out", message)
    if documents := sum(receipt.with_specials for receipt in receipts):
        message = (
            f"Special tokens stand in the text of {several(documents, 'document')}, and were read as plain text. "
            "If they are meant as tokens, as in rendered chats, pass --parse-special."
        )
        yield Notice("special_tokens_as_text", message)
    if specials := sum(receipt.specials for receipt in receipts):
        message = f"{specials:,} special tokens in the text became their ids, since the model has them as pieces."
        yield Notice("special_tokens_encoded", message)


def _finish(job: TokenizeJob, by_name: dict[str, UnitReceipt], reused: int) -> Tokenized:
    receipts = [by_name[unit.name] for unit in job.units]
    accounts = [account for receipt in receipts for account in receipt.accounts]
    for source in job.order.sources:
        check_source(source, [account for unit in job.units_of(source) for account in by_name[unit.name].accounts])
    if not (documents := sum(receipt.documents for receipt in receipts)):
        raise empty_corpus(job.order.on, accounts)
    splits, files = {}, dict[str, int]()
    for split in SPLITS:
        if units_of := [unit for unit in job.units if unit.text.split == split]:
            found = [by_name[unit.name] for unit in units_of]
            splits[split] = SplitSize(**{key: sum(getattr(it, key) for it in found) for key in SplitSize.model_fields})
            if job.order.output_format == "parquet":
                files |= {name: size for receipt in found for name, size in receipt.files.items()}
            else:
                files |= formats.join(job, split, units_of, splits[split].documents)
    funnel = funnel_of(accounts, documents, sum(receipt.bytes for receipt in receipts), 0) if accounts else None
    result = Tokenized(
        ref=job.ref,
        digest=job.digest,
        vocab_size=job.vocab_size,
        path=job.out.url,
        format=job.order.output_format,
        dtype=job.dtype.name,
        bos_token_id=job.bos,
        eos_token_id=job.eos,
        splits=splits,
        files=files,
        corpus=funnel,
        proved=sum(receipt.proved for receipt in receipts),
        **as_fields([*(funnel.notices if funnel else ()), *_warnings(job, receipts)]),
        key=job.key,
        encoded=len(receipts) - reused,
        reused=reused,
    )
    folder.complete(job, result)
    return result


@contextmanager
def recorded_in_store(executor: Executor, request: TokenizeRequest) -> Iterator[RunJournal | None]:
    """Records the run with its tokenizer's domain. A folder has none, and a reader may be unable to write."""
    store, domain = Store.at(request.store), request.reference.partition("@")[0]
    journal = RunJournal(store, domain, executor.flow_run(), "tokenize") if is_name(domain) else None
    with closing_on_failure(executor, journal):
        with suppress(StorageError):
            if journal and domain in Catalog(store).domains():
                journal.start()
                journal.step("tokenize")
        yield journal if journal and journal.is_open else None


def finish(executor: Executor, job: TokenizeJob, receipts: dict[str, UnitReceipt], reused: int) -> Tokenized:
    progress.begin("Writing")
    return executor.call("finish", _finish, job, receipts, reused)
