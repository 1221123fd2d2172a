"""From a version's corpus, or other sources, to token ids."""

from typing import Any

from prefect import flow
from tokenloom.tasks import token_ids as tasks
from tokenloom.tasks.connection import Connection
from tokenloom.tasks.executor import PrefectExecutor
from tokenloom.tasks.launch import checked_by_launcher

from tokenloom.config.spec import Execution
from tokenloom.ids.folder import locked
from tokenloom.ids.job import OutputFormat, TokenizeJob, TokenizeRequest
from tokenloom.pipeline.steps.tokenize import journal_for, start


@flow(name="tokenize", flow_run_name="{reference}-tokenize", persist_result=False)
def tokenize(
    reference: str,
    out: str,
    store: str | None = None,
    on: list[str] | None = None,
    output_format: OutputFormat = "parquet",
    eos: bool = True,
    dask: str | None = None,
    reading: dict[str, Any] | None = None,
    bos: bool | None = None,
    parse_special: bool = False,
) -> dict[str, Any]:
    """Write a corpus as token ids. A run that was interrupted goes on where it stopped.

    Args:
        reference: The version, such as medical or medical@v3.
        out: The folder or URL to write to.
        store: The store's folder or URL. Empty: TOKENLOOM_STORE, else ~/.tokenloom.
        on: Sources to encode in place of the version's own corpus.
        output_format: Parquet, Megatron's .bin and .idx, or a flat .bin.
        eos: End each document with the EOS token.
        dask: The address of a Dask scheduler.
        reading: How to read `on`, with a domain file's keys, such as {"text": "body"}.
        bos: Start each document with the BOS token. Empty: as the tokenizer's template does.
        parse_special: Read special tokens in the text as tokens, as rendered chats need.
    """
    given = dict(
        reference=reference,
        out=out,
        store=store,
        on=on,
        output_format=output_format,
        eos=eos,
        dask=dask,
        bos=bos,
        parse_special=parse_special,
    )
    checked_job = checked_by_launcher(reference, TokenizeJob)
    request = checked_job.order if checked_job else TokenizeRequest.parse({**(reading or {}), **given})
    connection = Connection(reference)
    executor = PrefectExecutor()
    journal = journal_for(request, connection.flow_run())
    with connection.closing(journal):
        start(journal, request)
        job = checked_job or tasks.plan(request)
        result = tasks.find_result(job)
        if result is None:
            with locked(job) as check_lock, executor.working(Execution(dask=dask)):
                encoded = tasks.encode(job, executor)
                check_lock()
                result = tasks.join(job, encoded)
        tasks.record(journal, job, connection)
        return connection.hand_back(result)
