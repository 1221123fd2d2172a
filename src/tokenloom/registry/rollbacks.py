"""Which versions were rolled back. That holds for their twins too, until a person takes one of them again."""

from tokenloom.registry import aliases, fingerprints
from tokenloom.registry.aliases import PRODUCTION, STAGING
from tokenloom.storage.manifest import Move
from tokenloom.storage.store import Store


class Rollbacks:
    def __init__(self, store: Store, domain: str) -> None:
        self._store, self._domain = store, domain
        self._in_force: dict[str, Move] = {}  # by the fingerprint of the version that was left
        moves = store.read_sound(aliases.paths(store, domain), Move).records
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
        return self._in_force.get(self._identity(number)) if self._in_force else None
