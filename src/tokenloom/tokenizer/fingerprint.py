"""A tokenizer's fingerprint: a hash of what it does, whoever saved its files. Tokenizers that share one are twins.

transformers writes the same behaviour in several ways, so each part is first brought into one form.
"""

from typing import Any

from tokenloom.records.base import key_of
from tokenloom.tokenizer.bundle import ROLES, Bundle, Json, steps_of
from tokenloom.tokenizer.whole_words import merged

# These decide the ids of a text. The other parts are about decoding, padding and chats.
DECIDING_IDS = ("vocabulary", "model", "added tokens", "normalizer", "pre-tokenizer", "template")
_MATCHING_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_WITHOUT_EFFECT = ("trim_offsets",)  # on ids and text


def _step(step: Json) -> Json:
    """A step without the settings that do nothing. One that is off means what a missing one does."""
    return {key: value for key, value in step.items() if value and key not in _WITHOUT_EFFECT}


def _decoder(component: Json | None) -> list[Json]:
    """The decoder's steps. ByteLevel has settings for all its uses, and none of them bears on decoding."""
    return [{"type": "ByteLevel"} if step["type"] == "ByteLevel" else _step(step) for step in steps_of(component)]


def _template(bundle: Bundle) -> list[list[int]]:
    """What the tokenizer puts around one text and around two. Several kinds of post-processor can do the same."""
    layouts: list[list[Any]] = [["A"], ["A", "B"]]
    for step in steps_of(bundle.document["post_processor"]):
        if step["type"] == "TemplateProcessing":
            layouts = [_layout(step, "single"), _layout(step, "pair")]
        elif step["type"] in ("BertProcessing", "RobertaProcessing"):
            start, end = step["cls"][1], step["sep"][1]
            between = [end] if step["type"] == "BertProcessing" else [end, end]
            layouts = [[start, "A", end], [start, "A", *between, "B", end]]
    return layouts


def _layout(template: Json, kind: str) -> list[Any]:
    """A template as a flat list: "A" and "B" for the texts, and the ids of its special tokens."""
    layout = []
    for piece in template[kind]:
        if "Sequence" in piece:
            layout.append(piece["Sequence"]["id"])
        else:
            layout.extend(template["special_tokens"][piece["SpecialToken"]["id"]]["ids"])
    return layout


def _has_entry_beyond_its_merges(bundle: Bundle, merges: list[tuple[str, ...]]) -> bool:
    """Whether the vocabulary has an entry that its merges do not make. Only then does `ignore_merges` change an id."""
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    entries = [token for token, token_id in bundle.document["model"]["vocab"].items() if token_id not in bundle.added]
    return any(len(merged(entry, ranks)) > 1 for entry in reversed(entries))  # protected terms come last


def _model(bundle: Bundle) -> Json:
    model = bundle.document["model"]
    settings = _step({key: value for key, value in model.items() if key not in ("vocab", "merges")})
    if bundle.kind == "Unigram":  # JSON may cost a score its last digit
        settings["scores"] = [f"{score:.9g}" for _, score in model["vocab"]]
    if bundle.kind == "BPE":
        merges = [tuple(pair.split(" ") if isinstance(pair, str) else pair) for pair in model["merges"]]
        settings["merges"] = merges
        if settings.get("ignore_merges") and not _has_entry_beyond_its_merges(bundle, merges):
            del settings["ignore_merges"]
    return settings


def parts_of(bundle: Bundle) -> dict[str, str]:
    """A hash of each part, by the name that a message gives it."""
    document, config = bundle.document, bundle.config
    parts = {
        "vocabulary": sorted((token_id, token) for token, token_id in bundle.vocab.items()),
        "model": _model(bundle),
        "added tokens": [
            (token_id, [token[flag] for flag in _MATCHING_FLAGS]) for token_id, token in sorted(bundle.added.items())
        ],
        "normalizer": list(map(_step, steps_of(document["normalizer"]))),
        "pre-tokenizer": list(map(_step, steps_of(document["pre_tokenizer"]))),
        "template": _template(bundle),
        "decoder": _decoder(document["decoder"]),
        "special tokens' roles": ([bundle.role_token(role) for role in ROLES], bundle.named_tokens),
        "chat template": config.get("chat_template"),
        "padding": [config.get(side) == "left" for side in ("padding_side", "truncation_side")],
    }
    return {name: key_of(part) for name, part in parts.items()}


def fingerprint_of(bundle: Bundle) -> str:
    return key_of(parts_of(bundle))


def differences(one: Bundle, other: Bundle) -> list[str]:
    """The names of the parts in which two tokenizers differ."""
    theirs = parts_of(other)
    return [name for name, part in parts_of(one).items() if part != theirs[name]]
