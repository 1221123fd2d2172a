"""Gives a model the rows for another tokenizer, proves the saved result, and measures what the change costs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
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
from tokenloom.reporting.adaptation import HELD_OUT, Adapted, MeasuredText
from tokenloom.storage.store import Store
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import Bundle

_TRAINING_BYTES = 10_000_000
_LONGEST_TRAINED = 100_000
_MOST_TUNED = 100_000_000  # tokens
_PLAIN_TEXT = "The results of the study were shown to the people who had asked for them, and nothing else was said."


@dataclass(frozen=True)
class _Texts:
    """The text that a model is tuned, proved and measured on."""

    training: list[str]
    held_out: list[str]
    samples: dict[str, list[str]]  # to measure on, by name
    lines: list[str]  # short texts from the samples


def _corpus_samples(store: Store, found: FoundTokenizer, *, needed: bool) -> tuple[list[str], list[str]]:
    """Samples of the version's training text and held-out text. A folder or a Hub id has neither."""
    corpus, own = snapshots_of(store, found.manifest, needed=needed)
    training = []
    if corpus:
        training = sample.draw(store, corpus, _TRAINING_BYTES, held_out=False, longest=_LONGEST_TRAINED)
    held_out = []
    measured = own or corpus
    if measured:
        held_out = sample.draw(store, measured, comparison.SAMPLE_BYTES, held_out=True, longest=comparison.LONGEST)
    return [document.text for document in training], [document.text for document in held_out]


def _gather_texts(
    store: Store, found: FoundTokenizer, other_text: Mapping[str, Iterable[sample.Document]], tune: int
) -> _Texts:
    training, held_out = _corpus_samples(store, found, needed=bool(tune))
    if tune and not training:
        raise InputError(f"--tune needs a registered version's corpus, and {found.name} has none.")
    samples = {HELD_OUT: held_out} if held_out else {}
    for source, documents in other_text.items():
        samples[source] = comparison.sample_of(documents)
    lines = comparison.lines_of([text for texts in samples.values() for text in texts])
    return _Texts(training, held_out, samples, [_PLAIN_TEXT, *lines])


def _training_mode(found: FoundTokenizer) -> str | None:
    """How the tokenizer was made from its base. Only a registered version says."""
    if not found.manifest:
        return None
    return found.manifest.recipe.get("mode") or "retrain"


def _warnings_on_text(store: Store, found: FoundTokenizer, new: Bundle, held_out: list[str]) -> Iterator[Notice]:
    encoded = compat.ids(new.engine, held_out, add_special_tokens=False)
    ids = [token_id for document in encoded for token_id in document]
    unknown = 0 if new.unk_id is None else ids.count(new.unk_id)
    if unknown > 0.01 * len(ids):
        message = f"{unknown:,} held-out tokens are UNK, which hides text, so the figures look better than they are."
        yield Notice("many_unknown", message)
    why = why_no_text(store, found.manifest) if found.manifest else None
    if why:
        yield Notice("no_text", f"{why} So nothing was measured on it.")


def _record_use(store: Store, found: FoundTokenizer, folder: str) -> Iterator[Notice]:
    """Lists the model in the registry as a use of the version, or warns that it cannot."""
    try:
        uses.record(store, found.manifest, "model", absolute(folder))
    except StorageError as error:
        yield Notice("use_not_recorded", f"The registry will not list this model, since it cannot be written: {error}")


@dataclass
class _Adaptation:
    """The steps that load a model.

    Only one model may be in memory at a time. So each step holds its model in a local variable only, and frees it
    before the next one is loaded.
    """

    found: FoundTokenizer
    model: str  # as the user named it
    original: OriginalFolder
    folder: str  # where the result goes once it is proved
    staged: Path  # where it is written first
    device: str
    ids: IdMapping
    texts: _Texts
    warnings: list[Notice]  # the steps add to these

    def measure_sentence_model(self) -> tuple[loaders.SentenceProof | None, comparison.ModelComparison | None]:
        """Records what the original does in sentence-transformers, if it loads there."""
        sentences = loaders.SentenceModel.of_original(self.original, self.device, self.warnings)
        if sentences is None:
            return None, None
        sentence_proof = loaders.SentenceProof(sentences, self.ids, self.texts.lines)
        compared = comparison.ModelComparison(sentences, self.ids, self.texts.samples)
        del sentences
        devices.free_memory()
        return sentence_proof, compared

    def make_and_save(
        self, compared: comparison.ModelComparison | None, *, tune: int, untie: bool
    ) -> tuple[Proof, comparison.ModelComparison, int]:
        """Makes the new rows, and saves the model with them.

        Returns what the result is held to, the original's measurements (taken here, unless `compared` has them), and
        the number of tokens that were tuned on.
        """
        ids, texts = self.ids, self.texts
        network = LoadedModel(self.original.path, self.model, self.device)
        tables = tables_of(network, untie=untie)
        proof = Proof(network, ids, tables, [_PLAIN_TEXT, *texts.held_out[:2]])
        if compared is None:
            compared = comparison.ModelComparison(network, ids, texts.samples)
        tuned = new_rows.fill(network, ids, tables, texts.training, tune)

        progress.begin("Saving and proving")
        with staging.writing_to(self.folder):
            self.warnings += saving.save(self.original, network, ids, tables, self.staged, untie=untie)
            self.warnings += loaders.fit_tokenizer(self.staged, ids, texts.lines[:100])
            if self.found.manifest:
                (self.staged / lineage.MODEL_LABEL).write_bytes(lineage.label_for(self.found))
        del network
        devices.free_memory()
        return proof, compared, tuned

    def prove_and_measure(
        self, proof: Proof, sentence_proof: loaders.SentenceProof | None, compared: comparison.ModelComparison
    ) -> list[MeasuredText]:
        """Loads the saved model again, holds it to the proofs, and compares it with the original."""
        network = LoadedModel(self.staged, self.folder, self.device)
        proof.check(network)
        if self.original.has_processor:
            self.warnings += loaders.check_processor(self.original.path, self.staged)
        if sentence_proof is None:
            return compared.with_result(network)
        del network
        devices.free_memory()
        return compared.with_result(sentence_proof.checked(self.staged, self.device))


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
    """Adapts `model`, a folder or a Hub id, to the tokenizer `found`. It reaches `folder` only once it is proved."""
    if not isinstance(tune, int) or not 0 <= tune <= _MOST_TUNED:
        raise InputError(f"--tune takes a number of tokens, up to {_MOST_TUNED:,}; try 300 for each new token.")
    path = model if os.path.exists(model) else tokenizer_path(model)
    if path:
        name, revision = path, ""
    else:
        name, _, revision = model.partition("@")
    staging.check_target(folder, name)
    architecture = Architecture(name, revision or None)
    if device is not None:
        devices.check(device)
    new = found.bundle.with_pad()
    texts = _gather_texts(store, found, other_text, tune)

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
        warnings = list(ids.warnings(_training_mode(found), model))

        adaptation = _Adaptation(found, model, original, folder, staged, device, ids, texts, warnings)
        sentence_proof, compared = adaptation.measure_sentence_model()
        proof, compared, tuned = adaptation.make_and_save(compared, tune=tune, untie=untie)
        measured = adaptation.prove_and_measure(proof, sentence_proof, compared)

    warnings += _record_use(store, found, folder)
    warnings += _warnings_on_text(store, found, new, texts.held_out)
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
