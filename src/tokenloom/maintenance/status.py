"""`status`: what in a store needs a person."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from zoneinfo import ZoneInfo

from croniter import croniter

from tokenloom.config.spec import Schedule
from tokenloom.errors import DamageError
from tokenloom.maintenance import deployed
from tokenloom.registry import pack, runs
from tokenloom.registry.aliases import PRODUCTION
from tokenloom.registry.lookup import Catalog, DomainState
from tokenloom.reporting.maintenance import DomainStatus, Problem, Status
from tokenloom.reporting.wording import duration
from tokenloom.storage.manifest import Run
from tokenloom.storage.records import now
from tokenloom.storage.store import Store

_RECENT = 20
# A run is stuck after this many times the longest recent one. A first run has nothing to go by.
_STUCK_FACTOR, _STUCK_LEAST, _STUCK_FIRST = 4, timedelta(hours=1), timedelta(hours=24)
_GRACE = timedelta(minutes=15)  # or one period, if that is shorter


def _next(schedule: Schedule, after: datetime) -> datetime:
    if schedule.interval:
        return after + schedule.interval
    return (
        croniter(str(schedule.cron), after.astimezone(ZoneInfo(schedule.timezone))).get_next(datetime).astimezone(UTC)
    )


def _of_runs(recent: list[Run], ended: Run | None) -> Iterator[Problem]:
    if ended and ended.error and ended.status == "crashed":
        silence = f"has been silent for {duration(now() - ended.updated)}"
        yield Problem(kind="failed", message=f"The last run crashed or is stuck: it {silence}. {ended.error.message}")
    elif ended and ended.error:
        yield Problem(
            kind="failed",
            message=f"The last run failed: {ended.error.message}",
            ends_with_command=ended.error.ends_with_command,
        )
    longest = max((run.updated - run.started for run in recent if run.has_succeeded), default=None)
    limit = _STUCK_FIRST if longest is None else max(_STUCK_FACTOR * longest, _STUCK_LEAST)
    for run in recent:
        if run.status == "running" and (age := now() - run.started) > limit:
            where = f"as process {run.process} on {run.host.partition('/')[0]}"
            yield Problem(kind="stuck", message=f"A run seems stuck: it has been going for {duration(age)}, {where}.")


def _held_back(run: Run | None, standing: DomainState) -> Iterator[Problem]:
    if run and run.evaluation and run.version not in (standing.aliases.get(PRODUCTION), *standing.withdrawn):
        for gate in run.evaluation.gates.missed:
            if gate.guard:
                yield Problem(
                    kind="held_back", message=f"The guard {gate.name} holds v{run.version} back: {gate.reason}."
                )


def _of_domain(store: Store, domain: str) -> DomainStatus:
    standing, newest = Catalog(store).standing(domain), runs.newest(store, domain)
    recent = list(islice(newest, _RECENT))
    success = next((run for run in chain(recent, newest) if run.has_succeeded and run.version), None)
    ended = next((run for run in recent if run.status != "running"), None)
    problems, due = [*_of_runs(recent, ended), *_held_back(success, standing)], None
    found = deployed.read(store, domain)
    moments = [run.started for run in recent[:1]] + ([found.deployed] if found and found.deployed else [])
    if found and (schedule := found.spec.schedule) and moments:
        due = _next(schedule, max(moments))
        is_busy = any(run.status == "running" for run in recent)
        if not is_busy and now() > min(due + _GRACE, _next(schedule, due)):
            message = (
                f"The schedule is overdue: a run was due at {due:%Y-%m-%d %H:%M} UTC. Are Prefect and a worker up?"
            )
            problems.append(Problem(kind="overdue", message=message))
    return DomainStatus(
        name=domain,
        versions=len(standing.numbers),
        aliases=standing.aliases,
        last_run=recent[0].started if recent else None,
        last_run_seconds=(ended.updated - ended.started).total_seconds() if ended else None,
        last_success=success.updated if success else None,
        next_run=due,
        problems=tuple(problems),
    )


def of_domain(store: Store, domain: str) -> DomainStatus:
    try:
        return _of_domain(store, domain)
    except DamageError as error:  # one damaged domain must not hide the others
        problem = Problem(kind="damaged", message=str(error), ends_with_command=error.ends_with_command)
        return DomainStatus(name=domain, problems=(problem,))


def status(store: Store, domain: str | None = None) -> Status:
    catalog = Catalog(store := store.caching("look"))
    if domain:
        catalog.require(domain)
    names = [domain] if domain else catalog.domains()
    for name in names:
        store.preload(pack.read(store, name))
    found = tuple(of_domain(store, name) for name in names)
    return Status(ok=not any(each.problems for each in found), domains=found)
