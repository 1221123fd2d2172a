"""The text that a version was trained and measured on."""

from collections.abc import Iterator

from tokenloom.corpus import sample, shards, snapshot
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.errors import ErasedError, InputError
from tokenloom.records.manifest import Manifest
from tokenloom.registry import versions
from tokenloom.storage.store import Store

_SIDES = {"train": [False], "held_out": [True], "all": [False, True]}  # the values of `held_out` in each split


def snapshots_of(
    store: Store, manifest: Manifest | None, *, needed: bool = True
) -> tuple[Snapshot | None, Snapshot | None]:
    """Loads a version's snapshots: of the training sources, and of the evaluation sources. It may lack either.

    Text that was erased is an error if it is `needed`.
    """
    if manifest is None:
        return None, None
    why = versions.why_no_text(store, manifest)
    if why:
        if needed:
            raise ErasedError(why)
        return None, None
    # That of the training sources comes first, if the version has any.
    snapshots = (snapshot.load(store, key) for key in manifest.snapshots)
    corpus = next(snapshots) if manifest.sources else None
    return corpus, next(snapshots, None)


def _texts(store: Store, corpus: Snapshot | None, sides: list[bool]) -> Iterator[str]:
    if corpus is None:
        return
    for held_out in sides:
        for part in corpus.parts:
            for texts in shards.read_texts(store, part.shard, part.mask(held_out=held_out)):
                yield from texts.to_pylist()


def documents(store: Store, manifest: Manifest, split: str) -> Iterator[str]:
    """The cleaned documents of one split, with one row group in memory at a time."""
    if split not in _SIDES:
        raise InputError(f"There is no split {split!r}. Choose train, held_out or all.")
    corpus, _ = snapshots_of(store, manifest)
    return _texts(store, corpus, _SIDES[split])


def proof_texts(store: Store, manifest: Manifest, budget: int) -> list[str]:
    """A sample to try an export on: held-out text where there is any, and else training text."""
    texts = []
    for stored in filter(None, snapshots_of(store, manifest, needed=False)):
        has_held_out = bool(stored.corpus.held_out)
        drawn = sample.draw(store, stored, budget, held_out=has_held_out, longest=sample.LONGEST_MEASURED)
        texts += [document.text for document in drawn]
    return texts
