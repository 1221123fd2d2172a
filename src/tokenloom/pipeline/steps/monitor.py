"""The steps of `monitor`: measure production on live text, look at the sources' age, and record the figures."""

from datetime import datetime
from functools import cache, partial

from tokenloom import progress
from tokenloom.config.spec import Domain
from tokenloom.corpus import changes, live_sample, own_function
from tokenloom.corpus.listing import listed_together
from tokenloom.errors import InputError
from tokenloom.evaluation import drift
from tokenloom.notices import Notice, as_fields
from tokenloom.pipeline.run import log
from tokenloom.records.manifest import Manifest, Run
from tokenloom.records.metrics import Freshness
from tokenloom.registry import aliases, artifacts, fingerprints, runs, versions
from tokenloom.registry.lookup import Catalog
from tokenloom.registry.runs import RunJournal
from tokenloom.registry.watch import Watch
from tokenloom.reporting import wording
from tokenloom.reporting.monitored import Monitored
from tokenloom.storage.store import Store


def check(store: Store, spec: Domain) -> None:
    """Refuses a domain that has nothing to monitor, or that the store does not know."""
    if not spec.monitor.has_work:
        raise InputError(f"{spec.domain} has nothing to monitor. Give its file monitor.sources, or monitor.max_age.")
    Catalog(store).require(spec.domain)


def start(store: Store, spec: Domain, journal: RunJournal) -> None:
    """Checks the domain, and starts the run's record."""
    check(store, spec)
    journal.note(domain=spec.domain, limits=spec.limits)
    journal.start()
    log.info("Run %s monitors %s, in the store %s.", journal.run.id, spec.domain, store.url)


def warn(journal: RunJournal, warning: Notice) -> None:
    """Logs a warning and notes it in the run's record, unless it is there already."""
    if warning not in journal.run.notices:
        log.warning(warning.text)
        journal.note(**as_fields([*journal.run.notices, warning]))


def _production(store: Store, domain: str) -> Manifest | None:
    number = aliases.state(store, domain).aliases.get(aliases.PRODUCTION)
    return versions.read(store, domain, number) if number else None


def _starts(last: Run | None, current: Freshness) -> list[str | None]:
    """Lists the times after which files count as new, the latest first. None stands for all the files."""
    if last is None or last.live_text is None:
        return [None]
    as_before = last.drift.since if last.drift else None
    if current.files == last.live_text.files:
        return [as_before, None]
    if current.last_new > last.live_text.last_new:
        return [last.live_text.last_new.isoformat(), as_before, None]
    return [None]  # files have gone, or came with their old times


def _note_episode(store: Store, journal: RunJournal, last: Run | None) -> None:
    """Notes which episode of drift the run belongs to. One lasts until the drift ends or production changes."""
    run = journal.run
    if not (run.drift and run.has_drifted):
        return
    if last and last.episode and last.drift:
        is_same_production = fingerprints.are_twins(store, run.domain, last.drift.version, run.drift.version)
        if is_same_production:
            journal.note(episode=last.episode, has_started_retrain=last.has_started_retrain)
            return
    journal.note(episode=run.id)


def measure_drift(store: Store, spec: Domain, journal: RunJournal) -> None:
    """Measures production's drift on the live files that are new since the last monitor."""
    if not spec.monitor.sources:
        return
    journal.step("measure")
    progress.begin("Measuring")
    production = _production(store, spec.domain)
    if production is None:
        warn(journal, Notice("no_production", "Nothing is in production, so there is nothing to measure."))
        return
    files = live_sample.list_files(spec.monitor.sources, store.url)
    rules = own_function.pinned(spec.clean)
    budget = round(spec.evaluate.sample_mb * 1e6)

    def texts_since(time: str | None) -> list[str]:
        recent = [live for live in files if time is None or live.modified > datetime.fromisoformat(time)]
        return live_sample.draw(recent, rules, budget)

    last = runs.last_success(store, spec.domain, "monitor")
    freshness = changes.freshness_of((live.file for live in files), None)
    load = cache(partial(artifacts.get, store, production.artifact))
    measured = drift.measure(store, production, load, _starts(last, freshness), texts_since)
    if measured is None and production.evaluation.measured_on == "nothing":
        raise InputError(f"{production.ref} was measured on no text, so there is no figure to compare live text with.")
    if measured is None:
        raise InputError("monitor.sources hold no document. To see why, give them to `tokenloom inspect`.")
    journal.note(version=production.version, drift=measured, live_text=freshness)
    _note_episode(store, journal, last)
    log.info("%s.", wording.drift(measured, "live"))


def look_at_sources(store: Store, spec: Domain, journal: RunJournal) -> None:
    """Notes when the sources last had something new. They are only listed, and not read."""
    if not (spec.monitor.max_age and spec.sources):
        return
    journal.step("list")
    files = [file for _, listed in listed_together(spec.sources, store.url) for file in listed]
    retrain = runs.last_success(store, spec.domain, "retrain")
    freshness = changes.freshness_of(files, retrain.sources if retrain else None)
    journal.note(sources=freshness)
    log.info("The sources last had something new on %s UTC.", f"{freshness.last_new:%Y-%m-%d %H:%M}")


def wants_retrain(spec: Domain, run: Run) -> bool:
    """Whether the domain asks for a retrain on drift, and this episode of drift has not started one yet."""
    return spec.monitor.retrain and run.episode is not None and not run.has_started_retrain


def record(store: Store, journal: RunJournal, retrain: str | None = None) -> Monitored:
    """Finishes the run's record, and reports any problems. `retrain` names the flow run that it started."""
    journal.finish(status="monitored")
    domain = journal.run.domain
    production = aliases.state(store, domain).aliases.get(aliases.PRODUCTION)
    problems = tuple(Watch.of(store, domain, production).problems(is_scheduled=True))
    ref = f"{domain}@v{production}" if production else None
    return Monitored(journal.run, ref, problems, retrain)
