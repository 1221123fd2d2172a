"""Which version a folder has, and whether a tokenizer fits a model."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenloom.errors import DamageError, InputError, NotFoundError, RefusedError
from tokenloom.registry import artifacts
from tokenloom.registry.find import FoundTokenizer, find_tokenizer
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.versions import Version
from tokenloom.reporting.wording import listed, several
from tokenloom.storage.store import Store, absolute
from tokenloom.tokenizer import hub, whole_words
from tokenloom.tokenizer.auto import MODEL_CONFIG
from tokenloom.tokenizer.bundle import Bundle, Json
from tokenloom.tokenizer.fingerprint import DECIDING_IDS, differences, fingerprint_of

# The files in which `adapt-model` and `tokenize` name their version.
MODEL_LABEL = "tokenloom.json"
IDS_SUMMARY = "tokenize.json"
_OTHER_SIZES_COMPARED = 20


def _json_in(folder: str, name: str) -> Json:
    """Reads a JSON object from a file in a folder. It is empty if there is no such object."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(Path(folder, name).read_bytes()))
    return {}


def _differences(version: Bundle, saved: Bundle) -> list[str]:
    """The parts in which a saved tokenizer differs from a version.

    For some types of model, `adapt-model` saves protected terms as added tokens. That is still the version.
    """
    parts = differences(version, saved)
    if parts:
        adapted, terms = whole_words.as_added_tokens(version)
        if terms:
            return min(parts, differences(adapted, saved), key=len)
    return parts


@dataclass(frozen=True)
class Match:
    """The version that is nearest to some tokenizer, and how the two differ."""

    version: Version
    differences: list[str]  # the parts of the tokenizer that differ; none if it is this version
    other_ids: int = 0  # how many of the tokenizer's ids are not the version's

    @property
    def gives_the_same_ids(self) -> bool:
        return set(self.differences).isdisjoint(DECIDING_IDS)

    def __str__(self) -> str:
        parts = [
            f"vocabulary ({several(self.other_ids, 'id')})" if part == "vocabulary" else part
            for part in self.differences
        ]
        return f"The nearest is {self.version.ref}, which differs in: {', '.join(parts)}."


def _all_versions(store: Store, named: object) -> list[Version]:
    """The store's versions, in the order in which twins are preferred: the `named` one, production, the oldest."""
    catalog = Catalog(store)
    versions = [version for domain in catalog.domains() for version in catalog.versions(domain)]
    return sorted(
        versions, key=lambda version: (version.ref != named, "production" not in version.aliases, version.created)
    )


def _candidates(store: Store, versions: list[Version], size: int) -> Iterator[tuple[Version, Bundle]]:
    """Loads the versions that are worth comparing: all that have this size, and the nearest in size of the others."""
    by_size = sorted(versions, key=lambda version: abs(version.vocab_size - size))
    same_size = sum(version.vocab_size == size for version in versions)
    for version in by_size[: same_size + _OTHER_SIZES_COMPARED]:
        with suppress(DamageError):
            yield version, artifacts.get(store, version.manifest.artifact)


def nearest(store: Store, saved: Bundle, named: object = None) -> Match | None:
    """The version that is most like a tokenizer. None if the store has no version."""
    versions = _all_versions(store, named)
    fingerprint = fingerprint_of(saved)
    for version in versions:
        if version.vocab_size == saved.size and version.fingerprint == fingerprint:
            return Match(version, [])
    best: Match | None = None
    for version, bundle in _candidates(store, versions, saved.size):
        shared = len(bundle.vocab.items() & saved.vocab.items())
        other_ids = max(len(bundle.vocab), len(saved.vocab)) - shared
        if best is not None and other_ids > best.other_ids:
            continue
        match = Match(version, _differences(bundle, saved), other_ids)
        if best is None or other_ids < best.other_ids or len(match.differences) < len(best.differences):
            best = match
    return best


