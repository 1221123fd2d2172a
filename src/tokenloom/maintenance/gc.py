"""`gc`: removes what no version needs, and the text of versions that are past their retention."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from tokenloom.corpus import index_files, snapshot
from tokenloom.corpus.ingest import Receipt
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.errors import DamageError, RefusedError
from tokenloom.machine import TEMPORARY_SUFFIX
from tokenloom.maintenance import deployed, erasure, store_layout, sums_in_use
from tokenloom.notices import Notice, as_fields
from tokenloom.records.manifest import Erasure, Manifest, Run
from tokenloom.registry import pack, runs, stale_text, versions
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.maintenance import GcResult
from tokenloom.storage import amendments, result_cache
from tokenloom.storage.store import Store

_SPARE = ("counts/", "results/", index_files.FOLDER)  # the caches that may go to make room on a full disk


@dataclass
class _GcPlan:
    """What gc would remove and rewrite."""

    through: dict[str, int] = field(default_factory=dict)  # for each domain with a retention, its last erased version
    erased: list[str] = field(default_factory=list)  # the versions that lose their text now
    garbage: dict[str, int] = field(default_factory=dict)
    rewrites: list[erasure.Rewrite] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def _retention(store: Store, domain: str, last: Run | None) -> int | None:
    """How many versions keep their text, by the last run or else by the deployment. None means all."""
    if last and last.keep_text is not None:
        return last.keep_text
    deployment = deployed.read(store, domain)
    return deployment.spec.retention.keep_text if deployment else None


class _NeededFiles:
    """What the domains still need."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.files: set[str] = set()
        self.snapshots: dict[str, Snapshot] = {}
        self.receipts: dict[str, Receipt] = {}
        self._prefixes: set[str] = set()

    def add_text(self, key: str) -> None:
        """Keeps a snapshot, and the receipts, shards and rejects that it refers to."""
        if key not in self.snapshots:
            corpus = snapshot.load(self._store, key)
            self.snapshots[key] = corpus
            receipts = store_layout.receipts_of(self._store, corpus, self.receipts)
            self.receipts |= receipts
            files = list(store_layout.corpus_files(corpus, receipts))
            self.files |= {snapshot.path_of(key), *files, *map(amendments.record_of, files)}

    def add_caches(self, run: Run) -> None:
        """Keeps all that the next run would reuse of this one."""
        if run.sample:
            self._prefixes.add(result_cache.folder_of(run.sample))
        for key in run.snapshots:
            with suppress(DamageError):  # the next run makes it again
                self.add_text(key)
                corpus = self.snapshots[key]
                self.files.update(corpus.index, sums_in_use.read(self._store, key, run.domain))
                self._prefixes |= {result_cache.folder_of(scope) for scope in (key, corpus.survey) if scope}
                self._prefixes |= {f"counts/{part.key}" for part in corpus.parts}

    def __contains__(self, name: str) -> bool:
        # A prefix is the `results/<key>` of `results/<key>/…`, or the `counts/<key>` of `counts/<key>-…`.
        return name in self.files or any(name.rpartition(separator)[0] in self._prefixes for separator in "/-")


def _keep_text_of(kept: list[Manifest], needs: _NeededFiles) -> None:
    """Marks the text of these versions as needed. Raises if damage hides which text that is."""
    for manifest in kept:
        try:
            for key in manifest.snapshots:
                needs.add_text(key)
        except DamageError as error:
            raise DamageError(
                f"{error.name} is missing or damaged, so gc cannot tell which text {manifest.ref} needs. Restore it, "
                f"or give that text up with --keep-text {kept[-1].version - manifest.version}."
            ) from None


def _garbage_records(store: Store, domain: str, recorded: list[Run]) -> dict[str, int]:
    """The temporary files and the damaged run records in a domain's folder, with their sizes."""
    unreadable = set(runs.names(store, domain)) - set(map(runs.path_of, recorded))
    unreadable -= set(runs.unreadable_ends(store, domain))  # or gc would switch an alarm off
    sizes = store_layout.sizes(store, f"domains/{domain}")
    return {name: size for name, size in sizes.items() if name.endswith(TEMPORARY_SUFFIX) or name in unreadable}


