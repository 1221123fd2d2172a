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
    """The one pattern by which the tokenizer splits text. One that does anything more to a text is refused."""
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


def _prove(bundle: Bundle, encoding: tiktoken.Encoding, texts: list[str]) -> list[Notice]:
    """Checks that tiktoken gives the tokenizer's ids for the texts, and returns warnings."""
    notes = []
    if TextPipeline.of(bundle).composes:
        texts = list(map(bundle.engine.normalizer.normalize_str, texts))
        notes.append(Notice("needs_nfc", "tiktoken does not normalise, so give it text in NFC."))
    for text, ours in zip(texts, bundle.engine.encode_batch_fast(texts, add_special_tokens=False), strict=True):
        if encoding.encode(text, allowed_special="all") != ours.ids:
            raise _refuse(f"they differ on {text[:60]!r}")
    return notes


def export(bundle: Bundle, texts: Sequence[str]) -> ExportedFiles:
    """Makes the file of ranks and its settings, and proves that tiktoken gives the same ids from them."""
    pattern = _split_pattern(bundle)
    model = bundle.document["model"]
    if not set(BYTE_CHARACTERS) <= set(bundle.vocab):
        raise _refuse("some bytes have no token")
    merged = [bundle.vocab["".join(pair)] for pair in model["merges"]]
    if merged != sorted(merged):
        raise _refuse("its ids do not follow the order of its merges, and tiktoken merges by id")
    specials = {token["content"]: token_id for token_id, token in bundle.added.items()}
    ranks = {bytes_of(token): token_id for token, token_id in model["vocab"].items() if token_id not in bundle.added}
    try:
        encoding = tiktoken.Encoding("export", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials)
    except ValueError as error:
        raise _refuse(f"its pattern does not compile there ({error})") from None
    # Each token's own text shows up entries that tiktoken would build inside other words.
    words = (token.decode(errors="ignore") for token in ranks)
    spelled = [f"{word}s x{word}" for word in words]
    notes = _prove(bundle, encoding, [*PROBES, *texts, *spelled, *(f"a {token} b" for token in specials)])

    lines = (b"%s %d\n" % (base64.b64encode(token), ranks[token]) for token in sorted(ranks, key=ranks.__getitem__))
    settings = json.dumps({"pat_str": pattern, "special_tokens": specials}, indent=2, ensure_ascii=False)
    return ExportedFiles({"tokenizer.tiktoken": b"".join(lines), "tiktoken.json": settings.encode()}, notes)
