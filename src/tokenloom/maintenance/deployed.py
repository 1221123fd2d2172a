"""What upkeep and monitoring need of a deployed domain file."""

from datetime import datetime

from pydantic import Field

from tokenloom.config.spec import Retention, Schedule
from tokenloom.records import upgrades
from tokenloom.records.base import Record
from tokenloom.registry.versions import folder_of
from tokenloom.storage.store import Store


class _Monitor(Record):
    schedule: Schedule | None = None


class _Settings(Record):
    schedule: Schedule | None = None
    monitor: _Monitor = _Monitor()
    retention: Retention = Field(default_factory=Retention)


class Deployed(Record):
    """The schedules and the retention of a deployed domain, and since when it is deployed, scheduled or paused."""

    upgrade = upgrades.domain

    spec: _Settings
    deployed: datetime | None = None
    scheduled_since: datetime | None = None
    monitored_since: datetime | None = None
    paused: datetime | None = None


def path_of(domain: str) -> str:
    return f"{folder_of(domain, 'specs')}/deployed.json"


def read(store: Store, domain: str) -> Deployed | None:
    return store.read(path_of(domain), Deployed)
