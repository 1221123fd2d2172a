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

CONFIG, GENERATION = "config.json", "generation_config.json"
_ID_KEYS = ("_token_id", "_token_ids", "_token_index", "suppress_tokens")
_SHARD_SIZE = "5GB"


def renumbered(settings: Json, moved: Callable[[int], int | None]) -> Json:
    """With every token id replaced. A rule about a token that is gone is left out."""

    def each(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(each, value))
        return moved(value) if isinstance(value, int) and value >= 0 else value

    def changed(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return renumbered(value, moved)
        if not isinstance(value, list):
            return each(value) if key.endswith(_ID_KEYS) else value
        if key.endswith(_ID_KEYS):
            return [at for at in each(value) if at is not None] or None
        if key.endswith("_words_ids"):
            return [ids for ids in each(value) if None not in ids] or None
        if key == "sequence_bias":
            return [[each(ids), bias] for ids, bias in value if None not in each(ids)] or None
        if key == "forced_decoder_ids":
            return [[place, each(at)] for place, at in value]
        return value

    return {key: changed(key, value) for key, value in settings.items()}


def _with_new_roles(settings: Json, ids: IdMapping) -> Json:
    """If the tokenizer now ends or starts a text with another token, the model must know. It stops at either EOS."""
    changes: Json = {}
    for role in ("bos", "eos"):
        now, key = ids.new.role_id(role), f"{role}_token_id"
        was = settings.get(key)
        listed = was if isinstance(was, list) else [was]
        if None not in (now, was) and now not in listed and ids.new.roles[role] != ids.old.roles.get(role):
            changes[key] = [now, *listed] if role == "eos" and "model_type" not in settings else now
    return settings | changes


def _shifted_positions(network: LoadedModel, pad: int) -> dict[str, Tensor]:
    """RoBERTa's kind counts positions from its pad id, so their rows must move with it. MPNet always counts from 1."""
    shifted = {}
    for name, module in network.model.named_modules():
        was = getattr(module, "padding_idx", None) if name.endswith("position_embeddings") else None
        if was not in (None, pad) and network.config.model_type != "mpnet":
            shifted[f"{name}.weight"] = torch.cat(
                [module.weight.new_zeros(pad, module.weight.shape[1]), module.weight[was:]]
            )
    return shifted


def _for_the_new_tokenizer(tensor: Tensor, rows: int, ids: IdMapping, tables: list[EmbeddingTable]) -> Tensor:
    """A tensor that the model's class does not load. If it has a row for each token, it gets the new ones too."""
    if rows not in tensor.shape:
        return tensor.contiguous()
    axis = tensor.shape.index(rows)
    by_token = tensor.movedim(axis, 0)
    own = EmbeddingTable([], [-1, *by_token.shape[1:]], by_token.reshape(rows, -1), is_input=False, is_output=False)
    copied = (table for table in tables if torch.equal(table.old.to("cpu", tensor.dtype), own.old))
    if (source := next(copied, None)) is not None:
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
            converted[key] = (
                tensor,
                tensor.to("cpu", network.stored_types[name], copy=untie and ids.new.size in tensor.shape),
            )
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


def _save_settings(network: LoadedModel, ids: IdMapping, folder: Path, changes: Json, *, untie: bool) -> set[int]:
    """Returns the old ids that they named, and that have no new one."""
    lost: set[int] = set()

    def moved(was: int) -> int | None:
        if (now := ids.moved(was)) is None:
            lost.add(was)
        return now

    config = network.json(CONFIG) or {}
    language = config["text_config"] if config.get("text_config") else config
    # Ids that the file leaves to the class's defaults must move too.
    language |= {key: it for key, it in network.config.to_dict().items() if key.endswith(_ID_KEYS) and it is not None}
    config = _with_new_roles(renumbered(config, moved), ids)
    for part in filter(None, [config, config.get("text_config")]):
        part |= changes if "vocab_size" in part or part is config.get("text_config", config) else {}
        part |= {"tie_word_embeddings": False} if untie and "t5" not in network.config.model_type else {}
    config.pop("tokenizer_class", None)
    _write(folder / CONFIG, config)
    if (generation := network.json(GENERATION)) is not None:
        _write(
            folder / GENERATION,
            _with_new_roles(renumbered(generation, moved), ids) | {"pad_token_id": changes["pad_token_id"]},
        )
    for name in PROCESSOR_FILES:
        if (settings := network.json(name)) and (changed := renumbered(settings, moved)) != settings:
            _write(folder / name, changed)
    return lost


def _copy_files(original: OriginalFolder, ids: IdMapping, folder: Path) -> None:
    for name in original.carried_over():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original.path / name, folder / name)
    # The model's own card has its licence.
    write_files(
        folder, {name: it for name, it in ids.new.files.items() if not (name == CARD and (folder / CARD).exists())}
    )
    if (folder / TEMPLATE).exists() and isinstance(template := ids.new.config.get("chat_template"), str):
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
    """Returns warnings."""
    pad = ids.new.role_id("pad") or 0
    changes: Json = {**dict.fromkeys(network.architecture.size_keys, ids.new.size), "pad_token_id": pad}
    if positions := _shifted_positions(network, pad):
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
