"""Writes the adapted model's folder.

The configuration is the original's file with a few keys changed. One that transformers writes anew can mean something
else to its other versions, and for Flan-T5 it ties rows that were apart.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig

from tokenloom.adapting import weight_files
from tokenloom.adapting.embeddings import EmbeddingTable
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import LoadedModel, Tensor
from tokenloom.adapting.original import PROCESSOR_FILES, TEMPLATE, OriginalFolder
from tokenloom.notices import Notice
from tokenloom.tokenizer.bundle import CARD, Json, write_files

CONFIG = "config.json"
GENERATION = "generation_config.json"
_ID_KEYS = ("_token_id", "_token_ids", "_token_index", "suppress_tokens")
_SHARD_SIZE = "5GB"


def renumbered(settings: Json, moved: Callable[[int], int | None]) -> Json:
    """The settings with every token id replaced by its new one. A rule about a token that is gone is left out."""

    def new_ids(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(new_ids, value))
        return moved(value) if isinstance(value, int) and value >= 0 else value

    def changed(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return renumbered(value, moved)
        if not isinstance(value, list):
            return new_ids(value) if key.endswith(_ID_KEYS) else value
        if key.endswith(_ID_KEYS):
            return [token_id for token_id in new_ids(value) if token_id is not None] or None
        if key.endswith("_words_ids"):
            return [ids for ids in new_ids(value) if None not in ids] or None
        if key == "sequence_bias":
            return [[new_ids(ids), bias] for ids, bias in value if None not in new_ids(ids)] or None
        if key == "forced_decoder_ids":
            return [[place, new_ids(token_id)] for place, token_id in value]
        return value

    return {key: changed(key, value) for key, value in settings.items()}


def _with_new_roles(settings: Json, ids: IdMapping) -> Json:
    """Updates the settings if the tokenizer now starts or ends a text with another token.

    Generation then stops at either EOS.
    """
    changes: Json = {}
    for role in ("bos", "eos"):
        key = f"{role}_token_id"
        new_id = ids.new.role_id(role)
        stated = settings.get(key)
        if new_id is None or stated is None:
            continue
        listed = stated if isinstance(stated, list) else [stated]
        if new_id in listed or ids.new.role_token(role) == ids.old.role_token(role):
            continue
        if role == "eos" and "model_type" not in settings:  # these are the settings for generation
            changes[key] = [new_id, *listed]
        else:
            changes[key] = new_id
    return settings | changes


def _shifted_positions(network: LoadedModel, pad: int) -> dict[str, Tensor]:
    """The position embeddings that change with the pad id, by name.

    RoBERTa's kind counts positions from its pad id, so their rows must move with it. MPNet always counts from 1.
    """
    shifted = {}
    for name, module in network.model.named_modules():
        if not name.endswith("position_embeddings"):
            continue
        old_pad = getattr(module, "padding_idx", None)
        if old_pad not in (None, pad) and network.config.model_type != "mpnet":
            unused = module.weight.new_zeros(pad, module.weight.shape[1])
            shifted[f"{name}.weight"] = torch.cat([unused, module.weight[old_pad:]])
    return shifted


def _for_the_new_tokenizer(tensor: Tensor, rows: int, ids: IdMapping, tables: list[EmbeddingTable]) -> Tensor:
    """Adapts a tensor that the model's class does not load. If it has a row for each token, it gets the new ones."""
    if rows not in tensor.shape:
        return tensor.contiguous()
    axis = tensor.shape.index(rows)
    by_token = tensor.movedim(axis, 0)
    own = EmbeddingTable([], [-1, *by_token.shape[1:]], by_token.reshape(rows, -1), is_input=False, is_output=False)
    copied = (table for table in tables if torch.equal(table.old.to("cpu", tensor.dtype), own.old))
    source = next(copied, None)
    if source is not None:
        own.fresh = source.fresh.cpu()
    else:
        own.fresh = own.mixed([ids.pieces[token_id] for token_id in ids.fresh], ids.old.size)
    return own.whole(ids).movedim(0, axis).contiguous()


def _write(path: Path, settings: Json) -> None:
    path.write_text(json.dumps(settings, indent=2, sort_keys=True) + "\n")


