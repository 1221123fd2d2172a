"""A tokenizer by any of its names: a reference, a path or a Hub id."""

import os
from dataclasses import dataclass

from tokenloom.machine import expanded
from tokenloom.registry.lookup import Catalog
from tokenloom.storage.manifest import Manifest
from tokenloom.storage.store import Store
from tokenloom.tokenizer import hub
from tokenloom.tokenizer.bundle import Bundle


@dataclass(frozen=True)
class FoundTokenizer:
    name: str  # a reference is pinned to its version
    bundle: Bundle
    manifest: Manifest | None = None
    commit: str | None = None  # on the Hub


def find_tokenizer(name: str | os.PathLike[str], store: Store) -> FoundTokenizer:
    if not isinstance(name, str):
        return FoundTokenizer(os.fspath(name), hub.from_path(name))
    name = expanded(name)
    if path := hub.local_path(name):
        return FoundTokenizer(name, hub.from_path(path))
    if hub.is_hub_name(name):
        bundle, commit = hub.fetch(name)
        return FoundTokenizer(name, bundle, commit=commit)
    manifest, bundle = Catalog(store).fetch(name)
    return FoundTokenizer(manifest.ref, bundle, manifest)
