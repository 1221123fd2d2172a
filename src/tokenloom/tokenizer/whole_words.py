"""Protected terms for a program that drops `ignore_merges`, as most tokenizer classes and much of llama.cpp do."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise

from tokenloom.tokenizer.bundle import Bundle, Json


def merged(word: str, ranks: Mapping[tuple[str, ...], int]) -> list[str]:
    """The tokens that BPE's merges make of a word."""
    parts = list(word)
    while True:
        candidates = [(ranks[pair], place) for place, pair in enumerate(pairwise(parts)) if pair in ranks]
        if not candidates:
            return parts
        _, place = min(candidates)
        parts[place : place + 2] = [parts[place] + parts[place + 1]]


def with_merges_to(model: Json, entries: Iterable[str]) -> Json:
    """A BPE model in which merges lead to these entries, so that it needs no `ignore_merges`.

    If " referendums" is now " refer", "end" and "ums", that takes two merges and one more token.
    """
    ids = dict(model["vocab"])
    ranks = {tuple(pair): rank for rank, pair in enumerate(model["merges"])}
    merges = list(model["merges"])
    unused_ids = max(ids.values()) + 1 - len(ids)

    def id_of(token: str) -> int:
        return int(ids.setdefault(token, unused_ids + len(ids)))

    for entry in entries:
        parts = merged(entry, ranks)
        while len(parts) > 1:
            # Late tokens are rare, so their pair stands in the fewest other words.
            left, right = max(pairwise(parts), key=lambda pair: id_of(pair[0]) + id_of(pair[1]))
            ranks[left, right] = len(merges)
            merges.append([left, right])
            id_of(left + right)  # adds the token, if it is new
            parts = merged(entry, ranks)
    return model | {"vocab": ids, "merges": merges, "ignore_merges": False}


def as_added_tokens(bundle: Bundle) -> tuple[Bundle, list[str]]:
    """Turns each entry that no merge leads to into an added token with the same id. Returns their texts too."""
    model = bundle.document["model"]
    if not (bundle.is_byte_level and model.get("ignore_merges")):
        return bundle, []
    in_merges = {token for pair in model["merges"] for token in (*pair, "".join(pair))}
    texts: dict[int, str] = {}
    for token, token_id in model["vocab"].items():
        if len(token) > 1 and token not in in_merges and token_id not in bundle.added:
            with suppress(UnicodeDecodeError):
                text = bundle.spelling(token_id).decode()
                # An added token skips the byte-level mapping, and some would decode as other text.
                if bundle.engine.decoder.decode([text]) == text and bundle.vocab.get(text, token_id) == token_id:
                    texts[token_id] = text
    if not texts:
        return bundle, []
    flags = {"lstrip": False, "rstrip": False, "normalized": True, "special": False}
    added = [
        {"id": token_id, "content": text, "single_word": text[0].isalnum(), **flags} for token_id, text in texts.items()
    ]
    vocab = {texts.get(token_id, token): token_id for token, token_id in model["vocab"].items()}
    document = bundle.document | {
        "added_tokens": sorted([*bundle.added.values(), *added], key=lambda token: token["id"]),
        "model": model | {"vocab": vocab},
    }
    return bundle.changed(json.dumps(document, ensure_ascii=False).encode()), list(texts.values())
