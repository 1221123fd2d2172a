"""Which count tables a snapshot needs, and which of them the store lacks."""

from dataclasses import dataclass

from tokenloom.corpus.snapshot import Part, Snapshot
from tokenloom.counting.addends import WEIGHT_UNIT, Addend, name_of
from tokenloom.counting.pipeline import Pipeline
from tokenloom.execution.plan import Plan


@dataclass(frozen=True)
class Needs:
    pipeline: Pipeline
    addends: list[Addend]
    missing: list[Part]


def needs(plan: Plan, snapshot: Snapshot | None) -> Needs:
    pipeline = plan.setup.blueprint.pipeline
    if snapshot is None or not plan.spec.tokenizer.needs_corpus:
        return Needs(pipeline, [], [])
    present = set() if plan.force else {f"counts/{name}" for name in plan.store.names("counts")}
    addends, missing = [], []
    for part in snapshot.parts:
        if part.training_bytes:
            name = name_of(part, pipeline)
            addends.append(Addend(name, round(snapshot.sources[part.source].weight * WEIGHT_UNIT)))
            missing += [part] * (name not in present)
    return Needs(pipeline, addends, missing)