def _save_weights(
    network: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable], folder: Path, positions: Json, *, untie: bool
) -> None:
    weights = network.model.state_dict() | positions
    for table in tables:
        weights |= dict.fromkeys(table.names, table.whole(ids))
    # Tensors that are one must stay one, or they would be stored twice. Untied, each name needs a copy of its own.
    converted: dict[object, tuple[Tensor, Tensor]] = {}  # the source is held, so that its address is not used again
    for name, tensor in weights.items():
        key = name if untie else (tensor.data_ptr(), tensor.shape)
        if key not in converted:
            needs_copy = untie and ids.new.size in tensor.shape
            converted[key] = (tensor, tensor.to("cpu", network.stored_types[name], copy=needs_copy))
        weights[name] = converted[key][1]
    network.model.generation_config = GenerationConfig()  # saving refuses many that loading accepts
    network.model.save_pretrained(folder, state_dict=weights, max_shard_size=_SHARD_SIZE)
    (folder / GENERATION).unlink(missing_ok=True)
    # Another program may need what this class has no place for, such as BERT's pooler or Qwen3.5's `mtp.*`.
    unloaded = {
        name: _for_the_new_tokenizer(tensor, network.rows, ids, tables)
        for name, tensor in weight_files.lacking_in(folder, network.folder, network.model)
    }
    if unloaded:
        weight_files.append(folder, unloaded)


def _new_config(
    network: LoadedModel, ids: IdMapping, moved: Callable[[int], int | None], changes: Json, *, untie: bool
) -> Json:
    """The original's config.json, with new token ids, and with `changes` to its language model."""
    config = network.json(CONFIG) or {}
    language = config.get("text_config") or config
    # Ids that the file leaves to the class's defaults must move too.
    for key, value in network.config.to_dict().items():
        if key.endswith(_ID_KEYS) and value is not None:
            language[key] = value
    config = _with_new_roles(renumbered(config, moved), ids)
    for part in filter(None, [config, config.get("text_config")]):
        if "vocab_size" in part or part is config.get("text_config", config):
            part.update(changes)
        if untie and "t5" not in network.config.model_type:
            part["tie_word_embeddings"] = False
    config.pop("tokenizer_class", None)
    return config


def _save_settings(network: LoadedModel, ids: IdMapping, folder: Path, changes: Json, *, untie: bool) -> set[int]:
    """Writes the files of settings with the new ids. Returns the old ids that they named, and that have no new one."""
    lost: set[int] = set()

    def moved(old_id: int) -> int | None:
        new_id = ids.moved(old_id)
        if new_id is None:
            lost.add(old_id)
        return new_id

    _write(folder / CONFIG, _new_config(network, ids, moved, changes, untie=untie))
    generation = network.json(GENERATION)
    if generation is not None:
        generation = _with_new_roles(renumbered(generation, moved), ids)
        _write(folder / GENERATION, generation | {"pad_token_id": changes["pad_token_id"]})
    for name in PROCESSOR_FILES:
        settings = network.json(name) or {}
        changed = renumbered(settings, moved)
        if changed != settings:
            _write(folder / name, changed)
    return lost


def _copy_files(original: OriginalFolder, ids: IdMapping, folder: Path) -> None:
    """Copies the original's other files, and writes the new tokenizer's."""
    for name in original.carried_over():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original.path / name, folder / name)
    tokenizer_files = dict(ids.new.files)
    if CARD in tokenizer_files and (folder / CARD).exists():  # the model's own card has its licence
        del tokenizer_files[CARD]
    write_files(folder, tokenizer_files)
    template = ids.new.config.get("chat_template")
    if (folder / TEMPLATE).exists() and isinstance(template, str):
        (folder / TEMPLATE).write_bytes(template.encode())


def save(
    original: OriginalFolder,
    network: LoadedModel,
    ids: IdMapping,
    tables: list[EmbeddingTable],
    folder: Path,
    *,
    untie: bool,
) -> list[Notice]:
    """Writes the adapted model's weights, tokenizer and settings to `folder`. Returns warnings."""
    pad = ids.new.role_id("pad") or 0
    changes: Json = {**dict.fromkeys(network.architecture.size_keys, ids.new.size), "pad_token_id": pad}
    positions = _shifted_positions(network, pad)
    if positions:
        changes["max_position_embeddings"] = max(map(len, positions.values()))
    _save_weights(network, ids, tables, folder, positions, untie=untie)
    _copy_files(original, ids, folder)
    lost = _save_settings(network, ids, folder, changes, untie=untie)

    warnings = {}
    if lost:
        warnings["settings_dropped"] = (
            f"The model's settings named tokens that this version lacks, and now do not: ids {sorted(lost)}."
        )
    if not original.is_whole:
        warnings["files_left_out"] = (
            "The Hub was out of reach, so only the original's files that were in the cache were copied. "
            "Run again online to be sure of all."
        )
    if network.missing:
        warnings["weights_missing"] = (
            f"The original lacks some weights, which are random here: {', '.join(network.missing[:5])}."
        )
    return [Notice(kind, text) for kind, text in warnings.items()]
