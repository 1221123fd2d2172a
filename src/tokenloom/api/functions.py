"""The public functions. Each imports what it needs when it is called, so that a lookup stays quick and light."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from tokenloom.config.reading_options import OPTIONS, takes_reading_options
from tokenloom.errors import require_full_install, suggestion
from tokenloom.machine import without_collection
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.run_result import RunResult
from tokenloom.storage.store import Store, StoreArgument, absolute

if TYPE_CHECKING:
    from tokenloom.api.tokenizer import Tokenizer
    from tokenloom.registry.find import FoundTokenizer
    from tokenloom.reporting.adaptation import Adapted
    from tokenloom.reporting.audits import Audit
    from tokenloom.reporting.changes import Diff
    from tokenloom.reporting.exports import Exported, Tokenized
    from tokenloom.reporting.measurements import Measurements
    from tokenloom.reporting.monitored import Monitored

Path = str | os.PathLike[str]


def _as_list(given: Any) -> list[Any]:
    """Make a list of an argument that takes one or many. One name or path stands for a list of one."""
    if isinstance(given, str | os.PathLike | Mapping):
        return [given]
    return list(given or ())


def _checked(reading: dict[str, Any]) -> dict[str, Any]:
    """Return the reading options. For any other keyword, raise what Python would for an unknown one."""
    unknown = [name for name in reading if name not in OPTIONS]
    if unknown:
        raise TypeError(f"Got an unexpected keyword argument {unknown[0]!r}.{suggestion(unknown[0], OPTIONS)}")
    return reading


def _find(name: "Path | Tokenizer", store: StoreArgument, *, whole: bool = True) -> "FoundTokenizer":
    """Look a tokenizer up by its name or path, or wrap one that is loaded already."""
    from tokenloom.api.tokenizer import Tokenizer
    from tokenloom.registry.find import FoundTokenizer, find_tokenizer

    if isinstance(name, Tokenizer):
        return FoundTokenizer(repr(name), name._bundle)
    return find_tokenizer(name, Store.at(store), whole=whole)


def run(
    domain: Path | Mapping[str, Any],
    *,
    store: StoreArgument = None,
    force: bool = False,
    direct: bool = False,
    verbose: bool = False,
    vocab_size: int | Literal["auto"] | None = None,
    algorithm: str | None = None,
    min_frequency: int | None = None,
    new_tokens: int | None = None,
    holdout: float | None = None,
    dask: str | None = None,
    **recipe: Any,
) -> RunResult:
    """Run the whole flow for a domain file, or for a dict of the same shape, and register the version.

    `direct` does without a Prefect server, `force` ignores what is cached, and `verbose` shows Prefect's log.
    The keywords after those, `parallel`, `reference` and any key of the `tokenizer` section replace the domain's own.
    """
    require_full_install("tokenloom.run")
    from tokenloom.config import domain_file
    from tokenloom.flows.launch import Launcher

    spec = domain_file.from_dict(domain) if isinstance(domain, Mapping) else domain_file.read(domain)
    recipe |= dict(vocab_size=vocab_size, algorithm=algorithm, min_frequency=min_frequency, new_tokens=new_tokens)
    spec = spec.overridden(holdout=holdout, dask=dask, **domain_file.recipe_keywords(recipe))
    return Launcher(Store.at(store), direct, verbose).retrain(spec, force=force)


def monitor(
    domain: Path | Mapping[str, Any], *, store: StoreArgument = None, direct: bool = False, verbose: bool = False
) -> "Monitored":
    """Measure production's drift on the live text of the domain's `monitor` section, and see if its sources are stale.

    Nothing is trained, and only figures are stored.
    """
    require_full_install("tokenloom.monitor")
    from tokenloom.config import domain_file
    from tokenloom.flows.launch import Launcher

    spec = domain_file.from_dict(domain) if isinstance(domain, Mapping) else domain_file.read(domain)
    return Launcher(Store.at(store), direct, verbose).monitor(spec)


@takes_reading_options
def train(
    *,
    files: Path | Iterable[Path] | None = None,
    texts: Iterable[Any] | None = None,
    store: StoreArgument = None,
    **recipe: Any,
) -> "Tokenizer":
    """Train in memory on all the text. Nothing is cleaned, held out or registered.

    `texts` takes strings, batches of strings, or a column of pandas, Arrow or `datasets`. `files` are read as the
    reading options say, such as `text`. The other keywords are those of a domain file's `tokenizer` section, such as
    `vocab_size`. A `base` that is a reference is looked up in `store`, which is never read as text.
    """
    require_full_install("tokenloom.train")
    with without_collection():
        from tokenloom.api.tokenizer import Tokenizer
        from tokenloom.config.sources import Source
        from tokenloom.corpus.in_memory import InMemoryTexts
        from tokenloom.pipeline import train_in_memory

    reading = {name: recipe.pop(name) for name in OPTIONS if name in recipe}
    sources = [Source.parse({"path": os.fspath(path), **reading}) for path in _as_list(files)]
    column = None if texts is None else InMemoryTexts(texts, reading)
    bundle, notes = train_in_memory.train(None if files is None else sources, column, recipe, store)
    for note in notes:
        warnings.warn(note.text, stacklevel=2)
    return Tokenizer(bundle)


@takes_reading_options
def evaluate(
    tokenizers: "Path | Tokenizer | Iterable[Path | Tokenizer] | Mapping[str, Path | Tokenizer]",
    *,
    on: Path | Iterable[Path] | None = None,
    texts: Iterable[Any] | None = None,
    terms: Path | Iterable[str] | None = None,
    parallel: Path | None = None,
    reference: str | None = None,
    store: StoreArgument = None,
    **reading: Any,
) -> "Measurements":
    """Measure tokenizers on the same text: the files in `on`, or `texts`. Either is cleaned as a run would.

    `parallel` is the same text in several languages, each of whose cost is given against `reference`.
    The result maps each tokenizer's name to its figures. Pass a dict to choose the names.
    """
    require_full_install("tokenloom.evaluate")
    from tokenloom.corpus.in_memory import InMemoryTexts
    from tokenloom.pipeline.comparison import compare

    if not isinstance(tokenizers, Mapping):
        listed = _as_list(tokenizers) if isinstance(tokenizers, Iterable) else [tokenizers]
        tokenizers = {str(tokenizer): tokenizer for tokenizer in listed}
    reading = _checked(reading)
    loaded = {name: _find(tokenizer, store, whole=False) for name, tokenizer in tokenizers.items()}
    sources = [{"path": path, **reading} for path in _as_list(on)]
    column = None if texts is None else InMemoryTexts(texts, reading)
    return compare(Store.at(store), loaded, sources, column, terms, {"parallel": parallel, "reference": reference})


def diff(old: "Path | Tokenizer", new: "Path | Tokenizer", *, store: StoreArgument = None) -> "Diff":
    """Say whether a model that moves from `old` to `new` finds it identical, append-only or breaking."""
    require_full_install("tokenloom.diff")
    from tokenloom.evaluation.compatibility import compare

    before = _find(old, store)
    after = _find(new, store)
    manifests = None
    if before.manifest and after.manifest:
        manifests = (before.manifest, after.manifest)
    result = compare(before.bundle, after.bundle, manifests)
    return result.model_copy(update={"names": (before.name, after.name)})


def documents(
    reference: str, *, split: Literal["train", "held_out", "all"] = "train", store: StoreArgument = None
) -> Iterator[str]:
    """The cleaned, distinct documents of a version's corpus. They are read from the store as you iterate."""
    require_full_install("tokenloom.documents")
    from tokenloom.registry import stale_text, version_text

    place = Store.at(store)
    manifest = Catalog(place).resolve(reference).manifest
    for note in stale_text.warnings_about(place, [manifest]):
        warnings.warn(note.text, stacklevel=2)
    return version_text.documents(place, manifest, split)


