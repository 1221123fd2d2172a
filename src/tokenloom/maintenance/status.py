"""A domain's state, and what in it needs a person. This is the one place that works it out."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from croniter import croniter

from tokenloom.config.spec import Schedule
from tokenloom.errors import DamageError
from tokenloom.maintenance import deployed
from tokenloom.records.base import check_seal, damaged, now
from tokenloom.records.manifest import Run, RunKind
from tokenloom.registry import aliases, artifacts, pack, runs, verdict, versions, withdrawals
from tokenloom.registry.aliases import LATEST, PRODUCTION, STAGING
from tokenloom.registry.lookup import Catalog, Standing
from tokenloom.registry.watch import Watch
from tokenloom.reporting.maintenance import DomainStatus, InProduction, Problem, Status
from tokenloom.reporting.verdicts import Verdict
from tokenloom.reporting.wording import duration
from tokenloom.storage.store import Store

_RECENT, _MOST_DAMAGED = 20, 3
_NEXT: dict[RunKind, str] = {"retrain": "next_run", "monitor": "next_monitor"}
# A run is stuck after this many times the longest recent one. A first run has nothing to go by.
_STUCK_FACTOR, _STUCK_LEAST, _STUCK_FIRST = 4, timedelta(hours=1), timedelta(hours=24)
_GRACE = timedelta(minutes=15)  # or one period, if that is shorter


_CALLED = {"retrain": "run", "sweep": "sweep", "tokenize": "tokenize", "monitor": "monitor"}


def _next(schedule: Schedule, since: datetime, after: datetime) -> datetime:
    zone = ZoneInfo(schedule.timezone)
    if not (interval := schedule.interval):
        return croniter(str(schedule.cron), after.astimezone(zone)).get_next(datetime).astimezone(UTC)
    # As in Prefect, an interval of days keeps its time of day when the clocks change.
    start, after = (it.astimezone(zone if interval.days else UTC) for it in (since, after))
    return (start + ((after - start) // interval + 1) * interval).astimezone(UTC)


def _last_proof(since: datetime | None, deployment: datetime | None, recorded: Iterator[Run]) -> Iterator[datetime]:
    """When a schedule was last known to work. A run by hand shows nothing, unless a new deployment goes with it."""
    yield from filter(None, [since])
    for run in recorded:
        due = run.prefect and run.prefect.scheduled
        if due or run.may_be_scheduled:
            yield max(run.started, due or run.started)
            return
        if deployment:
            yield min(run.started, deployment)
        if since and run.started < since:
            return


def _of_schedule(
    store: Store, domain: str, kind: RunKind, found: deployed.Deployed, is_busy: bool
) -> tuple[datetime | None, list[Problem]]:
    """When the next retrain or monitor is due, and what keeps it from starting."""
    schedule, since, called = found.spec.schedule, found.scheduled_since, "The schedule"
    if kind == "monitor":
        schedule, since, called = found.spec.monitor.schedule, found.monitored_since, "The monitor's schedule"
    if schedule is None:
        return None, []
    last = max(_last_proof(since, found.deployed, runs.newest(store, domain, kind)), default=None)
    if last is None:
        return None, []
    due = _next(schedule, since or last, last)
    if found.paused:
        message = f"{called} is paused, since `serve` stopped at {found.paused:%Y-%m-%d %H:%M} UTC. Serve or deploy it."
        return due, [Problem(kind="overdue", message=message)]
    if not is_busy and now() > min(due + _GRACE, _next(schedule, since or last, due)):
        message = (
            f"{called} is overdue: a run was due at {due:%Y-%m-%d %H:%M} UTC. Are Prefect and a worker up, and is "
            "the deployment active? Its next scheduled run clears this, as does a new deployment together with a run."
        )
        return due, [Problem(kind="overdue", message=message)]
    return due, []


def _of_runs(recent: list[Run], kind: RunKind) -> Iterator[Problem]:
    """Takes runs of one kind, since a sweep that works says nothing of a retrain that does not."""
    ended, called = next((run for run in recent if run.has_outcome), None), _CALLED[kind]
    if ended and ended.error and ended.status == "crashed":
        silence = f"has been silent for {duration(now() - ended.updated)}"
        yield Problem(
            kind="failed", message=f"The last {called} crashed or is stuck: it {silence}. {ended.error.message}"
        )
    elif ended and ended.error:
        yield Problem(
            kind="failed",
            message=f"The last {called} failed: {ended.error.message}",
            ends_with_command=ended.error.ends_with_command,
        )
    longest = max((run.updated - run.started for run in recent if run.has_succeeded), default=None)
    limit = _STUCK_FIRST if longest is None else max(_STUCK_FACTOR * longest, _STUCK_LEAST)
    for run in recent:
        if run.status == "running" and (age := now() - run.started) > limit:
            where = f"as process {run.process} on {run.host.partition('/')[0]}"
            yield Problem(
                kind="stuck", message=f"A {called} seems stuck: it has been going for {duration(age)}, {where}."
            )


def _held_back(run: Run | None, standing: Standing) -> Iterator[Problem]:
    if not (run and run.evaluation and run.version and standing.aliases):
        return
    if run.version == standing.aliases.get(PRODUCTION) or run.version in standing.withdrawn:
        return
    for gate in run.evaluation.gates.missed:
        if gate.guard:
            yield Problem(kind="held_back", message=f"The guard {gate.name} holds v{run.version} back: {gate.reason}.")


def _notes(verdicts: dict[int, Verdict], candidate: int | None) -> Iterator[str]:
    for number, judged in verdicts.items():
        if judged.rolled_back:
            yield f"v{number} was rolled back {judged.rolled_back}"
        elif judged.held_back and number != candidate:
            yield f"v{number} missed a gate."


class _Inspection:
    """One look at a domain. Each part of it stands by itself, so that damage in one hides none of the others."""

    def __init__(self, store: Store, domain: str) -> None:
        self._store, self._domain, self._catalog = store, domain, Catalog(store)
        self._problems: list[Problem] = []
        self._damaged: list[str] = []
        self._facts: dict[str, Any] = {}
        self._is_scheduled = False
        self._standing, damaged_names = self._catalog.standing_as_far_as_known(domain)
        self._damaged += damaged_names
        for look in (self._runs, self._records, self._production, self._watch):
            with self._noting_damage():
                look()

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            self._damaged.append(error.name)

    def _runs(self) -> None:
        store, domain = self._store, self._domain
        by_kind = {kind: list(islice(runs.newest(store, domain, kind), _RECENT)) for kind in runs.KINDS}
        retrains, success = by_kind["retrain"], runs.last_success(store, domain, "retrain")
        ended = next((run for run in retrains if run.has_outcome), None)
        self._facts |= {
            "last_run": retrains[0].started if retrains else None,
            "last_run_seconds": (ended.updated - ended.started).total_seconds() if ended else None,
            "last_success": success.updated if success else None,
        }
        for kind, recent in by_kind.items():
            self._problems += _of_runs(recent, kind)
        self._problems += _held_back(success, self._standing)
        for name in runs.unreadable_ends(store, domain)[:1]:
            message = f"The last run may have failed. {damaged(name)}"
            self._problems.append(Problem(kind="damaged", message=message, ends_with_command=True))
        found = deployed.read(store, domain)
        if found is None:
            return
        for kind, fact in _NEXT.items():
            is_busy = any(run.status == "running" for run in by_kind[kind])
            self._facts[fact], problems = _of_schedule(store, domain, kind, found, is_busy)
            self._problems += problems
            self._is_scheduled |= self._facts[fact] is not None

    def _records(self) -> None:
        """Only their seals are checked, which is quick."""
        store, domain = self._store, self._domain
        numbers = {*self._standing.numbers[-pack.NEWEST :], *self._standing.aliases.values()}
        names = [versions.path_of(domain, number) for number in sorted(numbers)]
        names += [*aliases.paths(store, domain)[-pack.NEWEST :], *withdrawals.paths(store, domain)]
        for name, data in zip(names, store.each(store.get, names), strict=True):
            with self._noting_damage():
                check_seal(data or b"", name)

    def _production(self) -> None:
        if number := self._standing.aliases.get(PRODUCTION):
            manifest = versions.read(self._store, self._domain, number)
            self._facts["production"] = InProduction(
                vocab_size=manifest.vocab_size,
                corpus_bytes=manifest.corpus.bytes,
                bytes_per_token=manifest.evaluation.metrics.bytes_per_token,
            )
            for name in manifest.artifact.files:
                artifacts.get_file(self._store, manifest.artifact, name)

    def _watch(self) -> None:
        watch = Watch.of(self._store, self._domain, self._standing.aliases.get(PRODUCTION))
        self._facts |= {"drift": watch.drift, "live_drift": watch.live_drift, "sources_last_new": watch.last_new}
        self._problems += watch.problems(is_scheduled=self._is_scheduled)

    def problems(self) -> tuple[Problem, ...]:
        found = [
            Problem(kind="damaged", message=str(damaged(name)), ends_with_command=True)
            for name in list(dict.fromkeys(self._damaged))[:_MOST_DAMAGED]
        ]
        if self._store.is_full:
            message = "The disk is full, so no run can work, or record that it failed. Run: tokenloom gc --delete"
            found.append(Problem(kind="full", message=message, ends_with_command=True))
        return (*found, *self._problems)

    def _verdicts(self) -> dict[int, Verdict]:
        """On the latest version and then, if that is another, on the one that waits in staging."""
        pointers, found = self._standing.aliases, {}
        waiting = pointers.get(STAGING, 0) > pointers.get(PRODUCTION, 0)
        for number in dict.fromkeys([pointers.get(LATEST), pointers.get(STAGING) if waiting else None]):
            with self._noting_damage():
                if number:
                    version = self._catalog.named(versions.read(self._store, self._domain, number), self._standing)
                    found[number] = verdict.judge(self._store, version)
        return found

    def status(self) -> DomainStatus:
        verdicts = self._verdicts()
        # A broken feed holds the latest version back. One from before it may still be worth promoting.
        recommended = [number for number, judged in verdicts.items() if judged.is_recommended]
        candidate = next(iter(recommended or verdicts), None)
        return DomainStatus(
            name=self._domain,
            versions=len(self._standing.numbers),
            aliases=self._standing.aliases,
            candidate=candidate,
            recommendation=verdicts[candidate].recommendation if candidate else None,
            problems=self.problems(),
            notes=tuple(_notes(verdicts, candidate)),
            **self._facts,
        )


def problems_of(store: Store, domain: str) -> tuple[Problem, ...]:
    return _Inspection(store, domain).problems()


def of_domain(store: Store, domain: str) -> DomainStatus:
    return _Inspection(store, domain).status()


def status(store: Store, domain: str | None = None) -> Status:
    catalog = Catalog(store)
    if domain:
        catalog.require(domain)
    found = tuple(of_domain(pack.opened(store, name), name) for name in ([domain] if domain else catalog.domains()))
    return Status(ok=not any(each.problems for each in found), domains=found)
