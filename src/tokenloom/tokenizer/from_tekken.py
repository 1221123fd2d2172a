"""Converts Mistral's `tekken.json`: tiktoken ranks, which follow a block of special tokens."""

import base64
import json
from collections.abc import Mapping

from tokenloom.tokenizer import from_tiktoken
from tokenloom.tokenizer.bundle import TOKENIZER
from tokenloom.tokenizer.folders import TEKKEN

# The first files do not list their special tokens. These are the names that the package mistral-common gives them.
_FIRST_SPECIALS = [
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]"),
    *("[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]"),
    *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
]


def convert(files: Mapping[str, bytes], _: str | None) -> dict[str, bytes]:
    """Replaces the tekken.json among the files with a tokenizer.json.

    transformers' own converter for this file needs mistral-common, so the one for tiktoken serves.
    """
    document = json.loads(files[TEKKEN])
    size = document["config"]["default_vocab_size"]
    special_count = document["config"]["default_num_special_tokens"]
    entries = document["vocab"][: size - special_count]
    ranks = {base64.b64decode(entry["token_bytes"]): special_count + entry["rank"] for entry in entries}
    listed = {entry["rank"]: entry["token_str"] for entry in document.get("special_tokens") or ()}
    names = listed or dict(enumerate(_FIRST_SPECIALS))
    specials = {names.get(token_id, f"<SPECIAL_{token_id}>"): token_id for token_id in range(special_count)}
    data = from_tiktoken.tokenizer_json(ranks, document["config"]["pattern"], specials)
    return {name: content for name, content in files.items() if name != TEKKEN} | {TOKENIZER: data}
