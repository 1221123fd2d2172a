"""Converts a tiktoken rank file. It holds neither a pattern nor special tokens, so those must come from elsewhere."""

import base64
import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tiktoken
from transformers.convert_slow_tokenizer import TikTokenConverter

from tokenloom.errors import InputError
from tokenloom.records.base import sha256
from tokenloom.tokenizer import compat, patterns
from tokenloom.tokenizer.bundle import CONFIG, TOKENIZER, Json
from tokenloom.tokenizer.folders import RANKS, TIKTOKEN_SETTINGS
from tokenloom.tokenizer.probes import PLAIN_PROBES, PROBES

# Llama 3's rank file, and the special tokens that follow it, as Meta's package llama-models names them.
_LLAMA_3_DIGEST = "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55"
_LLAMA_3_SPECIALS = [
    *("begin_of_text", "end_of_text", "reserved_special_token_0", "reserved_special_token_1", "finetune_right_pad_id"),
    *("step_id", "start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", "image"),
    *(f"reserved_special_token_{number}" for number in range(2, 246)),
]


def _prove(data: bytes, ranks: dict[bytes, int], pattern: str) -> None:
    """Holds a converted tokenizer.json to tiktoken, on probes and on a sample of the vocabulary's own words."""
    encoding = tiktoken.Encoding("base", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    words = [token.decode(errors="ignore") for token in list(ranks)[::20]]
    texts = [*PLAIN_PROBES, *PROBES, *(f"x{word}s{word}" for word in words)]
    for text, ids in zip(texts, compat.ids(compat.parse(data), texts, add_special_tokens=False), strict=True):
        if encoding.encode_ordinary(text) != ids:
            raise InputError(f"once converted, it gives other ids than tiktoken for {text[:60]!r}")


def _known_settings(files: Mapping[str, bytes]) -> Json:
    """The pattern and the special tokens, if a file beside the ranks has them, or the ranks are Llama 3's."""
    if TIKTOKEN_SETTINGS in files:
        return dict(json.loads(files[TIKTOKEN_SETTINGS]))
    if sha256(files[RANKS]) != _LLAMA_3_DIGEST:
        return {}
    specials = {f"<|{name}|>": token_id for token_id, name in enumerate(_LLAMA_3_SPECIALS, 128_000)}
    return {"pat_str": patterns.CL100K, "special_tokens": specials, "pad_token": "<|finetune_right_pad_id|>"}


def tokenizer_json(ranks: dict[bytes, int], pattern: str, specials: Mapping[str, int]) -> bytes:
    """A tokenizer.json for these ranks, which is proved to give tiktoken's ids."""
    pattern = re.sub(r"(?<=\{\d,\d\})\+", "", pattern)  # possessive in tiktoken, and repeated in `tokenizers`
    with tempfile.TemporaryDirectory() as folder:
        lines = (b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())
        path = Path(folder, RANKS)
        path.write_bytes(b"".join(lines))
        converter: Any = TikTokenConverter(str(path), pattern)
        converter.load_tiktoken_bpe = lambda _: ranks  # tiktoken's own loader leaves a copy in a cache
        converter.additional_special_tokens = []  # transformers 4 needs a list
        converted = converter.converted()
    document = json.loads(converted.to_str())
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    for content, token_id in specials.items():
        # tiktoken has only special tokens, so an exported term is among them.
        is_special = bool(re.fullmatch(r"[<\[].+[>\]]", content))
        document["model"]["vocab"][content] = token_id
        document["added_tokens"].append({"id": token_id, "content": content, **flags, "special": is_special})
    # `tokenizers` numbers an added token by the count of the others, so a gap in the ids would give two tokens one id.
    vocab = document["model"]["vocab"]
    taken = set(vocab.values())
    vocab |= {f"<|unused_{token_id}|>": token_id for token_id in range(max(taken)) if token_id not in taken}
    data = json.dumps(document).encode()
    _prove(data, ranks, pattern)
    return data


def convert(files: Mapping[str, bytes], pattern: str | None) -> dict[str, bytes]:
    """Adds a tokenizer.json and its settings to the files."""
    known = _known_settings(files)
    config = json.loads(files.get(CONFIG, b"{}"))
    pattern = pattern or known.get("pat_str")
    if not pattern:
        raise InputError(
            "a tiktoken rank file does not hold its split pattern. Give that as pre_tokenizer or pattern, or put a "
            f"{TIKTOKEN_SETTINGS} with its pat_str and special_tokens beside the file"
        )
    ranks = {}
    for line in files[RANKS].splitlines():
        if line:
            token, rank = line.split()
            spelling = base64.b64decode(token)
            ranks[spelling] = int(rank)
    named = {token["content"]: int(key) for key, token in config.get("added_tokens_decoder", {}).items()}
    data = tokenizer_json(ranks, pattern, named or known.get("special_tokens", {}))
    roles = {}
    if not config:
        roles = {key: token for key, token in known.items() if key.endswith("_token")}
    return {**files, TOKENIZER: data, CONFIG: json.dumps(roles | config).encode()}
