"""Held-out tokens: superwords against plain BPE, and WordPiece and Unigram against the trainers of `tokenizers`."""

import data
import tokenizers
import xxhash
from timing import table

import tokenloom


def sides(name):
    """Distinct documents, split as the flow splits them."""
    training, held_out = [], []
    for text in dict.fromkeys(data.records(name)):
        (held_out if xxhash.xxh3_128_intdigest(text.encode()) < 0.05 * 2**128 else training).append(text)
    return training, held_out


def _tokens(tokenizer, texts):
    return sum(len(tokenizer.encode(text, add_special_tokens=False)) for text in texts)


def _change(ours, theirs, texts):
    return f"{_tokens(ours, texts) / _tokens(theirs, texts) - 1:+.1%}"


def _peer(algorithm, texts, ours):
    """With Tokenloom's own pipeline, so that only the trainer differs."""
    peer = tokenizers.Tokenizer.from_str(ours.to_transformers().backend_tokenizer.to_str())
    options = {"vocab_size": len(ours), "show_progress": False}
    if algorithm == "unigram":
        trainer = tokenizers.trainers.UnigramTrainer(special_tokens=["<unk>"], unk_token="<unk>", **options)
    else:
        trainer = tokenizers.trainers.WordPieceTrainer(special_tokens=["[UNK]"], **options)
    peer.train_from_iterator(texts, trainer)
    return peer


def report():
    second = {"medical/medquad": data.records("medical/craft_articles")}
    superwords, others = [], []
    for name in ("medical/medquad", "legal/us_code_sections"):
        training, held_out = sides(name)
        for size in (16_000, 32_000):
            plain, spanning = (
                tokenloom.train(texts=training, vocab_size=size, algorithm=it) for it in ("bpe", "superword")
            )
            elsewhere = _change(spanning, plain, second[name]) if name in second else "–"
            superwords.append((name, size, _change(spanning, plain, held_out), elsewhere))
        for algorithm in ("wordpiece", "unigram"):
            ours = tokenloom.train(texts=training, vocab_size=16_000, algorithm=algorithm)
            others.append((name, algorithm, _change(ours, _peer(algorithm, training, ours), held_out)))
    table("Superwords against plain BPE", ["Corpus", "Size", "Held-out tokens", "On CRAFT's papers"], superwords)
    table("Against the trainers of tokenizers, 16,000 tokens", ["Corpus", "Algorithm", "Held-out tokens"], others)
