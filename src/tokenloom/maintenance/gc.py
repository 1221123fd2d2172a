"""`gc`: removes what no version needs, and the text of versions that are past their retention."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from tokenloom.corpus import snapshot
from tokenloom.corpus.ingest import Receipt
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.errors import DamageError, RefusedError, StorageError
from tokenloom.machine import TEMPORARY_SUFFIX
from tokenloom.maintenance import deployed, erasure, store_layout, sums_in_use
from tokenloom.notices import Notice, as_fields
from tokenloom.registry import pack, runs, versions
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.maintenance import GcResult
from tokenloom.storage import amendments, result_cache
from tokenloom.storage.manifest import Erasure, Manifest, Run
from tokenloom.storage.store import Store


@dataclass
class _GcPlan:
    through: dict[str, int] = field(default_factory=dict)  # for each domain with a retention, its last erased version
    erased: list[str] = field(default_factory=list)  # the versions that lose their text now
    garbage: dict[str, int] = field(default_factory=dict)
    rewrites: list[erasure.Rewrite] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def _retention(store: Store, domain: str, last: Run | None) -> int | None:
    if last and last.keep_text is not None:
        return last.keep_text
    return found.spec.retention.keep_text if (found := deployed.read(store, domain)) else None


def _departed(kept: list[Manifest], last: Run, present: dict[str, Snapshot]) -> Iterator[Notice]:
    """Someone who has just removed some text must learn that a kept version still has it."""

    def files(keys: tuple[str, ...]) -> dict[str, str]:
        return {
            mark: name for key in keys if key in present for each in present[key].files for mark, name in each.items()
        }

    now = files(last.snapshots)
    for manifest in kept if now else ():
        if gone := [name for mark, name in files(manifest.snapshots).items() if mark not in now]:
            yield Notice(
                "text_kept",
                f"{manifest.ref} keeps the text of files that have since changed or gone, such as {min(gone)}. "
                f"To erase that too, pass --keep-text {kept[-1].version - manifest.version}.",
            )


class _NeededFiles:
    """What the domains still need."""

    def __init__(self, store: Store) -> None:
        self._store, self.files = store, set[str]()
        self.snapshots: dict[str, Snapshot] = {}
        self.receipts: dict[str, Receipt] = {}
        self._prefixes: set[str] = set()

    def add_text(self, key: str) -> None:
        if key not in self.snapshots:
            taken = self.snapshots[key] = snapshot.load(self._store, key)
            receipts = store_layout.receipts_of(self._store, taken, self.receipts)
            self.receipts |= receipts
            files = list(store_layout.corpus_files(taken, receipts))
            self.files |= {snapshot.path_of(key), *files, *map(amendments.record_of, files)}

    def add_caches(self, run: Run) -> None:
        if run.sample:
            self._prefixes.add(result_cache.folder_of(run.sample))
        for key in run.snapshots:
            with suppress(DamageError):  # the next run makes it again
                self.add_text(key)
                corpus = self.snapshots[key]
                self.files.update(corpus.index, sums_in_use.read(self._store, key, run.domain))
                self._prefixes |= {result_cache.folder_of(key), *(f"counts/{part.key}" for part in corpus.parts)}

    def __contains__(self, name: str) -> bool:
        # A prefix is the `results/<key>` of `results/<key>/…`, or the `counts/<key>` of `counts/<key>-…`.
        return name in self.files or not self._prefixes.isdisjoint({name.rpartition(it)[0] for it in "/-"})


def _plan_domain(store: Store, domain: str, keep_text: int | None, needs: _NeededFiles, plan: _GcPlan) -> None:
    manifests, recorded = [it.manifest for it in Catalog(store).versions(domain)], list(runs.newest(store, domain))
    last = next((run for run in recorded if run.has_succeeded), None)
    limit = _retention(store, domain, last) if keep_text is None else keep_text
    before = versions.erased_through(store, domain)
    expired = [] if limit is None else manifests[: max(len(manifests) - limit, 0)]
    through = max([before, *(manifest.version for manifest in expired)])
    kept = [manifest for manifest in manifests if manifest.version > through]
    for manifest in manifests:
        needs.files |= store_layout.artifact_files(manifest).keys()
    for manifest in kept:
        try:
            for key in manifest.snapshots:
                needs.add_text(key)
        except DamageError as error:
            raise DamageError(
                f"{error.name} is missing or damaged, so gc cannot tell which text {manifest.ref} needs. Restore it, "
                f"or give that text up with --keep-text {kept[-1].version - manifest.version}."
            ) from None
    if last and limit != 0:
        needs.add_caches(last)
    unreadable = set(runs.names(store, domain)) - set(map(runs.path_of, recorded))
    own = store_layout.sizes(store, f"domains/{domain}")
    plan.garbage |= {name: size for name, size in own.items() if name.endswith(TEMPORARY_SUFFIX) or name in unreadable}
    if limit is not None or before:  # an erasure that was cut off is finished by any gc
        plan.through[domain] = through
        plan.erased += [manifest.ref for manifest in expired if manifest.version > before and manifest.snapshots]
        plan.rewrites += erasure.of_runs(store, recorded)
    if limit is not None and last:
        plan.warnings += _departed(kept, last, needs.snapshots)
        if recorded[0].error:
            plan.warnings.append(
                Notice(
                    "last_run_failed",
                    f"The last run of {domain} failed, so the text that stays is that of an earlier one.",
                )
            )


def _plan(store: Store, keep_text: int | None) -> _GcPlan:
    found, needs, plan = store_layout.sizes(store, *store_layout.CACHES, "artifacts"), _NeededFiles(store), _GcPlan()
    for domain in Catalog(store).domains():
        _plan_domain(store, domain, keep_text, needs, plan)
    plan.garbage |= {name: size for name, size in found.items() if name not in needs}
    if plan.through:
        plan.rewrites += erasure.of_corpus(store, list(needs.snapshots.values()), needs.receipts, plan.warnings)
    return plan


def _carry_out(store: Store, plan: _GcPlan, check_lock: Callable[[], None]) -> None:
    """It may stop anywhere: a version is marked before its text goes, and a file goes before those that it names."""
    for domain, through in plan.through.items():
        check_lock()
        if through:
            store.write(versions.erasure_mark(domain), Erasure(through=through))
    for name in plan.garbage:
        check_lock()
        store.remove(name)
    for rewrite in plan.rewrites:
        check_lock()
        rewrite.apply()
    for domain in plan.through:
        pack.update(store, domain, afresh=True)


def _refuse_if_running(store: Store) -> None:
    for domain in Catalog(store).domains():
        if any(run.status == "running" for run in runs.newest(store, domain)):
            raise RefusedError(f"A run of {domain} is in progress, and may need any stored file. Try again after it.")


@contextmanager
def _locked(store: Store) -> Iterator[Callable[[], None]]:
    """Runs wait while the lock is held. Gives a function that raises if it may have lapsed."""
    nonce, beaten, ended = secrets.token_hex(8), time.monotonic(), threading.Event()
    if (old := store.read(runs.GC_LOCK, runs.Heartbeat)) and runs.is_dead(old):
        store.remove(runs.GC_LOCK)
    if not store.create(runs.GC_LOCK, runs.heartbeat(nonce).sealed()):
        raise RefusedError("Another gc is at work on this store.")

    def is_held() -> bool:
        return time.monotonic() - beaten < runs.SILENCE.total_seconds()

    def beat() -> None:
        nonlocal beaten
        while not ended.wait(runs.HEARTBEAT.total_seconds()) and is_held():
            with suppress(StorageError):
                store.write(runs.GC_LOCK, runs.heartbeat(nonce))
                beaten = time.monotonic()

    def check() -> None:
        if not is_held():
            raise RefusedError("gc was held up for so long that a run may have started. Try again.")

    (beating := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield check
    finally:
        ended.set()
        beating.join()
        if is_held():  # else it may be another's by now
            store.remove(runs.GC_LOCK)


def collect(store: Store, *, delete: bool, keep_text: int | None = None) -> GcResult:
    """`keep_text` replaces every domain's own retention."""
    store.require()
    _refuse_if_running(store)
    if not delete:
        plan = _plan(store, keep_text)
    else:
        with _locked(store) as check_lock:
            _refuse_if_running(store)
            _carry_out(store, plan := _plan(store, keep_text), check_lock)
    return GcResult(
        deleted=delete,
        files=tuple(plan.garbage),
        bytes=sum(plan.garbage.values()),
        erased=tuple(plan.erased),
        rewritten=tuple(rewrite.name for rewrite in plan.rewrites),
        **as_fields(plan.warnings),
    )
