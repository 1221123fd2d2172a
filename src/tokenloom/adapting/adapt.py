"""Gives a model the rows for another tokenizer, proves the saved result, and measures what the change costs."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokenloom.errors import InputError, needing
from tokenloom.notices import Notice, as_fields
from tokenloom.registry.find import find_tokenizer

with needing("adapt-model", extra="models"):
    import torch

from transformers import AutoTokenizer

from tokenloom import progress
from tokenloom.adapting import initialization, loss, saving, tuning
from tokenloom.adapting.embeddings import EmbeddingTable, tables_of
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import LoadedModel
from tokenloom.adapting.proof import Proof
from tokenloom.corpus import sample
from tokenloom.registry.find import FoundTokenizer
from tokenloom.registry.version_text import snapshots_of
from tokenloom.registry.versions import why_no_text
from tokenloom.reporting.adaptation import Adapted, BeforeAndAfter
from tokenloom.storage.store import Store
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import Bundle, check_folder
from tokenloom.tokenizer.folders import local_path
from tokenloom.tokenizer.probes import PROBES

_PRICED_BYTES, _LONGEST_PRICED = 100_000, 10_000
_TRAINING_BYTES, _LONGEST_TRAINED = 10_000_000, 100_000
_MOST_TUNED = 100_000_000
_OUTPUT_SHARE = 0.4  # of the tokens for tuning; the rest go to the input rows
_PLAIN_TEXT = "The results of the study were shown to the people who had asked for them, and nothing else was said."


def _texts(store: Store, found: FoundTokenizer, *, needed: bool = False) -> tuple[list[str], list[str]]:
    """Samples of the version's training text and held-out text. A folder or a Hub id has neither."""
    corpus, own = snapshots_of(store, found.manifest, needed=needed)
    training = sample.draw(store, corpus, _TRAINING_BYTES, held_out=False, longest=_LONGEST_TRAINED) if corpus else []
    measured = own or corpus
    held_out = sample.draw(store, measured, _PRICED_BYTES, held_out=True, longest=_LONGEST_PRICED) if measured else []
    return [it.text for it in training], [it.text for it in held_out]


@contextmanager
def _staged(folder: str, tokenizer: Bundle) -> Iterator[Path]:
    """A folder to write in, whose files reach the real one only if all goes well."""
    target = Path(folder).absolute()
    if target.is_file():
        raise InputError(f"{folder} is a file. Give a folder.")
    check_folder(target)
    try:
        staging = tempfile.TemporaryDirectory(
            prefix=".adapting-", dir=next(filter(Path.exists, (target, *target.parents)))
        )
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    with staging as name:
        yield Path(name)
        tokenizer.save(target)
        for stale in [path for path in target.iterdir() if saving.REPLACED.fullmatch(path.name)]:
            stale.unlink()
        for path in list(Path(name).iterdir()):
            if path.name not in tokenizer.files:
                path.replace(target / path.name)


def _fill(network: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable], texts: list[str], tune: int) -> int:
    """Makes the new rows. Returns how many tokens they were tuned on."""
    initialization.start(network, ids, tables)
    if not any(ids.pieces[at] for at in ids.fresh):
        return 0
    encoded = compat.ids(ids.new.engine, texts, add_special_tokens=False)
    documents = list(filter(None, ([at for at in document if ids.pieces[at]] for document in encoded)))
    first = loss.opener(ids.old)
    embedding = next(table for table in tables if table.is_input)
    predicts = network.is_causal and first is not None
    for_outputs = round(tune * _OUTPUT_SHARE) if predicts else 0
    tuned = tuning.tune(network, ids, embedding, first, documents, tune - for_outputs) if tune else 0
    if first is not None and predicts:
        watched = initialization.HeadStates(network, ids, first, documents, for_outputs)
        watched.calibrate(tables)
        if tuned:
            watched.fit(tables)
            tuned += min(len(watched), for_outputs)
    return tuned


