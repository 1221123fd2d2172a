"""A tokenizer as `vocab.txt`, or as `vocab.json` and `merges.txt`."""

import json
from collections.abc import Sequence

from tokenloom.errors import RefusedError
from tokenloom.exports.output import ExportedFiles
from tokenloom.tokenizer.bundle import Bundle


def _bpe_files(bundle: Bundle, tokens: list[str]) -> ExportedFiles:
    merges = bundle.document["model"]["merges"]
    parts = (part for pair in merges for part in pair)
    if any(" " in part or "\n" in part or "\r" in part for part in parts):
        raise RefusedError("merges.txt cannot hold this tokenizer: some tokens have a space or a line break.")
    lines = ["#version: 0.2", *(" ".join(pair) for pair in merges)]
    merges_text = "".join(f"{line}\n" for line in lines)
    vocab_text = json.dumps({token: bundle.vocab[token] for token in tokens}, ensure_ascii=False)
    return ExportedFiles({"vocab.json": vocab_text.encode(), "merges.txt": merges_text.encode()})


def export(bundle: Bundle, _: Sequence[str]) -> ExportedFiles:
    """Makes vocab.json and merges.txt of a BPE, or vocab.txt of a WordPiece."""
    tokens = sorted(bundle.vocab, key=bundle.vocab.__getitem__)
    if bundle.kind == "BPE":
        return _bpe_files(bundle, tokens)
    if bundle.kind != "WordPiece":
        raise RefusedError(f"A list of tokens would lose this {bundle.kind} model's scores. Use `tokenloom pull`.")
    if len(tokens) != bundle.size or any("\n" in token or "\r" in token for token in tokens):
        raise RefusedError("vocab.txt cannot hold this tokenizer: its lines would not match the ids.")
    return ExportedFiles({"vocab.txt": "".join(f"{token}\n" for token in tokens).encode()})