def version_in(store: Store, folder: str) -> Version:
    """The version whose tokenizer a folder has, or whose ids it holds."""
    summary = _json_in(folder, IDS_SUMMARY)
    if summary:
        for version in _all_versions(store, summary.get("ref")):
            if version.digest == summary.get("digest"):
                return version
        raise NotFoundError(f"The ids in {folder} were made by {summary.get('ref')}, which is not in {store.url}.")
    saved = find_tokenizer(Path(folder), store, whole=False).bundle
    match = nearest(store, saved, _json_in(folder, MODEL_LABEL).get("ref"))
    if match and not match.differences:
        return match.version
    raise NotFoundError(f"No version in {store.url} has the tokenizer of {folder}. {match or 'It has no versions.'}")


def label_for(version: FoundTokenizer) -> bytes:
    """The content of MODEL_LABEL, by which a model's folder names its version."""
    label = {"ref": version.name, "fingerprint": fingerprint_of(version.bundle)}
    return json.dumps(label, indent=2).encode() + b"\n"


@dataclass(frozen=True)
class _Model:
    name: str
    rows: int | None  # of its embeddings; the folder of an adapter does not say
    saved_at: str | None  # a folder or a Hub id; None if it was made in memory


def _model_in_folder(folder: str) -> _Model:
    if not os.path.isdir(folder):
        raise NotFoundError(f"There is no folder {folder}. As `model`, give a loaded model or its folder.")
    config = _json_in(folder, MODEL_CONFIG)
    return _Model(folder, (config.get("text_config") or config).get("vocab_size"), folder)


def _loaded_model(model: Any) -> _Model:
    """Describes a model in memory. It may be wrapped, as by sentence-transformers or DistributedDataParallel."""
    for module in model.modules() if hasattr(model, "modules") else ():
        if hasattr(module, "get_input_embeddings") and hasattr(module, "name_or_path"):
            source = module.name_or_path or None
            if source and os.path.isdir(source):
                source = absolute(source)
            return _Model(source or type(module).__name__, module.get_input_embeddings().num_embeddings, source)
    raise InputError(f"As `model`, give a transformers model or its folder, not this {type(model).__name__}.")


def _tokenizer_saved_with(model: _Model, store: Store) -> Bundle | None:
    if model.saved_at and (os.path.isdir(model.saved_at) or hub.is_hub_name(model.saved_at)):
        with suppress(NotFoundError):
            return find_tokenizer(model.saved_at, store, whole=False).bundle
    return None


def _what_fits(store: Store, model: _Model, saved: Bundle | None) -> str:
    """A sentence that says which tokenizer to load for this model."""
    if saved is None:
        sized = [version.ref for version in _all_versions(store, None) if version.vocab_size == model.rows]
        return f"These have its size: {listed(sized)}." if sized else "No version has its size."
    match = nearest(store, saved, _json_in(model.name, MODEL_LABEL).get("ref"))
    if match and match.gives_the_same_ids:
        return f"Load {match.version.ref}, which fits it."
    return f"No version fits it, so load its own tokenizer. {match or ''}".strip()


def check_fit(store: Store, found: FoundTokenizer, given: Any) -> None:
    """Raises unless a model, loaded or in a folder, can read this tokenizer's ids."""
    is_path = isinstance(given, str | os.PathLike)
    model = _model_in_folder(absolute(os.fspath(given))) if is_path else _loaded_model(given)
    saved = _tokenizer_saved_with(model, store)
    if model.rows is None and saved is None:
        raise NotFoundError(f"{model.name} holds neither a model's {MODEL_CONFIG} nor a tokenizer.")

    problem = None
    size = found.bundle.size if "pad" in found.bundle.roles else found.bundle.with_pad().size
    if model.rows is not None and size > model.rows:
        problem = f"it has {size:,} tokens, and the model has embeddings for {model.rows:,}"
    elif saved:
        parts = [part for part in _differences(found.bundle, saved) if part in DECIDING_IDS]
        if parts:
            problem = f"it gives other ids than the tokenizer that was saved with the model (other {', '.join(parts)})"
    if problem:
        raise RefusedError(f"{found.name} does not fit {model.name}: {problem}. {_what_fits(store, model, saved)}")
    if saved is None and model.saved_at:
        warnings.warn(f"No tokenizer was saved with {model.name}, so only the sizes were compared.", stacklevel=4)
