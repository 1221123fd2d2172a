"""`status`: what in a store needs a person."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from croniter import croniter

from tokenloom.config.spec import Schedule
from tokenloom.errors import DamageError
from tokenloom.maintenance import deployed
from tokenloom.registry import aliases, pack, runs, versions
from tokenloom.registry.aliases import PRODUCTION, STAGING
from tokenloom.registry.lookup import Catalog, DomainState
from tokenloom.reporting.maintenance import DomainStatus, Problem, Status
from tokenloom.reporting.wording import change, duration
from tokenloom.storage.manifest import Run, RunKind
from tokenloom.storage.records import damaged, now
from tokenloom.storage.store import Store

_RECENT = 20
# A run is stuck after this many times the longest recent one. A first run has nothing to go by.
_STUCK_FACTOR, _STUCK_LEAST, _STUCK_FIRST = 4, timedelta(hours=1), timedelta(hours=24)
_GRACE = timedelta(minutes=15)  # or one period, if that is shorter


_CALLED = {"retrain": "run", "sweep": "sweep", "tokenize": "tokenize"}


def _next(schedule: Schedule, since: datetime, after: datetime) -> datetime:
    zone = ZoneInfo(schedule.timezone)
    if not (interval := schedule.interval):
        return croniter(str(schedule.cron), after.astimezone(zone)).get_next(datetime).astimezone(UTC)
    # As in Prefect, an interval of days keeps its time of day when the clocks change.
    start, after = (it.astimezone(zone if interval.days else UTC) for it in (since, after))
    return (start + ((after - start) // interval + 1) * interval).astimezone(UTC)


def _last_proof(found: deployed.Deployed, retrains: Iterator[Run]) -> Iterator[datetime]:
    """When the schedule was last known to work. A run by hand shows nothing, unless a new deployment goes with it."""
    yield from filter(None, [found.scheduled_since])
    for run in retrains:
        due = run.prefect and run.prefect.scheduled
        if due or run.may_be_scheduled:
            yield max(run.started, due or run.started)
            return
        if found.deployed:
            yield min(run.started, found.deployed)
        if found.scheduled_since and run.started < found.scheduled_since:
            return


def _of_schedule(store: Store, domain: str, is_busy: bool) -> tuple[datetime | None, list[Problem]]:
    """When the next run is due, and what keeps it from starting."""
    if not (found := deployed.read(store, domain)) or not (schedule := found.spec.schedule):
        return None, []
    if not (last := max(_last_proof(found, runs.newest(store, domain, "retrain")), default=None)):
        return None, []
    due = _next(schedule, found.scheduled_since or last, last)
    if found.paused:
        message = (
            f"The schedule is paused, since `serve` stopped at {found.paused:%Y-%m-%d %H:%M} UTC. Serve or deploy it."
        )
        return due, [Problem(kind="overdue", message=message)]
    if not is_busy and now() > min(due + _GRACE, _next(schedule, found.scheduled_since or last, due)):
        message = (
            f"The schedule is overdue: a run was due at {due:%Y-%m-%d %H:%M} UTC. Are Prefect and a worker up, and is "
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


def _held_back(run: Run | None, standing: DomainState) -> Iterator[Problem]:
    if run and run.evaluation and run.version not in (standing.aliases.get(PRODUCTION), *standing.withdrawn):
        for gate in run.evaluation.gates.missed:
            if gate.guard:
                yield Problem(
                    kind="held_back", message=f"The guard {gate.name} holds v{run.version} back: {gate.reason}."
                )


def _about_staging(store: Store, domain: str, standing: DomainState) -> Iterator[str]:
    """From what was measured at registration, since `status` must be quick."""
    production, staging = standing.aliases.get(PRODUCTION, 0), standing.aliases.get(STAGING, 0)
    if staging <= production:
        return
    if rollback := aliases.rollback_of(store, domain, staging):
        yield f"v{staging} was rolled back {rollback.account}"
        return
    rivals = versions.read(store, domain, staging).evaluation.comparisons
    gain = next((it.gain for it in rivals if it.name == f"{domain}@v{production}"), None)
    better = f", with {change(gain.value)} than v{production}" if gain and gain.value > 0 else ""
    yield f"v{staging} waits in staging{better}."


def _of_domain(store: Store, domain: str) -> DomainStatus:
    standing = Catalog(store).standing(domain)
    by_kind = {kind: list(islice(runs.newest(store, domain, kind), _RECENT)) for kind in runs.KINDS}
    recent = by_kind["retrain"]
    success = next((run for run in runs.newest(store, domain, "retrain") if run.has_succeeded), None)
    ended = next((run for run in recent if run.has_outcome), None)
    due, of_schedule = _of_schedule(store, domain, any(run.status == "running" for run in recent))
    problems = [problem for kind, found in by_kind.items() for problem in _of_runs(found, kind)]
    problems += [*_held_back(success, standing), *of_schedule]
    for name in runs.unreadable_ends(store, domain)[:1]:
        message = f"The last run may have failed. {damaged(name)}"
        problems.append(Problem(kind="damaged", message=message, ends_with_command=True))
    return DomainStatus(
        name=domain,
        notes=tuple(_about_staging(store, domain, standing)),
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
