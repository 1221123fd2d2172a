"""What `adapt-model` and `tokenize` made with a version. A use belongs to a fingerprint, so twins share it."""

from functools import cached_property
from typing import Literal

from tokenloom.records.base import is_name, key_of, now
from tokenloom.records.manifest import Manifest, Use
from tokenloom.registry import fingerprints, versions
from tokenloom.storage.store import Store


def _path_of(domain: str, folder: str) -> str:
    return f"{versions.folder_of(domain, 'uses')}/{key_of(folder)}.json"


def record(store: Store, manifest: Manifest | None, kind: Literal["model", "ids"], folder: str) -> None:
    """Notes what a folder holds now, in place of what it held. With no manifest, its tokenizer is no version."""
    for domain in filter(is_name, store.names("domains")):
        earlier = store.read_sound([_path_of(domain, folder)], Use).records
        is_replaced = manifest is not None and manifest.domain == domain
        if earlier and not is_replaced:
            store.remove(_path_of(domain, folder))
    if manifest:
        use = Use(kind=kind, path=folder, at=now(), fingerprint=fingerprints.of_manifest(store, manifest))
        store.write(_path_of(manifest.domain, folder), use)


class Uses:
    """A domain's uses. They are read once, when the first is asked for."""

    def __init__(self, store: Store, domain: str) -> None:
        self._store = store
        self._domain = domain

    @cached_property
    def _all(self) -> list[Use]:
        names = self._store.paths(versions.folder_of(self._domain, "uses"))
        return sorted(self._store.read_sound(list(names), Use).records, key=lambda use: use.at)

    def of(self, number: int) -> tuple[Use, ...]:
        """The uses of a version, the oldest first."""
        if not self._all:
            return ()
        fingerprint = fingerprints.of_version(self._store, self._domain, number)
        return tuple(use for use in self._all if use.fingerprint == fingerprint)

    def models_left_behind(self, previous: int | None, target: int | None) -> tuple[str, ...]:
        """The folders of the models that have `previous`, and cannot take `target`."""
        if previous is None or fingerprints.are_twins(self._store, self._domain, previous, target):
            return ()
        return tuple(use.path for use in self.of(previous) if use.kind == "model")
