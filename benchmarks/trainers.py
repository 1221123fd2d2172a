"""One training in a process of its own: `python trainers.py TRAINER FILE SIZE`. Prints a digest of the merges.

In place of a trainer, a base may be named. It is then extended by SIZE tokens.
"""

import hashlib
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path


def _documents(path):
    from data import documents

    return documents(path)


def _merges(tokenizer_json):
    return json.loads(tokenizer_json)["model"].get("merges")


def tokenloom(path, size, **recipe):
    import tokenloom

    trained = tokenloom.train(files=[path], vocab_size=size, **recipe)
    with tempfile.TemporaryDirectory() as folder:
        trained.save(folder)
        with open(f"{folder}/tokenizer.json", "rb") as file:
            return _merges(file.read())


def extension(path, size, base):
    import tokenloom

    tokenloom.train(files=[path], base=base, mode="extend", new_tokens=size)


def tokenizers(path, size, algorithm="bpe", pattern=None):
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

    common = {"vocab_size": size, "show_progress": False, "special_tokens": ["<pad>", "<s>", "<unk>"]}
    if algorithm == "bpe":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        if pattern:
            from tokenloom.tokenizer.patterns import NAMED

            mapping = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            split = pre_tokenizers.Split(Regex(NAMED[pattern]), "isolated")
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, mapping])
        common["special_tokens"] = ["<|pad|>", "<|startoftext|>", "<|endoftext|>"]
        trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **common)
    elif algorithm == "wordpiece":
        tokenizer, trainer = Tokenizer(models.WordPiece(unk_token="<unk>")), trainers.WordPieceTrainer(**common)
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    else:
        tokenizer, trainer = Tokenizer(models.Unigram()), trainers.UnigramTrainer(unk_token="<unk>", **common)
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.train_from_iterator(_documents(path), trainer)
    return _merges(tokenizer.to_str())


def sentencepiece(path, size):
    import sentencepiece

    with tempfile.TemporaryDirectory() as folder:
        options = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
        sentencepiece.SentencePieceTrainer.train(
            input=path,
            model_prefix=f"{folder}/m",
            vocab_size=size,
            num_threads=os.cpu_count(),
            minloglevel=2,
            **options,
        )


def rustbpe(path, size):
    import rustbpe

    from tokenloom.tokenizer.patterns import GPT2

    rustbpe.Tokenizer().train_from_iterator(_documents(path), size, pattern=GPT2)


def gigabpe(path, size):
    import gigabpe

    gigabpe.train_bpe([path], size, pretokenizer="bytelevel")


def gigatoken(path, size):
    import gigatoken

    gigatoken.train_bpe(Path(path), size, [])


def ffbpe(path, size):
    import ffbpe

    ffbpe.train_bpe(_documents(path), vocab_size=size)


# Each with the form in which it is given the text.
TRAINERS = {
    "tokenloom": (partial(tokenloom, pre_tokenizer="gpt2", plain=True), "parquet"),
    "tokenloom, default": (tokenloom, "parquet"),
    "tokenloom, plain file": (partial(tokenloom, pre_tokenizer="gpt2", plain=True), "txt"),
    "tokenloom, superword": (partial(tokenloom, algorithm="superword"), "parquet"),
    "tokenloom, wordpiece": (partial(tokenloom, algorithm="wordpiece", plain=True), "parquet"),
    "tokenloom, unigram": (partial(tokenloom, algorithm="unigram", plain=True), "parquet"),
    "tokenizers": (tokenizers, "parquet"),
    "tokenizers, wordpiece": (partial(tokenizers, algorithm="wordpiece"), "parquet"),
    "tokenizers, unigram": (partial(tokenizers, algorithm="unigram"), "parquet"),
    "sentencepiece": (sentencepiece, "txt"),
    "rustbpe": (rustbpe, "parquet"),
    "gigabpe": (gigabpe, "txt"),
    "gigatoken": (gigatoken, "txt"),
    "ffbpe": (ffbpe, "parquet"),
}
PATTERNS = ("cl100k", "qwen2", "o200k")
for _name in PATTERNS:
    TRAINERS[f"tokenloom, {_name}"] = (partial(tokenloom, pre_tokenizer=_name, plain=True), "parquet")
    TRAINERS[f"tokenizers, {_name}"] = (partial(tokenizers, pattern=_name), "parquet")

if __name__ == "__main__":
    trainer = TRAINERS[sys.argv[1]][0] if sys.argv[1] in TRAINERS else partial(extension, base=sys.argv[1])
    merges = trainer(sys.argv[2], int(sys.argv[3]))
    print(hashlib.sha256(json.dumps(merges).encode()).hexdigest()[:8] if merges else "")
