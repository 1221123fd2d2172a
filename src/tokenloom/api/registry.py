"""The public `Registry`: looks versions up, and moves their aliases."""

import os
from collections.abc import Iterable
from heapq import merge
from operator import attrgetter
from typing import TYPE_CHECKING

from tokenloom.errors import require_full_install
from tokenloom.records.base import check_name
from tokenloom.records.manifest import Move, Run, Withdrawal
from tokenloom.registry import aliases, runs, withdrawals
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.versions import History, Runs, Version, Versions
from tokenloom.storage.store import Store, StoreArgument, absolute, tokenizer_path

if TYPE_CHECKING:
    from tokenloom.reporting.changes import Promotion, Withdrawn

Path = str | os.PathLike[str]


def _announced(event: str, move: "Promotion") -> "Promotion":
    """Tells a configured Prefect server that production moved. The move stands, whether or not it hears."""
    if move.alias == aliases.PRODUCTION and move.previous != move.version:
        from tokenloom.flows.server import tell

        domain = move.ref.partition("@")[0]
        tell(lambda publishing: publishing.announce(event, domain, move.version, compatibility=move.compatibility))
    return move


class Registry:
    """The versions in a store: the one given, else TOKENLOOM_STORE, else ~/.tokenloom."""

    def __init__(self, store: StoreArgument = None) -> None:
        self._store = Store.at(store)
        self._catalog = Catalog(self._store)

    def domains(self) -> list[str]:
        """Their names, sorted."""
        return self._catalog.domains()

    def versions(self, domain: str) -> Versions:
        """The oldest first. A domain that does not exist has none."""
        if check_name(domain) not in self.domains():
            return Versions()
        return self._catalog.versions(domain)

    def resolve(self, reference: Path) -> Version:
        """The version that `medical`, `medical@staging` or `medical@v3` means now, or that `./folder` has.

        If no version has a folder's tokenizer, the error names the nearest, and how it differs.
        """
        folder = tokenizer_path(reference) if isinstance(reference, str) else absolute(os.fspath(reference))
        if folder is None:
            return self._catalog.resolve(os.fspath(reference))
        from tokenloom.registry import lineage

        return lineage.version_in(self._store, folder)

    def runs(self, domain: str, *, limit: int | None = None) -> Runs:
        """The newest first, failed and unchanged ones too."""
        self._catalog.require(domain)
        stored = self._store.read_sound(runs.names(self._store, domain)[:limit], Run)
        return Runs(map(runs.as_of_now, stored.records), damaged=stored.damaged)

    def history(self, domain: str) -> History:
        """Who moved which alias or withdrew which version, when and why, the oldest first."""
        self._catalog.require(domain)
        moves = self._store.read_sound(aliases.paths(self._store, domain), Move)
        withdrawn = self._store.read_sound(withdrawals.paths(self._store, domain), Withdrawal)
        by_time = attrgetter("at")
        # The log keeps its order, whatever the clocks of those who wrote it said.
        entries: Iterable[Move | Withdrawal] = merge(moves.records, sorted(withdrawn.records, key=by_time), key=by_time)
        return History(entries, damaged=[*moves.damaged, *withdrawn.damaged])

    def promote(
        self, reference: str, *, alias: str = "production", breaking: bool = False, reason: str = ""
    ) -> "Promotion":
        """Point an alias at a version. A move of production that changes old ids needs `breaking`."""
        require_full_install("Registry.promote")
        from tokenloom.registry import promotion

        move = promotion.promote(self._store, reference, alias, breaking=breaking, reason=reason)
        return _announced("promoted", move)

    def rollback(self, domain: str, *, alias: str = "production", reason: str = "") -> "Promotion":
        """Undo the last move of an alias. A second rollback goes further back."""
        require_full_install("Registry.rollback")
        from tokenloom.registry import promotion

        move = promotion.rollback(self._store, domain, alias, reason=reason)
        return _announced("rolled-back", move)

    def withdraw(self, reference: str, *, reason: str) -> "Withdrawn":
        """Make loading a version and its twins fail with this reason. Production and its twins cannot be withdrawn."""
        require_full_install("Registry.withdraw")
        from tokenloom.registry import promotion

        return promotion.withdraw(self._store, reference, reason)

    def __repr__(self) -> str:
        return f"Registry({self._store.url!r})"
