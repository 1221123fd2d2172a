"""Events that teams can hang notifications on."""

from typing import Any

from prefect.events import emit_event


def announce(event: str, domain: str, version: int, **payload: Any) -> None:
    emit_event(
        f"tokenloom.version.{event}",
        {"prefect.resource.id": f"tokenloom.domain.{domain}", "prefect.resource.name": domain},
        payload={"domain": domain, "version": version, "ref": f"{domain}@v{version}", **payload},
    )
