"""A domain's alias log, and the rollbacks that it records. Creating the log's next number is the compare-and-swap."""

import getpass
import os
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tokenloom.errors import RefusedError
from tokenloom.records.base import check_name, now
from tokenloom.records.manifest import Move
from tokenloom.registry import fingerprints, versions
from tokenloom.registry.withdrawals import Withdrawals
from tokenloom.storage.store import Store

PRODUCTION = "production"
STAGING = "staging"
LATEST = "latest"


@dataclass(frozen=True)
class AliasState:
    """Where a domain's aliases point after some move."""

    number: int  # of the last move, or 0
    aliases: dict[str, int]
    settled: dict[str, int]  # a run may move an alias only to a version above this
    withdrawn: Withdrawals


def check_alias(alias: str) -> str:
    """Returns the name if an alias of that name may be moved, and raises if not."""
    if re.fullmatch(r"latest|v\d+", check_name(alias, "alias"), re.IGNORECASE):
        raise RefusedError(f"{alias!r} is reserved: `latest` and `v<number>` cannot be moved.")
    if alias != alias.lower() and alias.lower() in (PRODUCTION, STAGING):
        raise RefusedError(f"Aliases are case-sensitive. Did you mean '{alias.lower()}'?")
    return alias


def path_of(domain: str, number: int) -> str:
    return f"{versions.folder_of(domain, 'aliases')}/{number}.json"


def paths(store: Store, domain: str) -> list[str]:
    """The paths of all entries in the log, the oldest first."""
    return [path_of(domain, number) for number in versions.numbers(store, domain, "aliases")]


def state(store: Store, domain: str) -> AliasState:
    """Reads where the aliases point now. One that names a withdrawn version is left out."""
    log = paths(store, domain)
    if not log:
        return AliasState(0, {}, {}, Withdrawals(store, domain, None))
    last = store.need(log[-1], Move)
    withdrawn = Withdrawals(store, domain, last.aliases.get(PRODUCTION))
    pointers = {alias: version for alias, version in last.aliases.items() if version not in withdrawn}
    return AliasState(last.number, pointers, last.settled, withdrawn)


def user() -> str:
    """The name under which a move or a withdrawal is recorded."""
    try:
        return os.environ.get("TOKENLOOM_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container may run as a number with no name
        return f"uid {os.getuid()}"


def move(
    store: Store,
    domain: str,
    alias: str,
    version: int,
    *,
    kind: Literal["run", "promote", "rollback"],
    reason: str,
    allowed: Callable[[AliasState], bool],
) -> Move | None:
    """Moves an alias if `allowed` holds of the very state that the move replaces.

    Returns None if it does not hold, or if the version is withdrawn.
    """
    while True:
        current = state(store, domain)
        if not allowed(current) or version in current.withdrawn:
            return None
        # What a person decides stands for all versions so far; a run only speaks for its own.
        settled = version if kind == "run" else versions.numbers(store, domain)[-1]
        entry = Move(
            number=current.number + 1,
            at=now(),
            by=user(),
            kind=kind,
            alias=alias,
            version=version,
            previous=current.aliases.get(alias),
            reason=reason,
            aliases={**current.aliases, alias: version},
            settled={**current.settled, alias: settled},
            nonce=secrets.token_hex(8),
        )
        if store.create(path_of(domain, entry.number), entry.sealed()):
            return entry


class Rollbacks:
    """Which versions were rolled back. That holds for their twins too, until a person takes one of them again."""

    def __init__(self, store: Store, domain: str) -> None:
        self._store = store
        self._domain = domain
        self._in_force: dict[str, Move] = {}  # by the fingerprint of the version that was left
        moves = store.read_sound(paths(store, domain), Move).records
        for move in moves:
            if move.kind != "run" and move.alias in (PRODUCTION, STAGING):
                self._replay(move)
        if moves and self._in_force and PRODUCTION in moves[-1].aliases:
            self._in_force.pop(self._identity(moves[-1].aliases[PRODUCTION]), None)

    def _identity(self, number: int) -> str:
        return fingerprints.of_version(self._store, self._domain, number) or f"damaged v{number}"

    def _replay(self, move: Move) -> None:
        if move.kind == "rollback" and move.previous:
            left = self._identity(move.previous)
            if move.alias == PRODUCTION or left not in self._in_force:
                self._in_force[left] = move
        # To stage a version again does not undo its rollback from production.
        undone = self.of(move.version)
        if undone and move.alias in (PRODUCTION, undone.alias):
            del self._in_force[self._identity(move.version)]

    def of(self, number: int) -> Move | None:
        """The rollback that is in force for a version, if there is one."""
        return self._in_force.get(self._identity(number)) if self._in_force else None
