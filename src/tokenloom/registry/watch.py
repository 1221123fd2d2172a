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
    """New training text and live text are judged apart: neither says anything about the other."""

    limits: Limits
    drift: Drift | None = None  # on the documents that the last retrain found new
    live_drift: Drift | None = None
    last_new: datetime | None = None  # when the sources last had something new
    looked: datetime | None = None  # when a run last saw them

    @classmethod
    def of(cls, store: Store, domain: str, production: int | None) -> Self:
        """A figure holds only while the tokenizer that it is about is in production."""
        retrain, monitor = (runs.last_success(store, domain, kind) for kind in ("retrain", "monitor"))
        newest = max(filter(None, [retrain, monitor]), key=lambda run: run.started, default=None)
        if newest is None:
            return cls(Limits())

        def still_true(run: Run | None) -> Drift | None:
            found = run.drift if run else None
            return found if found and fingerprints.are_twins(store, domain, found.version, production) else None

        return cls(
            limits=newest.limits,
            drift=still_true(retrain),
            live_drift=still_true(monitor) if newest.limits.has_live_text else None,
            last_new=newest.sources.last_new if newest.sources else None,
            looked=newest.started,
        )

    def problems(self, *, is_scheduled: bool) -> Iterator[Problem]:
        """Sources may have had news since a run looked. If another look is scheduled, their age waits for that."""
        for text, found in {"new": self.drift, "live": self.live_drift}.items():
            if found and found.exceeds(self.limits.max_drift):
                limit = wording.share(self.limits.max_drift)
                yield Problem(
                    kind="drift", message=f"Production has drifted: {wording.drift(found, text)}. The limit is {limit}."
                )
        if self.limits.max_age and self.last_new and self.looked:
            age = (self.looked if is_scheduled else now()) - self.last_new
            if age > self.limits.max_age:
                message = (
                    f"The sources have had nothing new since {self.last_new:%Y-%m-%d %H:%M} UTC, which is longer than "
                    f"max_age, {wording.duration(self.limits.max_age)}. Last looked: {self.looked:%Y-%m-%d %H:%M}."
                )
                yield Problem(kind="stale", message=message)
