"""A Prefect task for each step. Tokenloom's flows call them in this order, and so can a flow of your own."""

from tokenloom.tasks.run import Run, open_run
from tokenloom.tasks.steps import count, evaluate, ingest, register, shard, train

__all__ = ["Run", "count", "evaluate", "ingest", "open_run", "register", "shard", "train"]
