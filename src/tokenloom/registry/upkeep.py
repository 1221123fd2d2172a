"""`verify` and `gc`: both start from what the versions refer to."""

import re
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from tokenloom.corpus import shards, snapshot
from tokenloom.corpus.ingest import Receipt
from tokenloom.errors import DamageError, NotFoundError, RefusedError
from tokenloom.machine import TEMPORARY_SUFFIX
from tokenloom.registry import aliases, artifacts, runs, versions
from tokenloom.registry.lookup import Catalog
from tokenloom.storage.manifest import Manifest, Move
from tokenloom.storage.records import Record, check_seal, damaged, now, sha256
from tokenloom.storage.store import Store

_FOLDERS = ("corpus/snapshots", "results", "corpus/receipts", "corpus/shards", "corpus/rejects", "counts", "artifacts")


# A store may share its folder with other things, which are none of our business.
_OURS = re.compile(
    r"(corpus/(snapshots|shards|rejects)/KEY\.\w+|(corpus/receipts|results)/(KEY|none)/KEY\.json"
    r"|counts/(KEY-[0-9a-f]{16}|sum-KEY)\.parquet|artifacts/KEY/[^/]+|domains/[^/]+/(versions|aliases|runs|specs)/[^/]+"
    r"|.*/\.[0-9a-f]{16}\.tmp)".replace("KEY", "[0-9a-f]{32}")
)


class Verification(Record):
    ok: bool
    checked: int
    damaged: tuple[str, ...]  # or missing


class Collection(Record):
    deleted: bool
    files: tuple[str, ...]
    bytes: int


def _sizes(store: Store, *folders: str) -> dict[str, int]:
    if not store.exists():
        raise NotFoundError(f"There is no store at {store.url}.")
    return {name: size for folder in folders for name, size in store.sizes(folder).items() if _OURS.fullmatch(name)}


def _artifact_files(manifest: Manifest) -> dict[str, str]:
    kept = [manifest.artifact, *(named.artifact for named in (manifest.base, *manifest.baselines) if named)]
    return {artifacts.path_of(it, name): digest for it in kept for name, digest in it.files.items()}


def _corpus_files(store: Store, taken: snapshot.Snapshot) -> Iterator[str]:
    for name in taken.receipts:
        yield name
        receipt = store.need(name, Receipt)
        yield from map(shards.path_of, receipt.shards)
        yield from filter(None, [receipt.rejects])
    yield from (shards.path_of(part.shard) for part in taken.parts)


def _check(store: Store, name: str, digest: str | None) -> None:
    if name.startswith("counts/"):
        from tokenloom.counting import stored

        stored.read(store, name)
        return
    if (data := store.get(name)) is None:
        raise damaged(name)
    if name.startswith(("corpus/shards/", "corpus/rejects/")):
        digest = name.rpartition("/")[2].partition(".")[0]
    if digest is None:
        check_seal(data, name)
    elif not sha256(data).startswith(digest):
        raise damaged(name)


def _is_sound(check: Callable[[], object]) -> bool:
    with suppress(DamageError):
        check()
        return True
    return False


def verify(store: Store) -> Verification:
    # An artifact that no manifest names may be half written, and nothing reads it.
    found = _sizes(store, "domains", *(folder for folder in _FOLDERS if folder != "artifacts"))
    expected: dict[str, str | None] = {name: None for name in found if not name.rpartition("/")[2].startswith(".")}
    snapshots = set()
    for domain in Catalog(store).domains():
        last = max(versions.numbers(store, domain), default=0)
        for number in range(1, max(versions.numbers(store, domain, "aliases"), default=0) + 1):
            expected[aliases.path_of(domain, number)] = None
            with suppress(DamageError):
                last = max(last, store.need(aliases.path_of(domain, number), Move).version)
        for number in range(1, last + 1):
            expected[versions.path_of(domain, number)] = None
            with suppress(DamageError):
                manifest = versions.read(store, domain, number)
                expected |= _artifact_files(manifest)
                snapshots |= set(manifest.snapshots)
    for key in snapshots:
        expected[snapshot.path_of(key)] = None
        with suppress(DamageError):
            for name in _corpus_files(store, snapshot.load(store, key)):
                expected[name] = None
    with ThreadPoolExecutor(4) as pool:
        sound = pool.map(lambda name: _is_sound(lambda: _check(store, name, expected[name])), expected)
        bad = sorted(name for name, is_sound in zip(expected, sound, strict=True) if not is_sound)
    return Verification(ok=not bad, checked=len(expected), damaged=tuple(bad))


def _garbage(store: Store) -> dict[str, int]:
    """The files to remove. A file comes before those that it refers to, so removal can stop anywhere."""
    found = _sizes(store, *_FOLDERS)
    kept, all_snapshots, current = set[str](), set[str](), set[str]()
    for domain in Catalog(store).domains():
        found |= {
            name: size for name, size in _sizes(store, f"domains/{domain}").items() if name.endswith(TEMPORARY_SUFFIX)
        }
        for version in Catalog(store).versions(domain):
            kept |= _artifact_files(version.manifest).keys()
            all_snapshots |= set(version.manifest.snapshots)
        finished = (run for run in runs.read(store, domain) if run.status in ("registered", "unchanged", "swept"))
        current |= set(next((run.snapshots for run in finished), ()))
    prefixes = {f"results/{key}" for key in current}
    for key in all_snapshots | current:
        taken = snapshot.load(store, key)
        kept |= {snapshot.path_of(key), *_corpus_files(store, taken)}
        prefixes |= {f"counts/{part.key}" for part in taken.parts if key in current}

    def is_kept(name: str) -> bool:
        return name in kept or name.rpartition("/")[0] in prefixes or name.rpartition("-")[0] in prefixes

    return {name: size for name, size in found.items() if not is_kept(name)}


def _refuse_if_running(store: Store) -> None:
    for domain in Catalog(store).domains():
        if any(run.status == "running" for run in runs.read(store, domain)):
            raise RefusedError(f"A run of {domain} is in progress, and may need any stored file. Try again after it.")


@contextmanager
def _locked(store: Store) -> Iterator[Callable[[], None]]:
    """Gives a function that keeps the lock fresh. Runs wait while it is held."""
    nonce, refreshed = secrets.token_hex(8), time.monotonic()
    if (old := store.read(runs.GC_LOCK, runs.Pulse)) and now() - old.updated > runs.SILENCE:
        store.remove(runs.GC_LOCK)
    if not store.create(runs.GC_LOCK, runs.Pulse(updated=now(), nonce=nonce).sealed()):
        raise RefusedError("Another gc is at work on this store.")

    def refresh() -> None:
        nonlocal refreshed
        if time.monotonic() - refreshed > runs.SILENCE.total_seconds():
            raise RefusedError("gc was held up for so long that a run may have started. Try again.")
        if time.monotonic() - refreshed > runs.HEARTBEAT.total_seconds():
            store.write(runs.GC_LOCK, runs.Pulse(updated=now(), nonce=nonce))
            refreshed = time.monotonic()

    try:
        yield refresh
    finally:
        store.remove(runs.GC_LOCK)


def collect(store: Store, *, delete: bool) -> Collection:
    _sizes(store)
    _refuse_if_running(store)
    if not delete:
        garbage = _garbage(store)
    else:
        with _locked(store) as refresh:
            _refuse_if_running(store)
            garbage = _garbage(store)
            for name in garbage:
                refresh()
                store.remove(name)
    return Collection(deleted=delete, files=tuple(garbage), bytes=sum(garbage.values()))
