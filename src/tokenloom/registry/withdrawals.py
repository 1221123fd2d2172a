"""Which versions are withdrawn. The records lie apart from the alias log, whose older readers know only moves."""

from tokenloom.errors import RefusedError
from tokenloom.registry import versions
from tokenloom.storage.manifest import Withdrawal
from tokenloom.storage.store import Store


def path_of(domain: str, version: int) -> str:
    return f"{versions.folder_of(domain, 'withdrawn')}/{version}.json"


def numbers(store: Store, domain: str) -> frozenset[int]:
    return frozenset(versions.numbers(store, domain, "withdrawn"))


def read(store: Store, domain: str, version: int) -> Withdrawal:
    return store.need(path_of(domain, version), Withdrawal)


def read_all(store: Store, domain: str) -> list[Withdrawal]:
    return store.read_all([path_of(domain, number) for number in sorted(numbers(store, domain))], Withdrawal)


def refusal(domain: str, withdrawal: Withdrawal) -> RefusedError:
    return RefusedError(f"{domain}@v{withdrawal.version} was withdrawn {withdrawal.account}")