def audit(reference: str, *, store: StoreArgument = None) -> "Audit":
    """List a version's tokens that are unused, rare, from few documents, or like addresses, keys or account numbers."""
    require_full_install("tokenloom.audit")
    from tokenloom.maintenance import version_audit

    place = Store.at(store)
    return version_audit.audit(place, Catalog(place).resolve(reference).manifest)


def export(
    reference: "Path | Tokenizer",
    folder: Path,
    *,
    format: str,
    model: Path | None = None,
    converter: Path | None = None,
    store: StoreArgument = None,
) -> "Exported":
    """Write a tokenizer in another library's format: "sentencepiece", "tiktoken", "gguf" or "vocab".

    With a `model` folder and llama.cpp's `converter`, "gguf" writes the whole model.
    """
    require_full_install("tokenloom.export")
    from tokenloom.exports import exporters

    tokenizer = _find(reference, store)
    model_path = os.fspath(model) if model else None
    converter_path = os.fspath(converter) if converter else None
    return exporters.export(Store.at(store), tokenizer, os.fspath(folder), format, model_path, converter_path)


@takes_reading_options
def adapt_model(
    reference: "Path | Tokenizer",
    model: Path,
    folder: Path,
    *,
    tune: int | None = None,
    untie: bool = False,
    device: str | None = None,
    on: Path | Iterable[Path] | None = None,
    store: StoreArgument = None,
    **reading: Any,
) -> "Adapted":
    """Give a model the embeddings for a tokenizer, save the two in a folder, prove the result and measure its loss.

    `tune` fits the new embeddings on that many tokens of the corpus. `untie` lets input and output ones differ.
    `device` is PyTorch's name for where the model is run; by default, a GPU that has room for it.
    The sources in `on` are measured too, and read as the reading options say.
    """
    require_full_install("tokenloom.adapt_model")
    tokenizer = _find(reference, store)
    from tokenloom.adapting import adapt
    from tokenloom.pipeline.comparison import documents_by_source

    place = Store.at(store)
    reading = _checked(reading)
    other_text = documents_by_source(place, [{"path": path, **reading} for path in _as_list(on)])
    return adapt.adapt(
        place,
        tokenizer,
        os.fspath(model),
        os.fspath(folder),
        tune=tune or 0,
        untie=untie,
        device=device,
        other_text=other_text,
    )


