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

_RECENT = 20  # runs of each kind that are looked at
_MOST_DAMAGED = 3  # files that are reported
_NEXT: dict[RunKind, str] = {"retrain": "next_run", "monitor": "next_monitor"}
# A run is stuck after this many times the longest recent one. A first run has nothing to go by.
_STUCK_FACTOR = 4
_STUCK_LEAST = timedelta(hours=1)
_STUCK_FIRST = timedelta(hours=24)
_GRACE = timedelta(minutes=15)  # or one period, if that is shorter
_CALLED = {"retrain": "run", "sweep": "sweep", "tokenize": "tokenize", "monitor": "monitor"}


def _next(schedule: Schedule, since: datetime, after: datetime) -> datetime:
    """The first time after `after` at which a schedule is due. An interval counts from `since`."""
    zone = ZoneInfo(schedule.timezone)
    interval = schedule.interval
    if not interval:
        return croniter(str(schedule.cron), after.astimezone(zone)).get_next(datetime).astimezone(UTC)
    # As in Prefect, an interval of days keeps its time of day when the clocks change.
    clock = zone if interval.days else UTC
    start = since.astimezone(clock)
    periods = (after.astimezone(clock) - start) // interval + 1
    return (start + periods * interval).astimezone(UTC)


def _last_proof(since: datetime | None, deployed_at: datetime | None, recorded: Iterator[Run]) -> Iterator[datetime]:
    """Yields times at which a schedule was known to work, including the latest.

    A run by hand shows nothing, unless a new deployment goes with it.
    """
    if since:
        yield since
    for run in recorded:
        due = run.prefect.scheduled if run.prefect else None
        if due or run.may_be_scheduled:
            yield max(run.started, due or run.started)
            return
        if deployed_at:
            yield min(run.started, deployed_at)
        if since and run.started < since:
            return


def _of_schedule(
    store: Store, domain: str, kind: RunKind, deployment: deployed.Deployed, is_busy: bool
) -> tuple[datetime | None, list[Problem]]:
    """When the next retrain or monitor is due, and what keeps it from starting."""
    if kind == "monitor":
        schedule = deployment.spec.monitor.schedule
        since = deployment.monitored_since
        called = "The monitor's schedule"
    else:
        schedule = deployment.spec.schedule
        since = deployment.scheduled_since
        called = "The schedule"
    if schedule is None:
        return None, []
    last = max(_last_proof(since, deployment.deployed, runs.newest(store, domain, kind)), default=None)
    if last is None:
        return None, []
    due = _next(schedule, since or last, last)
    if deployment.paused:
        stopped = f"{deployment.paused:%Y-%m-%d %H:%M} UTC"
        message = f"{called} is paused, since `serve` stopped at {stopped}. Serve or deploy it."
        return due, [Problem(kind="overdue", message=message)]
    if not is_busy and now() > min(due + _GRACE, _next(schedule, since or last, due)):
        message = (
            f"{called} is overdue: a run was due at {due:%Y-%m-%d %H:%M} UTC. Are Prefect and a worker up, and is "
            "the deployment active? Its next scheduled run clears this, as does a new deployment together with a run."
        )
        return due, [Problem(kind="overdue", message=message)]
    return due, []


def _of_runs(recent: list[Run], kind: RunKind) -> Iterator[Problem]:
    """Yields the problems that recent runs show: the last one failed, or one is stuck.

    It takes runs of one kind, since a sweep that works says nothing of a retrain that does not.
    """
    ended = next((run for run in recent if run.has_outcome), None)
    called = _CALLED[kind]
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
        if run.status != "running":
            continue
        age = now() - run.started
        if age > limit:
            where = f"as process {run.process} on {run.host.partition('/')[0]}"
            yield Problem(
                kind="stuck", message=f"A {called} seems stuck: it has been going for {duration(age)}, {where}."
            )


def _held_back(run: Run | None, standing: Standing) -> Iterator[Problem]:
    """Yields a problem for each guard that holds this run's version back."""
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
        self._store = store
        self._domain = domain
        self._catalog = Catalog(store)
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
        retrains = by_kind["retrain"]
        success = runs.last_success(store, domain, "retrain")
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
        self._schedules(by_kind)

    def _schedules(self, recent: dict[RunKind, list[Run]]) -> None:
        deployment = deployed.read(self._store, self._domain)
        if deployment is None:
            return
        for kind, fact in _NEXT.items():
            is_busy = any(run.status == "running" for run in recent[kind])
            due, problems = _of_schedule(self._store, self._domain, kind, deployment, is_busy)
            self._facts[fact] = due
            self._problems += problems
            if due is not None:
                self._is_scheduled = True

    def _records(self) -> None:
        """Looks for damaged manifests, moves and withdrawals. Only their seals are checked, which is quick."""
        store, domain = self._store, self._domain
        numbers = {*self._standing.numbers[-pack.NEWEST :], *self._standing.aliases.values()}
        names = [versions.path_of(domain, number) for number in sorted(numbers)]
        names += [*aliases.paths(store, domain)[-pack.NEWEST :], *withdrawals.paths(store, domain)]
        for name, data in zip(names, store.each(store.get, names), strict=True):
            with self._noting_damage():
                check_seal(data or b"", name)

    def _production(self) -> None:
        number = self._standing.aliases.get(PRODUCTION)
        if number:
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
        of_store = [
            Problem(kind="damaged", message=str(damaged(name)), ends_with_command=True)
            for name in list(dict.fromkeys(self._damaged))[:_MOST_DAMAGED]
        ]
        if self._store.is_full:
            message = "The disk is full, so no run can work, or record that it failed. Run: tokenloom gc --delete"
            of_store.append(Problem(kind="full", message=message, ends_with_command=True))
        return (*of_store, *self._problems)

    def _verdicts(self) -> dict[int, Verdict]:
        """Judges the latest version and then, if that is another, the one that waits in staging."""
        pointers = self._standing.aliases
        verdicts = {}
        waiting = pointers.get(STAGING, 0) > pointers.get(PRODUCTION, 0)
        for number in dict.fromkeys([pointers.get(LATEST), pointers.get(STAGING) if waiting else None]):
            with self._noting_damage():
                if number:
                    version = self._catalog.named(versions.read(self._store, self._domain, number), self._standing)
                    verdicts[number] = verdict.judge(self._store, version)
        return verdicts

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
    """What in a domain needs a person. Unlike `of_domain`, it judges no version."""
    return _Inspection(store, domain).problems()


def of_domain(store: Store, domain: str) -> DomainStatus:
    """A domain's state: its problems, its runs, and whether a version is worth promoting."""
    return _Inspection(store, domain).status()


def status(store: Store, domain: str | None = None) -> Status:
    """The state of one domain, or of every domain in the store."""
    catalog = Catalog(store)
    if domain:
        catalog.require(domain)
    names = [domain] if domain else catalog.domains()
    statuses = tuple(of_domain(pack.opened(store, name), name) for name in names)
    return Status(ok=not any(domain_status.problems for domain_status in statuses), domains=statuses)
