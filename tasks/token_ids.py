"""The tasks of `tokenize`."""

from tokenloom.tasks.connection import Connection
from tokenloom.tasks.declaring import task

from tokenloom.ids.job import TokenizeJob, TokenizeRequest
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.steps import tokenize as steps
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.exports import Tokenized


@task
def plan(request: TokenizeRequest) -> TokenizeJob:
    """Load the tokenizer, and split the text into units."""
    return TokenizeJob(request)


@task
def find_result(job: TokenizeJob) -> Tokenized | None:
    """See whether the folder holds the result already."""
    return steps.finished(job)


@task
def encode(job: TokenizeJob, executor: Executor) -> steps.Encoded:
    """Encode the units that the folder lacks."""
    return steps.encode(job, executor)


@task
def join(job: TokenizeJob, encoded: steps.Encoded) -> Tokenized:
    """Join the units, and write the summary that marks the folder complete."""
    return steps.join(job, encoded)


@task
def record(journal: RunJournal, job: TokenizeJob, connection: Connection) -> None:
    """Close the run's record."""
    connection.note_task()
    steps.record(journal, job)
