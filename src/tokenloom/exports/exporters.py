"""A tokenizer in other libraries' formats. One line in EXPORTERS a format."""

import base64
import json
from collections.abc import Callable, Sequence

from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.errors import InputError, RefusedError
from tokenloom.evaluation.checks import PROBES
from tokenloom.notices import Notice, as_fields
from tokenloom.registry.find import FoundTokenizer
from tokenloom.registry.version_text import proof_texts
from tokenloom.registry.versions import why_no_text
from tokenloom.reporting.deliveries import Exported
from tokenloom.storage.store import Store
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS, Bundle, bytes_of, steps_of, write_files

_PROOF_BYTES = 1_000_000
Export = tuple[dict[str, bytes], list[Notice]]  # files and warnings


def _vocab(bundle: Bundle, _: Sequence[str]) -> Export:
    tokens = sorted(bundle.vocab, key=bundle.vocab.__getitem__)
    if bundle.kind == "BPE":
        merges = bundle.document["model"]["merges"]
        if any(character in part for pair in merges for part in pair for character in " \n\r"):
            raise RefusedError("merges.txt cannot hold this tokenizer: some tokens have a space or a line break.")
        lines = ["#version: 0.2", *(" ".join(pair) for pair in merges)]
        vocab = json.dumps({token: bundle.vocab[token] for token in tokens}, ensure_ascii=False)
        return {"vocab.json": vocab.encode(), "merges.txt": "".join(f"{line}\n" for line in lines).encode()}, []
    if bundle.kind != "WordPiece":
        raise RefusedError(f"A list of tokens would lose this {bundle.kind} model's scores. Use `tokenloom pull`.")
    if len(tokens) != bundle.size or any("\n" in token or "\r" in token for token in tokens):
        raise RefusedError("vocab.txt cannot hold this tokenizer: its lines would not match the ids.")
    return {"vocab.txt": "".join(f"{token}\n" for token in tokens).encode()}, []


def _refuse(why: str) -> RefusedError:
    return RefusedError(f"tiktoken would give other ids than this tokenizer: {why}.")


def _split_pattern(bundle: Bundle) -> str:
    if bundle.kind != "BPE" or not bundle.is_byte_level:
        raise _refuse("it is not a byte-level BPE")
    if steps_of(bundle.document["normalizer"]):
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


def _tiktoken(bundle: Bundle, texts: Sequence[str]) -> Export:
    import tiktoken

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
    for text, ours in zip(proof, bundle.engine.encode_batch_fast(proof, add_special_tokens=False), strict=True):
        if encoding.encode(text, allowed_special="all") != ours.ids:
            raise _refuse(f"they differ on {text[:60]!r}")
    lines = (b"%s %d\n" % (base64.b64encode(token), at) for token, at in sorted(ranks.items(), key=lambda it: it[1]))
    settings = json.dumps({"pat_str": pattern, "special_tokens": specials}, indent=2, ensure_ascii=False)
    return {"tokenizer.tiktoken": b"".join(lines), "tiktoken.json": settings.encode()}, []


def _gguf(bundle: Bundle, texts: Sequence[str]) -> Export:
    from tokenloom.exports import gguf

    return gguf.export(bundle, texts)


# Each is given held-out text, on which to prove that the ids stay the same.
EXPORTERS: dict[str, Callable[[Bundle, Sequence[str]], Export]] = {
    "tiktoken": _tiktoken,
    "gguf": _gguf,
    "vocab": _vocab,
}


def export(store: Store, found: FoundTokenizer, folder: str, kind: str) -> Exported:
    if kind not in EXPORTERS:
        raise InputError(f"There is no format {kind!r}. Choose one of {', '.join(EXPORTERS)}.")
    held_out = proof_texts(store, found.manifest, _PROOF_BYTES) if found.manifest and kind != "vocab" else []
    files, warnings = EXPORTERS[kind](found.bundle, held_out)
    if kind != "vocab" and found.manifest and (why := why_no_text(store, found.manifest)):
        warnings.append(Notice("no_text", f"{why} So the ids were proved only on the vocabulary's own words."))
    write_files(folder, files)
    return Exported(ref=found.name, path=folder, files=tuple(files), **as_fields(warnings))
