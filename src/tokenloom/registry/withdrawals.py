"""Which versions are withdrawn. The records lie apart from the alias log, whose older readers know only moves."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from tokenloom.errors import DamageError, RefusedError
from tokenloom.records.manifest import Withdrawal
from tokenloom.registry import fingerprints, versions
from tokenloom.storage.store import Store


def path_of(domain: str, version: int) -> str:
    return f"{versions.folder_of(domain, 'withdrawn')}/{version}.json"


def numbers(store: Store, domain: str) -> list[int]:
    """The numbers of the versions that a person withdrew by name. Their twins are not listed."""
    return versions.numbers(store, domain, "withdrawn")


def read(store: Store, domain: str, version: int) -> Withdrawal:
    return store.need(path_of(domain, version), Withdrawal)


def paths(store: Store, domain: str) -> list[str]:
    return [path_of(domain, number) for number in numbers(store, domain)]


class Withdrawals:
    """A domain's withdrawn versions: those that a person named, and their twins. Ask with `number in withdrawals`.

    Production is never among them. If a promotion and a withdrawal cross, production wins, so that no model breaks.
    """

    def __init__(self, store: Store, domain: str, production: int | None) -> None:
        self._store = store
        self._domain = domain
        self._production = production

    @cached_property
    def _named(self) -> list[int]:
        return [number for number in numbers(self._store, self._domain) if number != self._production]

    def _fingerprint_of(self, named: int) -> str | None:
        with suppress(DamageError):
            recorded = read(self._store, self._domain, named).fingerprint
            if recorded:
                return recorded
        return fingerprints.of_version(self._store, self._domain, named)

    @cached_property
    def _by_fingerprint(self) -> dict[str, int]:
        lowest = {self._fingerprint_of(named): named for named in reversed(self._named)}
        return {fingerprint: named for fingerprint, named in lowest.items() if fingerprint}

    def _named_for(self, number: int) -> int | None:
        """The version whose withdrawal covers this one: itself or a twin. None if it is not withdrawn."""
        if number == self._production or not self._named:
            return None
        if number in self._named:
            return number
        return self._by_fingerprint.get(fingerprints.of_version(self._store, self._domain, number) or "")

    def __bool__(self) -> bool:
        return bool(self._named)

    def __contains__(self, number: int) -> bool:
        return self._named_for(number) is not None

    def among(self, candidates: Iterable[int]) -> list[int]:
        return [number for number in candidates if number in self]

    def of(self, number: int) -> Withdrawal | None:
        """The withdrawal of a version or of its twin, if there is one."""
        named = self._named_for(number)
        return read(self._store, self._domain, named) if named else None

    def of_fingerprint(self, fingerprint: str | None) -> Withdrawal | None:
        named = self._by_fingerprint.get(fingerprint or "")
        return read(self._store, self._domain, named) if named else None


def refusal(domain: str, number: int, withdrawal: Withdrawal) -> RefusedError:
    """The error for whoever tries to use a withdrawn version."""
    twin = "" if number == withdrawal.version else f" is a twin of v{withdrawal.version}, which"
    return RefusedError(f"{domain}@v{number}{twin} was withdrawn {withdrawal.account}")
