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
    """An artifact's file needs its `digest`. Every other kind carries its own."""
    with suppress(DamageError):
        if name.startswith("counts/"):
            stored_counts.read(store, name)
        elif name.startswith(index_files.FOLDER):
            index_files.checked_blocks(store, name)
        elif (data := store.get(name)) is None:
            return False
        elif digest:
            return sha256(data) == digest
        elif name.startswith(("corpus/shards/", "corpus/rejects/")):
            return amendments.matches(store, name, data)
        else:
            check_seal(data, name)
        return True
    return False


def _records(store: Store, domain: str) -> tuple[list[str], list[int]]:
    """The entries that the alias log must have, and the versions that must be there."""
    moves = [
        aliases.path_of(domain, it + 1) for it in range(max(versions.numbers(store, domain, "aliases"), default=0))
    ]
    numbers = set(versions.numbers(store, domain))
    for name in moves:
        with suppress(DamageError):
            numbers.add(store.need(name, Move).version)
    return moves, sorted(numbers) if versions.is_mirror(store, domain) else list(range(1, max(numbers, default=0) + 1))


def _sound_manifests(store: Store, names: list[str]) -> Iterator[Manifest]:
    for name in names:
        with suppress(DamageError):
            yield store.need(name, Manifest)


def verify(store: Store) -> Verification:
    store.require()
    # Not the artifacts: one that no manifest names may be half written, and nothing reads it.
    found = store_layout.sizes(store, "domains", *store_layout.CACHES)
    expected: dict[str, str | None] = {name: None for name in found if not name.rpartition("/")[2].startswith(".")}
    snapshots, current = set[str](), set[str]()
    for domain in Catalog(store).domains():
        (moves, numbers), erased = _records(store, domain), 0
        with suppress(DamageError):
            erased = versions.erased_through(store, domain)
        names = [versions.path_of(domain, number) for number in numbers]
        expected |= dict.fromkeys([*moves, *names])
        for manifest in _sound_manifests(store, names):
            expected |= store_layout.artifact_files(manifest)
            snapshots |= set(manifest.snapshots if manifest.version > erased else ())
        if last := runs.last_to_read_sources(store, domain):
            current.update(last.snapshots)
    for key in snapshots:
        expected[snapshot.path_of(key)] = None
        with suppress(DamageError):
            taken = snapshot.load(store, key)
            expected |= dict.fromkeys(store_layout.corpus_files(taken, store_layout.receipts_of(store, taken)))
            expected |= dict.fromkeys(taken.receipts if key in current else ())  # the next run would miss these
    with ThreadPoolExecutor(4) as pool:
        sound = pool.map(lambda name: is_sound(store, name, expected[name]), expected)
        bad = sorted(name for name, is_good in zip(expected, sound, strict=True) if not is_good)
    return Verification(ok=not bad, checked=len(expected), damaged=tuple(bad))
