"""Tokenizers' folders in the store, named by their content."""

from collections.abc import Callable

from tokenloom.records.base import damaged, key_of, sha256
from tokenloom.records.manifest import Artifact
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle


def path_of(artifact: Artifact, name: str) -> str:
    return f"artifacts/{artifact.key}/{name}"


def describe(bundle: Bundle) -> Artifact:
    """The digests of a tokenizer's files, and the key under which they are stored."""
    files = {name: sha256(data) for name, data in sorted(bundle.files.items())}
    return Artifact(key=key_of(files), files=files)


def put(store: Store, bundle: Bundle, repaired: Callable[[str], object] | None = None) -> Artifact:
    """Stores a tokenizer's files. `repaired` is told each file that was there with other bytes."""
    artifact = describe(bundle)
    for name, data in bundle.files.items():
        path = path_of(artifact, name)
        stored = store.get(path)
        if stored != data:
            store.put(path, data)
            if repaired and stored is not None:
                repaired(path)
    return artifact


def get_file(store: Store, artifact: Artifact, name: str) -> bytes:
    """Reads one file of a stored tokenizer, and checks its digest."""
    data = store.get(path_of(artifact, name))
    if data is None or sha256(data) != artifact.files[name]:
        raise damaged(path_of(artifact, name))
    return data


def get(store: Store, artifact: Artifact) -> Bundle:
    """Loads a stored tokenizer, and checks the digest of each file."""
    return Bundle({name: get_file(store, artifact, name) for name in artifact.files})
