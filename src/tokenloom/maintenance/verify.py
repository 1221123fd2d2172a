"""`verify`: every file against its digest, and all that the versions refer to."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tokenloom.corpus import index_files, snapshot
from tokenloom.counting import stored_counts
from tokenloom.errors import DamageError
from tokenloom.maintenance import store_layout
from tokenloom.records.base import Record, check_seal, sha256
from tokenloom.records.manifest import Manifest, Move
from tokenloom.registry import aliases, runs, versions
from tokenloom.registry.lookup import Catalog
from tokenloom.storage import amendments
from tokenloom.storage.store import Store


class Verification(Record):
    ok: bool
    checked: int
    damaged: tuple[str, ...]  # or missing


def is_sound(store: Store, name: str, digest: str | None = None) -> bool:
    """Whether a file is there and undamaged. An artifact's file needs its `digest`; all others carry their own."""
    with suppress(DamageError):
        if name.startswith("counts/"):
            stored_counts.read(store, name)
        elif name.startswith(index_files.FOLDER):
            index_files.checked_blocks(store, name)
        else:
            data = store.get(name)
            if data is None:
                return False
            if digest:
                return sha256(data) == digest
            if name.startswith(("corpus/shards/", "corpus/rejects/")):
                return amendments.matches(store, name, data)
            check_seal(data, name)
        return True
    return False


def _records(store: Store, domain: str) -> tuple[list[str], list[int]]:
    """The entries that the alias log must have, and the versions that must be there."""
    last_move = max(versions.numbers(store, domain, "aliases"), default=0)
    moves = [aliases.path_of(domain, number) for number in range(1, last_move + 1)]
    numbers = set(versions.numbers(store, domain))
    for name in moves:
        with suppress(DamageError):
            numbers.add(store.need(name, Move).version)
    if versions.is_mirror(store, domain):  # only a mirror has gaps
        return moves, sorted(numbers)
    return moves, list(range(1, max(numbers, default=0) + 1))


def _sound_manifests(store: Store, names: list[str]) -> Iterator[Manifest]:
    for name in names:
        with suppress(DamageError):
            yield store.need(name, Manifest)


def _expected_files(store: Store) -> dict[str, str | None]:
    """All the files that must be sound, with the digest of each that does not carry its own."""
    # Not the artifacts: one that no manifest names may be half written, and nothing reads it.
    present = store_layout.sizes(store, "domains", *store_layout.CACHES)
    expected: dict[str, str | None] = {name: None for name in present if not name.rpartition("/")[2].startswith(".")}
    snapshots: set[str] = set()  # of the versions that keep their text
    current: set[str] = set()  # the snapshots of each domain's last run
    for domain in Catalog(store).domains():
        moves, numbers = _records(store, domain)
        erased = 0
        with suppress(DamageError):
            erased = versions.erased_through(store, domain)
        names = [versions.path_of(domain, number) for number in numbers]
        expected |= dict.fromkeys([*moves, *names])
        for manifest in _sound_manifests(store, names):
            expected |= store_layout.artifact_files(manifest)
            if manifest.version > erased:
                snapshots.update(manifest.snapshots)
        last = runs.last_to_read_sources(store, domain)
        if last:
            current.update(last.snapshots)
    for key in snapshots:
        expected[snapshot.path_of(key)] = None
        with suppress(DamageError):
            corpus = snapshot.load(store, key)
            expected |= dict.fromkeys(store_layout.corpus_files(corpus, store_layout.receipts_of(store, corpus)))
            if key in current:  # the next run would miss its receipts
                expected |= dict.fromkeys(corpus.receipts)
    return expected


def verify(store: Store) -> Verification:
    """Checks the whole store, and names the files that are damaged or missing."""
    store.require()
    expected = _expected_files(store)
    with ThreadPoolExecutor(4) as pool:
        sound = pool.map(lambda name: is_sound(store, name, expected[name]), expected)
        bad = sorted(name for name, is_good in zip(expected, sound, strict=True) if not is_good)
    return Verification(ok=not bad, checked=len(expected), damaged=tuple(bad))
