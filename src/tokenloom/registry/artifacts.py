"""Tokenizers' folders in the store, named by their content."""

from collections.abc import Callable

from tokenloom.records.base import damaged, key_of, sha256
from tokenloom.records.manifest import Artifact
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle


def path_of(artifact: Artifact, name: str) -> str:
    return f"artifacts/{artifact.key}/{name}"


def describe(bundle: Bundle) -> Artifact:
    files = {name: sha256(data) for name, data in sorted(bundle.files.items())}
    return Artifact(key=key_of(files), files=files)


def put(store: Store, bundle: Bundle, repaired: Callable[[str], object] | None = None) -> Artifact:
    """`repaired` is told each file that was there with other bytes."""
    artifact = describe(bundle)
    for name, data in bundle.files.items():
        if (found := store.get(path_of(artifact, name))) != data:
            store.put(path_of(artifact, name), data)
            if repaired and found is not None:
                repaired(path_of(artifact, name))
    return artifact


def get_file(store: Store, artifact: Artifact, name: str) -> bytes:
    data = store.get(path_of(artifact, name))
    if data is None or sha256(data) != artifact.files[name]:
        raise damaged(path_of(artifact, name))
    return data


def get(store: Store, artifact: Artifact) -> Bundle:
    return Bundle({name: get_file(store, artifact, name) for name in artifact.files})
