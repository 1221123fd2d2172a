"""Finds cache files that are missing or damaged, so that a run makes them again."""

import math
import random
from collections.abc import Iterator

from tokenloom.corpus import index_files, shards, snapshot
from tokenloom.errors import DamageError
from tokenloom.maintenance import store_layout, sums_in_use, verify
from tokenloom.notices import DAMAGED_TOKENIZER, Notice
from tokenloom.records.manifest import Run
from tokenloom.registry import artifacts, runs, versions
from tokenloom.reporting.wording import several
from tokenloom.storage import result_cache
from tokenloom.storage.store import Store

CHECKED_BYTES = 32_000_000  # in each run, chosen at random; damage elsewhere shows when the file is needed


def is_cache(name: str) -> bool:
    return name.startswith(store_layout.CACHES)


def _random_files(sizes: dict[str, int], budget: float) -> Iterator[str]:
    """Yields files in random order, until the next would exceed `budget` bytes."""
    for name in random.Random().sample(sorted(sizes), len(sizes)):
        budget -= sizes[name]
        if budget < 0:
            return
        yield name


class Repair:
    """The damage that one run of a domain has found. With `force`, the run uses no cache, so none is checked."""

    def __init__(self, store: Store, domain: str, *, force: bool) -> None:
        self._store = store
        self._domain = domain
        self._force = force
        self.damaged: set[str] = set()  # names in the store, of missing files too

    def warnings(self) -> Iterator[Notice]:
        tokenizers = sorted(name for name in self.damaged if name.startswith("artifacts/"))
        cached = sorted(self.damaged.difference(tokenizers))
        if cached:
            yield Notice(
                "damaged_cache",
                f"Found {several(len(cached), 'cache file')} missing or damaged, such as {cached[0]}. "
                "What this run needs was made again.",
            )
        if tokenizers:
            yield Notice(
                DAMAGED_TOKENIZER,
                f"A stored tokenizer was damaged: {', '.join(tokenizers)}. If this run has the same one, it wrote the "
                "right bytes back. To see whether any damage is left, run: tokenloom verify",
            )

    def discard(self, name: str) -> None:
        """Notes a damaged file, and removes it so that it is made again.

        Text stays until it is written again: an older version may need what is left of it.
        """
        self.damaged.add(name)
        if not name.startswith(("corpus/shards/", "corpus/rejects/")):
            self._store.remove(name)

    def _cached_files(self, key: str) -> dict[str, int | None]:
        """What a snapshot has in the cache, with the size of each, or None if it is missing."""
        store = self._store
        results = store_layout.sizes(store, result_cache.folder_of(key))
        try:
            corpus = snapshot.load(store, key)
        except DamageError:
            return {snapshot.path_of(key): None, **results}
        if corpus.survey:
            results |= store_layout.sizes(store, result_cache.folder_of(corpus.survey))
        expected = [*corpus.receipts, *corpus.corpus.rejects, *(shards.path_of(part.shard) for part in corpus.parts)]
        present = store_layout.sizes(store, *{name.rpartition("/")[0] for name in expected})
        counted = {f"counts/{part.key}" for part in corpus.parts}
        # Nothing refers to these, so one that is missing is simply made again.
        named = {*corpus.index, *sums_in_use.read(store, key, self._domain)}
        optional = {
            name: size
            for name, size in store_layout.sizes(store, "counts", index_files.FOLDER).items()
            if name in named or name.rpartition("-")[0] in counted
        }
        return {**{name: present.get(name) for name in expected}, **optional, **results}

    def _check_version(self, run: Run) -> None:
        """Checks the manifest and the files of a run's version.

        Otherwise a run would give the number of a lost manifest to another tokenizer, and write over damaged files.
        """
        if run.version:
            manifest = versions.read(self._store, self._domain, run.version)
            for name, digest in manifest.artifact.files.items():
                path = artifacts.path_of(manifest.artifact, name)
                if not verify.is_sound(self._store, path, digest):
                    self.damaged.add(path)

    def inspect(self, budget: float = math.inf) -> None:
        """Checks what the domain's last successful run left behind, up to `budget` bytes of it."""
        store = self._store
        last = runs.last_to_read_sources(store, self._domain)
        if not last:
            return
        self._check_version(last)
        if self._force or (last.version or math.inf) <= versions.erased_through(store, self._domain):
            return
        files = {name: size for key in last.snapshots for name, size in self._cached_files(key).items()}
        if last.sample:
            files |= store_layout.sizes(store, result_cache.folder_of(last.sample))
        present = {name: size for name, size in files.items() if size is not None}
        checked = list(_random_files(present, budget))
        sound = dict(zip(checked, store.each(lambda name: verify.is_sound(store, name), checked), strict=True))
        for name, size in files.items():
            if (size is None or not sound.get(name, True)) and name not in self.damaged:
                self.discard(name)
