"""Finds cache files that are missing or damaged, so that the run makes them again."""

import math
import random
from collections.abc import Iterator

from tokenloom.corpus import index, shards, snapshot
from tokenloom.errors import DamageError
from tokenloom.execution.plan import Plan
from tokenloom.registry import artifacts, borrowing, layout, runs, verifying, versions
from tokenloom.storage.manifest import Run

CHECKED_BYTES = 32_000_000  # in each run, chosen at random; damage elsewhere shows when the file is needed


def is_cache(name: str) -> bool:
    return name.startswith(layout.CACHES)


def discard(plan: Plan, name: str) -> None:
    """Text stays until it is written again: an older version may need what is left of it."""
    plan.damaged.add(name)
    if not name.startswith(("corpus/shards/", "corpus/rejects/")):
        plan.store.remove(name)


def _cached_files(plan: Plan, key: str) -> dict[str, int | None]:
    """What a snapshot has in the cache, with the size of each, or None if it is missing."""
    store = plan.store
    try:
        taken = snapshot.load(store, key)
    except DamageError:
        return {snapshot.path_of(key): None, **layout.sizes(store, f"results/{key}")}
    expected = [*taken.receipts, *taken.corpus.rejects, *(shards.path_of(part.shard) for part in taken.parts)]
    found = layout.sizes(store, *{name.rpartition("/")[0] for name in expected})
    counted = {f"counts/{part.key}" for part in taken.parts}
    # Nothing refers to these, so one that is missing is simply made again.
    named = {*taken.index, *borrowing.noted(store, key, plan.domain)}
    spare = layout.sizes(store, "counts", index.FOLDER, "results/none")
    spare = {name: size for name, size in spare.items() if name in named or name.rpartition("-")[0] in counted}
    return {**{name: found.get(name) for name in expected}, **spare, **layout.sizes(store, f"results/{key}")}


def _chosen(sizes: dict[str, int], budget: float) -> Iterator[str]:
    for name in random.Random().sample(sorted(sizes), len(sizes)):
        if (budget := budget - sizes[name]) < 0:
            return
        yield name


def _check_version(plan: Plan, run: Run) -> None:
    """A run would give the number of a lost manifest to another tokenizer, and write over damaged files."""
    if run.version:
        manifest = versions.read(plan.store, plan.domain, run.version)
        for name, digest in manifest.artifact.files.items():
            if not verifying.is_sound(plan.store, path := artifacts.path_of(manifest.artifact, name), digest):
                plan.damaged.add(path)


def inspect(plan: Plan, budget: float = math.inf) -> None:
    """Looks at what the domain's last successful run left behind."""
    store = plan.store
    if not (last := runs.last_success(store, plan.domain)):
        return
    _check_version(plan, last)
    if plan.force or (last.version or math.inf) <= versions.erased_through(store, plan.domain):
        return
    files = {name: size for key in last.snapshots for name, size in _cached_files(plan, key).items()}
    checked = list(_chosen({name: size for name, size in files.items() if size is not None}, budget))
    sound = dict(zip(checked, store.each(lambda name: verifying.is_sound(store, name), checked), strict=True))
    for name, size in files.items():
        if (size is None or not sound.get(name, True)) and name not in plan.damaged:
            discard(plan, name)
