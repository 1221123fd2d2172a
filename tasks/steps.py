"""The tasks of `retrain` and `sweep`. Each reports how far along a run typically is, and takes its step."""

from functools import partial

from tokenloom.tasks.declaring import task
from tokenloom.tasks.run import Run

from tokenloom.counting.stored_counts import TrainingTables
from tokenloom.pipeline.results import Assessment, Candidate, Corpora, Listings
from tokenloom.pipeline.steps import count as count_step
from tokenloom.pipeline.steps import evaluate as evaluate_step
from tokenloom.pipeline.steps import ingest as ingest_step
from tokenloom.pipeline.steps import register as register_step
from tokenloom.pipeline.steps import shard as shard_step
from tokenloom.pipeline.steps import sweep as sweep_step
from tokenloom.pipeline.steps import train as train_step
from tokenloom.registry import runs
from tokenloom.reporting.measurements import Sweep
from tokenloom.reporting.run_result import RunResult


@task
def ingest(run: Run) -> Listings:
    """Read and clean the files that the store lacks."""
    run.connection.report_progress(0, "ingest")
    return ingest_step.ingest(run.plan.text, run.services)


@task
def shard(run: Run, listings: Listings) -> Corpora:
    """Drop duplicates, and hold documents out."""
    run.connection.report_progress(35, "shard")
    return shard_step.shard(listings, run.services)


@task
def count(run: Run, corpora: Corpora) -> TrainingTables:
    """Count the words of the shards that have no counts yet."""
    run.connection.report_progress(40, "count")
    return count_step.count(run.plan.training.setup, corpora, run.services)


@task
def train(run: Run, corpora: Corpora, tables: TrainingTables) -> Candidate:
    """Learn a tokenizer from the counts."""
    run.connection.report_progress(70, "train")
    meanwhile = partial(evaluate_step.prepare_evaluation, run.plan.evaluation, corpora, run.services.workspace)
    return train_step.train(run.plan.training, corpora, tables, run.services, meanwhile)


@task
def evaluate(run: Run, corpora: Corpora, candidate: Candidate) -> Assessment:
    """Check the tokenizer, measure it beside its rivals, and apply the gates."""
    run.connection.report_progress(80, "evaluate")
    return evaluate_step.evaluate(run.plan.evaluation, corpora, candidate, run.services)


@task
def register(run: Run, corpora: Corpora, candidate: Candidate, assessment: Assessment) -> RunResult:
    """Make it a version, and move the aliases that a run may move."""
    run.connection.report_progress(95, "register")
    before = runs.last_success(run.services.workspace.store, run.plan.spec.domain, "retrain")
    result = register_step.register(run.plan.spec, run.plan.text, corpora, candidate, assessment, run.services)
    run.connection.publish(result, before)
    return result


@task
def compare_sizes(run: Run, corpora: Corpora, tables: TrainingTables, sizes: list[int]) -> Sweep:
    """Train and measure each vocabulary size."""
    run.connection.report_progress(70, "compare sizes")
    return sweep_step.compare_sizes(run.plan.training.setup, run.plan.evaluation, corpora, tables, sizes, run.services)
