"""Finds a tokenizer by any of its names: a reference, a path or a Hub id."""

import os
from dataclasses import dataclass, field

from tokenloom.errors import InputError
from tokenloom.machine import expanded
from tokenloom.notices import Notice
from tokenloom.records.manifest import Manifest
from tokenloom.registry.lookup import Catalog
from tokenloom.storage.store import Store, tokenizer_path
from tokenloom.tokenizer import folders, hub, loading
from tokenloom.tokenizer.bundle import Bundle


@dataclass(frozen=True)
class FoundTokenizer:
    """A loaded tokenizer, and where it came from."""

    name: str  # a reference is pinned to its version
    bundle: Bundle
    manifest: Manifest | None = None
    commit: str | None = None  # on the Hub
    original: dict[str, bytes] | None = field(default=None, repr=False)  # its makers' files, if it is not Tokenloom's
    warnings: tuple[Notice, ...] = ()


def find_tokenizer(
    name: str | os.PathLike[str], store: Store, *, whole: bool = True, pattern: str | None = None
) -> FoundTokenizer:
    """Loads the tokenizer that a reference, a path or a Hub id names.

    A caller that needs only ids can do without `whole`, and so without transformers. `pattern` is the split pattern for
    a file of tiktoken's.
    """
    path: str | os.PathLike[str] | None
    if isinstance(name, str):
        name = expanded(name)
        path = tokenizer_path(name)
    else:
        path = name
        name = os.fspath(name)

    folder: folders.Folder
    if path is not None:
        folder = folders.LocalFolder(path)
    elif hub.is_hub_name(name):
        folder = hub.HubFolder(name, folders.MAIN_FILES)
    elif pattern:
        raise InputError(f"{loading.PIPELINE_IS_KEPT}.")
    else:
        manifest, bundle = Catalog(store).fetch(name)
        return FoundTokenizer(manifest.ref, bundle, manifest)
    loaded = loading.load(folder, name, whole=whole, pattern=pattern)
    return FoundTokenizer(name, loaded.bundle, None, folder.commit, loaded.original, loaded.warnings)
