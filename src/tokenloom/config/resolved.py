"""A domain as any worker can run it, and as the store keeps it."""

from datetime import datetime
from typing import Any

from pydantic import field_serializer

from tokenloom import __version__
from tokenloom.config.spec import Domain
from tokenloom.records import upgrades
from tokenloom.records.base import Record


class ResolvedDomain(Record):
    """A domain that any worker can run.

    Its paths are absolute and hold no credential, and the small files that it names have been read.
    """

    upgrade = upgrades.domain

    spec: Domain
    terms: tuple[str, ...] = ()
    release: str = __version__  # that stored it
    deployed: datetime | None = None
    scheduled_since: datetime | None = None  # when this schedule was first deployed
    monitored_since: datetime | None = None  # the same for the monitor's
    paused: datetime | None = None  # when `serve` stopped

    @field_serializer("spec")
    def _only_what_was_written(self, spec: Domain) -> dict[str, Any]:
        """Stores no defaults, so that a schedule and its file still agree when a default changes."""
        return spec.model_dump(mode="json", exclude_unset=True)