def _bits_per_byte(
    network: LoadedModel, tokenizer: Bundle, first: int | None, texts: list[str], step: str
) -> float | None:
    if not (network.is_causal and texts) or first is None:
        return None
    progress.begin(step, sum(len(text.encode()) for text in texts))
    return loss.bits_per_byte(network, tokenizer, first, texts)


def _tokenizer_warnings(folder: Path, new: Bundle, held_out: list[list[int]]) -> Iterator[Notice]:
    reloaded = AutoTokenizer.from_pretrained(folder)
    if any(reloaded(text)["input_ids"] != new.engine.encode(text).ids for text in PROBES):
        yield Notice(
            "other_ids",
            "For this type of model, AutoTokenizer rebuilds the tokenizer and gives other ids. "
            "Load it with PreTrainedTokenizerFast.from_pretrained.",
        )
    if (unknown := sum(ids.count(new.unk_id) for ids in held_out if new.unk_id is not None)) > 0.01 * sum(
        map(len, held_out)
    ):
        yield Notice(
            "many_unknown", f"{unknown:,} held-out tokens are UNK, which hides text, and so flatters the figures."
        )


def adapt(store: Store, found: FoundTokenizer, model: str, folder: str, *, tune: int, untie: bool) -> Adapted:
    if not isinstance(tune, int) or not 0 <= tune <= _MOST_TUNED:
        raise InputError(f"--tune takes a number of tokens, up to {_MOST_TUNED:,}; try 200 for each new token.")
    new, (training, held_out) = found.bundle.with_pad(), _texts(store, found, needed=bool(tune))
    if tune and not training:
        raise InputError(f"--tune needs a registered version's corpus, and {found.name} has none.")
    with _staged(folder, new) as staged, torch.no_grad():
        progress.begin("Loading the model")
        path = model if os.path.exists(model) else local_path(model)
        original = find_tokenizer(Path(path) if path else model, store)
        old, commit = original.bundle, original.commit
        network = LoadedModel(path or model.partition("@")[0], commit)
        ids, tables = IdMapping(old, new, network.rows), tables_of(network, untie=untie)
        proof, first = Proof(network, ids, tables, [_PLAIN_TEXT, *held_out[:2]]), loss.opener(old)
        before = _bits_per_byte(network, old, first, held_out, "Measuring the original")
        tuned = _fill(network, ids, tables, training, tune)

        progress.begin("Saving and proving")
        warnings = [*ids.warnings((found.manifest.recipe.get("mode") or "retrain") if found.manifest else None, model)]
        warnings += saving.save(network, ids, tables, staged, untie=untie)
        device = network.device
        del network
        proof.check(network := LoadedModel(str(staged), device=device))
        after = _bits_per_byte(
            network, new, first if first is None else ids.moved(first), held_out, "Measuring the result"
        )
        was, now = (compat.ids(it.engine, held_out, add_special_tokens=False) for it in (old, new))
        warnings += _tokenizer_warnings(staged, new, now)
    if found.manifest and (why := why_no_text(store, found.manifest)):
        warnings.append(Notice("no_text", f"{why} So nothing was measured."))
    if tune and not tuned:
        warnings.append(Notice("nothing_tuned", "Nothing was tuned: the corpus holds no new token."))
    return Adapted(
        ref=found.name,
        model=model,
        folder=folder,
        commit=commit,
        vocab_size=new.size,
        rows_kept=len(ids.shared),
        rows_new=len(ids.fresh),
        rows_to_learn=sum(bool(ids.pieces[at]) for at in ids.fresh),
        new_controls=ids.new_controls,
        keeps_ids=ids.keeps_ids,
        tuned_tokens=tuned,
        documents=len(held_out),
        tokens=BeforeAndAfter(before=sum(map(len, was)), after=sum(map(len, now))) if held_out else None,
        bits_per_byte=BeforeAndAfter(before=before, after=after) if before and after else None,
        **as_fields(warnings),
    )
