"""Resizes a model's embeddings for another tokenizer."""

import os
from itertools import accumulate, chain
from typing import Any

from tokenloom.errors import InputError, needing
from tokenloom.evaluation.checks import PROBES
from tokenloom.registry.names import Found
from tokenloom.reporting.deliveries import Adapted
from tokenloom.tokenizer import hub
from tokenloom.tokenizer.bundle import Bundle
from tokenloom.tokenizer.token_map import token_map


def _load(name: str) -> Any:
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(name)
        # The class that it was saved from has its head; AutoModel would drop that.
        kind = getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)
        return kind.from_pretrained(name, dtype="auto")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model {name}: {str(error).splitlines()[0]}") from None


def _by_token(model: Any) -> list[Any]:
    """Every tensor with a row for each token. Tied ones appear twice, which does no harm."""
    head = model.get_output_embeddings()
    tensors = [model.get_input_embeddings().weight, getattr(head, "weight", None), getattr(head, "bias", None)]
    tensors += [model.final_logits_bias[0]] if hasattr(model, "final_logits_bias") else []
    return [tensor for tensor in tensors if tensor is not None]


def _means(rows: Any, mapping: list[list[int]], known: int) -> Any:
    import torch

    table = rows.detach().float().reshape(len(rows), -1)
    flat = torch.tensor(list(chain.from_iterable(mapping)), dtype=torch.long)
    offsets = torch.tensor([0, *accumulate(map(len, mapping))][:-1])
    means = torch.nn.functional.embedding_bag(flat, table, offsets, mode="mean")
    means[torch.tensor([not pieces for pieces in mapping])] = table[:known].mean(dim=0)
    return means.reshape(len(mapping), *rows.shape[1:]).to(rows.dtype)


def _renumber(config: Any, old: Bundle, new: Bundle) -> None:
    by_role = {old.role_id(role): new.role_id(role) for role in old.roles if role in new.roles}

    def moved(at: int) -> int | None:
        kept = new.vocab.get(old.engine.id_to_token(at)) if 0 <= at < old.size else None
        return by_role.get(at) if kept is None else kept

    for name, value in config.to_dict().items():
        if name.endswith("_token_id") and value is not None:
            setattr(config, name, list(map(moved, value)) if isinstance(value, list) else moved(value))
    config.pad_token_id = new.role_id("pad")


def adapt(found: Found, model_name: str, folder: str) -> Adapted:
    with needing("adapt-model", extra="models"):
        import torch
    from transformers import AutoTokenizer

    if os.path.isfile(folder):
        raise InputError(f"{folder} is a file. Give a folder.")
    new = found.bundle.with_pad()
    is_local = os.path.exists(model_name)
    old, model = (hub.from_path if is_local else hub.from_hub)(model_name), _load(model_name)
    rows = len(model.get_input_embeddings().weight)
    mapping = [[at for at in pieces if at < rows] for pieces in token_map(old, new)]
    # From the map and not from the resize, which would leave new ids on a padded matrix's untrained rows.
    filled = [_means(tensor, mapping, min(rows, old.size)) for tensor in _by_token(model)]
    model.resize_token_embeddings(new.size, mean_resizing=False)
    with torch.no_grad():
        for tensor, values in zip(_by_token(model), filled, strict=True):
            tensor.copy_(values)
    warnings = []
    if "roberta" in model.config.model_type and model.config.pad_token_id != new.role_id("pad"):
        warnings.append("The pad id changed, and this model counts its positions from it: they will be shifted.")
    for config in filter(None, [model.config, getattr(model, "generation_config", None)]):
        _renumber(config, old, new)
    new.save(folder)
    model.save_pretrained(folder)
    reloaded = AutoTokenizer.from_pretrained(folder)
    if any(reloaded(text)["input_ids"] != new.engine.encode(text).ids for text in PROBES):
        warnings.append(
            "For this type of model, AutoTokenizer rebuilds the tokenizer and gives other ids. "
            "Load it with PreTrainedTokenizerFast.from_pretrained."
        )
    kept = sum(token in old.vocab and mapping[at] == [old.vocab[token]] for token, at in new.vocab.items())
    return Adapted(
        ref=found.name,
        model=model_name,
        folder=folder,
        vocab_size=new.size,
        rows_kept=kept,
        rows_new=new.size - kept,
        warnings=tuple(warnings),
    )