@takes_reading_options
def tokenize(
    reference: Path,
    out: Path,
    *,
    on: Path | Iterable[Path] | None = None,
    output_format: Literal["parquet", "megatron", "bin"] = "parquet",
    bos: bool | None = None,
    eos: bool = True,
    parse_special: bool = False,
    dask: str | None = None,
    store: StoreArgument = None,
    direct: bool = False,
    verbose: bool = False,
    **reading: Any,
) -> "Tokenized":
    """Write a version's cleaned corpus as token ids, to a folder or URL. An interrupted call goes on where it stopped.

    With `on`, it encodes those sources instead, read as the reading options say, such as `text`.
    `bos` and `eos` mark each document's start and end; by default, BOS is there if the template has it.
    `parse_special` reads special tokens in the text as tokens.
    """
    require_full_install("tokenloom.tokenize")
    from tokenloom.flows.launch import Launcher
    from tokenloom.ids.job import TokenizeRequest

    place = Store.at(store)
    given = {
        "reference": reference if isinstance(reference, str) else absolute(os.fspath(reference)),
        "out": os.fspath(out),
        "store": place.url,
        "on": [os.fspath(path) for path in _as_list(on)],
        "output_format": output_format,
        "bos": bos,
        "eos": eos,
        "parse_special": parse_special,
        "dask": dask,
        **_checked(reading),
    }
    return Launcher(place, direct, verbose).tokenize(TokenizeRequest.parse(given))
