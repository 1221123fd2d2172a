"""The text that a version was trained and measured on."""

from collections.abc import Iterator

from tokenloom.corpus import sample, shards, snapshot
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.errors import ErasedError, InputError
from tokenloom.records.manifest import Manifest
from tokenloom.registry import versions
from tokenloom.storage.store import Store

_SIDES = {"train": [False], "held_out": [True], "all": [False, True]}


def snapshots_of(
    store: Store, manifest: Manifest | None, *, needed: bool = True
) -> tuple[Snapshot | None, Snapshot | None]:
    """Those of the training sources and of the evaluation sources. A version may lack either.

    Text that was erased is an error if it is `needed`.
    """
    if manifest and (why := versions.why_no_text(store, manifest)):
        if needed:
            raise ErasedError(why)
        return None, None
    found = (snapshot.load(store, key) for key in (manifest.snapshots if manifest else ()))
    corpus = next(found) if manifest and manifest.sources else None
    return corpus, next(found, None)


def documents(store: Store, manifest: Manifest, split: str) -> Iterator[str]:
    """The cleaned documents of one split, with one row group in memory at a time."""
    if split not in _SIDES:
        raise InputError(f"There is no split {split!r}. Choose train, held_out or all.")
    corpus, _ = snapshots_of(store, manifest)
    return (
        text
        for held_out in _SIDES[split]
        for part in (corpus.parts if corpus else ())
        for texts in shards.read_texts(store, part.shard, part.mask(held_out=held_out))
        for text in texts.to_pylist()
    )


def proof_texts(store: Store, manifest: Manifest, budget: int) -> list[str]:
    """A sample to try an export on: held-out text where there is any, and else training text."""
    return [
        document.text
        for taken in filter(None, snapshots_of(store, manifest, needed=False))
        for document in sample.draw(
            store, taken, budget, held_out=bool(taken.corpus.held_out), longest=sample.LONGEST_MEASURED
        )
    ]