def _plan_domain(store: Store, domain: str, keep_text: int | None, needs: _NeededFiles, plan: _GcPlan) -> None:
    """Adds what one domain needs to `needs`, and what it gives up to `plan`."""
    # A damaged manifest stops gc, which could not tell what that version needs.
    manifests = store.read_all(
        [versions.path_of(domain, number) for number in versions.numbers(store, domain)], Manifest
    )
    recorded = list(runs.newest(store, domain))
    last = runs.last_to_read_sources(store, domain)
    limit = _retention(store, domain, last) if keep_text is None else keep_text
    already_erased = versions.erased_through(store, domain)
    expired = [] if limit is None else manifests[: max(len(manifests) - limit, 0)]
    through = max([already_erased, *(manifest.version for manifest in expired)])
    kept = [manifest for manifest in manifests if manifest.version > through]
    for manifest in manifests:
        needs.files |= store_layout.artifact_files(manifest).keys()
    _keep_text_of(kept, needs)
    if last and limit != 0:
        needs.add_caches(last)
    plan.garbage |= _garbage_records(store, domain, recorded)
    if limit is not None or already_erased:  # an erasure that was cut off is finished by any gc
        plan.through[domain] = through
        plan.erased += [
            manifest.ref for manifest in expired if manifest.version > already_erased and manifest.snapshots
        ]
        plan.rewrites += erasure.of_runs(store, recorded)
    plan.warnings += stale_text.warnings_about(store, kept)
    if limit is not None and last:
        retrain = next((run for run in recorded if run.kind == "retrain"), last)
        if retrain.error:
            message = f"The last run of {retrain.domain} failed, so the text that stays is that of an earlier one."
            plan.warnings.append(Notice("last_run_failed", message))


def _plan(store: Store, keep_text: int | None, only: str | None) -> _GcPlan:
    sizes = store_layout.sizes(store, *store_layout.CACHES, "artifacts")
    needs = _NeededFiles(store)
    plan = _GcPlan()
    for domain in Catalog(store).domains():
        _plan_domain(store, domain, keep_text if only in (None, domain) else None, needs, plan)
    plan.garbage |= {name: size for name, size in sizes.items() if name not in needs}
    if plan.through:
        plan.rewrites += erasure.of_corpus(store, list(needs.snapshots.values()), needs.receipts, plan.warnings)
    return plan


def _carry_out(store: Store, plan: _GcPlan, check_lock: Callable[[], None]) -> None:
    """Removes and rewrites what the plan says.

    It may stop anywhere: a version is marked before its text goes, and a file goes before those that it names.
    """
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


def _locked(store: Store) -> AbstractContextManager[Callable[[], None]]:
    """Takes gc's lock, for which runs wait. Gives a function that raises if it may have lapsed."""
    return runs.gc_lock(store).held(
        if_taken=lambda _: "Another gc is at work on this store.",
        if_lapsed="gc was held up for so long that a run may have started. Try again.",
    )


def _make_room(store: Store, garbage: Collection[str]) -> dict[str, int]:
    """Removes caches until a full disk can take the lock. A run makes them again, so this needs no lock."""
    sizes = store_layout.sizes(store, *store_layout.CACHES, "artifacts", "domains")
    spare = [name for name in sizes if name.startswith(_SPARE) or name.endswith(TEMPORARY_SUFFIX)]
    removed = {}
    for name in sorted(spare, key=lambda name: (name not in garbage, -sizes[name])):
        if not store.is_full:
            break
        store.remove(name)
        removed[name] = sizes[name]
    return removed


def collect(store: Store, *, delete: bool, keep_text: int | None = None, domain: str | None = None) -> GcResult:
    """Finds what the store no longer needs and, with `delete`, removes it.

    `keep_text` replaces the retention of this domain, or of every one.
    """
    store.require()
    if domain:
        Catalog(store).require(domain)
    _refuse_if_running(store)
    if not delete:
        plan = _plan(store, keep_text, domain)
    else:
        for_room = _make_room(store, _plan(store, keep_text, domain).garbage) if store.is_full else {}
        with _locked(store) as check_lock:
            _refuse_if_running(store)
            plan = _plan(store, keep_text, domain)
            _carry_out(store, plan, check_lock)
        plan.garbage |= for_room
    return GcResult(
        deleted=delete,
        files=tuple(plan.garbage),
        bytes=sum(plan.garbage.values()),
        erased=tuple(plan.erased),
        rewritten=tuple(rewrite.name for rewrite in plan.rewrites),
        **as_fields(plan.warnings),
    )
