"""A byte-level BPE as tiktoken's ranks, with its pattern and special tokens."""

import base64
import json
from collections.abc import Sequence

import tiktoken

from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.errors import RefusedError
from tokenloom.exports.output import ExportedFiles
from tokenloom.notices import Notice
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS, Bundle, bytes_of, steps_of
from tokenloom.tokenizer.probes import PROBES


def _refuse(why: str) -> RefusedError:
    return RefusedError(f"tiktoken would give other ids than this tokenizer: {why}.")


def _split_pattern(bundle: Bundle) -> str:
    if bundle.kind != "BPE" or not bundle.is_byte_level:
        raise _refuse("it is not a byte-level BPE")
    if steps_of(bundle.document["normalizer"]) and not TextPipeline.of(bundle).composes:
        raise _refuse("it has a normalizer")
    *splits, mapping = steps_of(bundle.document["pre_tokenizer"])
    if TextPipeline.of(bundle).adds_space:
        raise _refuse("it adds a space before the text")
    if not splits and mapping.get("use_regex", True):
        return patterns.GPT2
    if len(splits) != 1 or mapping.get("use_regex", True) or splits[0].get("behavior") != "Isolated":
        raise _refuse("it has more pre-tokenizers than one pattern")
    pattern = str(splits[0]["pattern"].get("Regex", ""))
    if not pattern or patterns.has_counted_plus(pattern):
        raise _refuse("its pattern means something else to tiktoken's regex engine")
    return pattern


def export(bundle: Bundle, texts: Sequence[str]) -> ExportedFiles:
    pattern, model = _split_pattern(bundle), bundle.document["model"]
    if not set(BYTE_CHARACTERS) <= set(bundle.vocab):
        raise _refuse("some bytes have no token")
    merged = [bundle.vocab["".join(pair)] for pair in model["merges"]]
    if merged != sorted(merged):
        raise _refuse("its ids do not follow the order of its merges, and tiktoken merges by id")
    specials = {token["content"]: at for at, token in bundle.added.items()}
    ranks = {bytes_of(token): at for token, at in model["vocab"].items() if at not in bundle.added}
    try:
        encoding = tiktoken.Encoding("export", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials)
    except ValueError as error:
        raise _refuse(f"its pattern does not compile there ({error})") from None
    # Each token's own text shows up entries that tiktoken would build inside other words.
    spelled = [f"{word}s x{word}" for word in (token.decode(errors="ignore") for token in ranks)]
    proof = [*PROBES, *texts, *spelled, *(f"a {token} b" for token in specials)]
    notes = []
    if TextPipeline.of(bundle).composes:
        proof = list(map(bundle.engine.normalizer.normalize_str, proof))
        notes.append(Notice("needs_nfc", "tiktoken does not normalise, so give it text in NFC."))
    for text, ours in zip(proof, bundle.engine.encode_batch_fast(proof, add_special_tokens=False), strict=True):
        if encoding.encode(text, allowed_special="all") != ours.ids:
            raise _refuse(f"they differ on {text[:60]!r}")
    lines = (b"%s %d\n" % (base64.b64encode(token), at) for token, at in sorted(ranks.items(), key=lambda it: it[1]))
    settings = json.dumps({"pat_str": pattern, "special_tokens": specials}, indent=2, ensure_ascii=False)
    return ExportedFiles({"tokenizer.tiktoken": b"".join(lines), "tiktoken.json": settings.encode()}, notes)
