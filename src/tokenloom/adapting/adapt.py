"""Gives a model the rows for another tokenizer, proves the saved result, and measures what the change costs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from tokenloom.errors import InputError, StorageError, needing
from tokenloom.storage.store import absolute, tokenizer_path

with needing("adapt-model", extra="models"):
    import torch

from tokenloom import progress
from tokenloom.adapting import comparison, devices, loaders, new_rows, saving, staging
from tokenloom.adapting.embeddings import tables_of
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import Architecture, LoadedModel
from tokenloom.adapting.original import OriginalFolder
from tokenloom.adapting.proof import Proof
from tokenloom.corpus import sample
from tokenloom.notices import Notice, as_fields
from tokenloom.registry import lineage, uses
from tokenloom.registry.find import FoundTokenizer, find_tokenizer
from tokenloom.registry.version_text import snapshots_of
from tokenloom.registry.versions import why_no_text
from tokenloom.reporting.adaptation import HELD_OUT, Adapted
from tokenloom.storage.store import Store
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import Bundle

_TRAINING_BYTES, _LONGEST_TRAINED = 10_000_000, 100_000
_MOST_TUNED = 100_000_000
_PLAIN_TEXT = "The results of the study were shown to the people who had asked for them, and nothing else was said."


def _texts(store: Store, found: FoundTokenizer, *, needed: bool) -> tuple[list[str], list[str]]:
    """Samples of the version's training text and held-out text. A folder or a Hub id has neither."""
    corpus, own = snapshots_of(store, found.manifest, needed=needed)
    training = sample.draw(store, corpus, _TRAINING_BYTES, held_out=False, longest=_LONGEST_TRAINED) if corpus else []
    held_out = []
    if measured := own or corpus:
        held_out = sample.draw(store, measured, comparison.SAMPLE_BYTES, held_out=True, longest=comparison.LONGEST)
    return [it.text for it in training], [it.text for it in held_out]


def _warnings_on_text(store: Store, found: FoundTokenizer, new: Bundle, held_out: list[str]) -> Iterator[Notice]:
    ids = [token_id for each in compat.ids(new.engine, held_out, add_special_tokens=False) for token_id in each]
    if new.unk_id is not None and (unknown := ids.count(new.unk_id)) > 0.01 * len(ids):
        message = f"{unknown:,} held-out tokens are UNK, which hides text, so the figures look better than they are."
        yield Notice("many_unknown", message)
    if found.manifest and (why := why_no_text(store, found.manifest)):
        yield Notice("no_text", f"{why} So nothing was measured on it.")


def _record(store: Store, found: FoundTokenizer, folder: str) -> Iterator[Notice]:
    try:
        uses.record(store, found.manifest, "model", absolute(folder))
    except StorageError as error:
        yield Notice("use_not_recorded", f"The registry will not list this model, since it cannot be written: {error}")


def adapt(
    store: Store,
    found: FoundTokenizer,
    model: str,
    folder: str,
    *,
    tune: int,
    untie: bool,
    device: str | None,
    other_text: Mapping[str, Iterable[sample.Document]],
) -> Adapted:
    if not isinstance(tune, int) or not 0 <= tune <= _MOST_TUNED:
        raise InputError(f"--tune takes a number of tokens, up to {_MOST_TUNED:,}; try 300 for each new token.")
    path = model if os.path.exists(model) else tokenizer_path(model)
    name, _, revision = (path, "", "") if path else model.partition("@")
    staging.check_target(folder, name)
    architecture = Architecture(name, revision or None)
    if device is not None:
        devices.check(device)
    new, (training, held_out) = found.bundle.with_pad(), _texts(store, found, needed=bool(tune))
    if tune and not training:
        raise InputError(f"--tune needs a registered version's corpus, and {found.name} has none.")
    samples = {HELD_OUT: held_out} if held_out else {}
    samples |= {source: comparison.sample_of(documents) for source, documents in other_text.items()}
    lines = [_PLAIN_TEXT, *comparison.lines_of([text for texts in samples.values() for text in texts])]

    with staging.staged(folder) as staged, torch.no_grad(), ExitStack() as on_device:
        progress.begin("Loading the model")
        old = find_tokenizer(Path(path) if path else model, store)
        original = OriginalFolder(name, old.commit)
        staging.check_target(folder, str(original.path))
        device = device or devices.best_for(original.weight_bytes)
        on_device.enter_context(devices.reporting_lack_of_memory(device))
        if original.has_modules:  # sentence-transformers keeps the model's length limit in the tokenizer's settings
            new = new.changed(model_max_length=old.bundle.config["model_max_length"])
        ids = IdMapping(old.bundle, new, architecture.rows)
        warnings = [*ids.warnings((found.manifest.recipe.get("mode") or "retrain") if found.manifest else None, model)]

        # Only one model is in memory at a time: each is let go before the next is loaded.
        sentence_proof = compared = None
        if sentences := loaders.SentenceModel.of_original(original, device, warnings):
            sentence_proof = loaders.SentenceProof(sentences, ids, lines)
            compared = comparison.ModelComparison(sentences, ids, samples)
            del sentences
            devices.free_memory()
        network = LoadedModel(original.path, model, device)
        tables = tables_of(network, untie=untie)
        proof = Proof(network, ids, tables, [_PLAIN_TEXT, *held_out[:2]])
        compared = compared or comparison.ModelComparison(network, ids, samples)
        tuned = new_rows.fill(network, ids, tables, training, tune)

        progress.begin("Saving and proving")
        with staging.writing_to(folder):
            warnings += saving.save(original, network, ids, tables, staged, untie=untie)
            warnings += loaders.fit_tokenizer(staged, ids, lines[:100])
            if found.manifest:
                (staged / lineage.MODEL_LABEL).write_bytes(lineage.label_for(found))
        del network
        devices.free_memory()
        network = LoadedModel(staged, folder, device)
        proof.check(network)
        if original.has_processor:
            warnings += loaders.check_processor(original.path, staged)
        if sentence_proof:
            del network
            devices.free_memory()
            measured = compared.with_result(sentence_proof.checked(staged, device))
        else:
            measured = compared.with_result(network)
    warnings += _record(store, found, folder)
    warnings += _warnings_on_text(store, found, new, held_out)
    if tune and not tuned:
        warnings.append(Notice("nothing_tuned", "Nothing was tuned: the corpus holds no new token."))
    return Adapted(
        ref=found.name,
        model=model,
        folder=folder,
        commit=old.commit,
        vocab_size=new.size,
        rows_kept=len(ids.shared),
        rows_new=len(ids.fresh),
        rows_removed=old.bundle.size - len(ids.shared),
        rows_to_learn=sum(bool(ids.pieces[token_id]) for token_id in ids.fresh),
        new_controls=ids.new_controls,
        keeps_ids=ids.keeps_ids,
        embeds=compared.embeds,
        proved_vectors=bool(sentence_proof and sentence_proof.texts),
        tuned_tokens=tuned,
        measured=tuple(measured),
        **as_fields(warnings),
    )
