"""Whether production has drifted, and whether the sources are stale, by what the last runs saw."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from tokenloom.records.base import now
from tokenloom.records.manifest import Run
from tokenloom.records.metrics import Drift, Limits
from tokenloom.registry import fingerprints, runs
from tokenloom.reporting import wording
from tokenloom.reporting.maintenance import Problem
from tokenloom.storage.store import Store


@dataclass(frozen=True)
class Watch:
    """A domain's drift and the age of its sources, with their limits.

    New training text and live text are judged apart: neither says anything about the other.
    """

    limits: Limits
    drift: Drift | None = None  # on the documents that the last retrain found new
    live_drift: Drift | None = None
    last_new: datetime | None = None  # when the sources last had something new
    looked: datetime | None = None  # when a run last saw them

    @classmethod
    def of(cls, store: Store, domain: str, production: int | None) -> Self:
        """Gathers what the last retrain and the last monitor saw.

        A figure holds only while the tokenizer that it is about is in production.
        """
        retrain = runs.last_success(store, domain, "retrain")
        monitor = runs.last_success(store, domain, "monitor")
        newest = max(filter(None, [retrain, monitor]), key=lambda run: run.started, default=None)
        if newest is None:
            return cls(Limits())

        def still_true(run: Run | None) -> Drift | None:
            if run and run.drift and fingerprints.are_twins(store, domain, run.drift.version, production):
                return run.drift
            return None

        return cls(
            limits=newest.limits,
            drift=still_true(retrain),
            live_drift=still_true(monitor) if newest.limits.has_live_text else None,
            last_new=newest.sources.last_new if newest.sources else None,
            looked=newest.started,
        )

    def problems(self, *, is_scheduled: bool) -> Iterator[Problem]:
        """Yields a problem for each limit that is exceeded.

        Sources may have had news since a run looked. If another look is scheduled, their age waits for that.
        """
        for text, drift in {"new": self.drift, "live": self.live_drift}.items():
            if drift and drift.exceeds(self.limits.max_drift):
                limit = wording.share(self.limits.max_drift)
                yield Problem(
                    kind="drift", message=f"Production has drifted: {wording.drift(drift, text)}. The limit is {limit}."
                )
        if self.limits.max_age and self.last_new and self.looked:
            age = (self.looked if is_scheduled else now()) - self.last_new
            if age > self.limits.max_age:
                message = (
                    f"The sources have had nothing new since {self.last_new:%Y-%m-%d %H:%M} UTC, which is longer than "
                    f"max_age, {wording.duration(self.limits.max_age)}. Last looked: {self.looked:%Y-%m-%d %H:%M}."
                )
                yield Problem(kind="stale", message=message)
