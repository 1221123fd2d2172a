"""Protected terms for a program that drops `ignore_merges`, as Qwen2's tokenizer class and much of llama.cpp do."""

import json
from contextlib import suppress

from tokenloom.tokenizer.bundle import Bundle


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
    flags = {"lstrip": False, "rstrip": False, "normalized": True, "special": False}
    added = [{"id": key, "content": text, "single_word": text[0].isalnum(), **flags} for key, text in texts.items()]
    document = bundle.document | {
        "added_tokens": sorted([*bundle.added.values(), *added], key=lambda token: token["id"]),
        "model": model | {"vocab": {texts.get(key, token): key for token, key in model["vocab"].items()}},
    }
    return bundle.changed(json.dumps(document, ensure_ascii=False).encode()) if texts else bundle, list(texts.values())
