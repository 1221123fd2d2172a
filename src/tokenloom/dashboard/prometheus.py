"""The store's state for Prometheus."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from tokenloom.maintenance import status
from tokenloom.reporting.maintenance import DomainStatus, ProblemKind
from tokenloom.storage.store import Store

# For each gauge: its help text, and then the names of its labels besides `domain`.
_GAUGES = {
    "attention": ("1 if `tokenloom status` reports this kind of problem.", "kind"),
    "versions": ("Registered versions.",),
    "alias_version": ("The version that an alias names.", "alias"),
    "last_run_timestamp_seconds": ("When the last run started.",),
    "last_run_duration_seconds": ("How long the last finished run took.",),
    "last_success_timestamp_seconds": ("When a run last registered a version, or found it unchanged.",),
    "next_run_timestamp_seconds": ("When the schedule's next run is due.",),
    "sources_last_new_timestamp_seconds": ("When the sources last had something new, if the domain has a max_age.",),
    "drift": ("Production's tokens per byte on new or live text, over those at its registration, less 1.", "text"),
    "promotion_recommended": ("1 if a version is worth promoting.",),
    "production_vocab_size": ("Tokens in the production version.",),
    "production_corpus_bytes": ("The text that the production version was made from.",),
    "production_bytes_per_token": ("Of the production version, when it was registered.",),
}


def _samples(domain: DomainStatus) -> Iterator[tuple[str, tuple[str, ...], float | None]]:
    """Yields a domain's values, each after its gauge's name and its labels. A value that is unknown is None."""
    problem_kinds = {problem.kind for problem in domain.problems}
    for kind in get_args(ProblemKind):
        yield "attention", (kind,), kind in problem_kinds
    yield "versions", (), domain.versions
    for alias, version in domain.aliases.items():
        yield "alias_version", (alias,), version
    yield "last_run_duration_seconds", (), domain.last_run_seconds
    for name in ("last_run", "last_success", "next_run", "sources_last_new"):
        moment = getattr(domain, name)
        yield f"{name}_timestamp_seconds", (), moment.timestamp() if moment else None
    if domain.production:
        for name, value in domain.production:
            yield f"production_{name}", (), value
    for text, drift in {"new": domain.drift, "live": domain.live_drift}.items():
        yield "drift", (text,), drift.value if drift else None
    if domain.recommendation:
        yield "promotion_recommended", (), domain.recommendation.action == "promote"


def exposition(store: Store) -> bytes:
    """Every domain's gauges, in Prometheus's text format."""
    registry = CollectorRegistry()
    gauges = {
        name: Gauge(f"tokenloom_{name}", text, ["domain", *labels], registry=registry)
        for name, (text, *labels) in _GAUGES.items()
    }
    for domain in status.status(store).domains:
        for name, labels, value in _samples(domain):
            if value is not None:
                gauges[name].labels(domain.name, *labels).set(value)
    return generate_latest(registry)
