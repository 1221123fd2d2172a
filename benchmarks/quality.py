"""Tokens saved: each gain with its companions, and WordPiece and Unigram against the trainers of `tokenizers`."""

import tempfile

import data
import tokenizers
import xxhash
from timing import table

import tokenloom

GPT2 = "openai-community/gpt2"
SECOND_CORPORA = {
    "medical/medquad": ("medical/pubmedqa_pqal.json.gz", {"text": ["CONTEXTS", "LONG_ANSWER"]}),
    "legal/us_code_sections": None,
}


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


def _gain_rows(store, name, second):
    """BPE against GPT-2, and superwords against BPE of the same size."""
    for size, algorithm, rival in [
        (16_000, "bpe", GPT2),
        (32_000, "bpe", GPT2),
        (16_000, "superword", 1),
        (32_000, "superword", 2),
    ]:
        domain = name.partition("/")[0]
        baseline = rival if rival == GPT2 else f"{domain}@v{rival}"
        settings = {
            "domain": domain,
            "sources": data.corpora() / f"{name}.jsonl.gz",
            "evaluate": {"baselines": baseline},
        }
        result = tokenloom.run(settings, vocab_size=size, algorithm=algorithm, store=store, direct=True)
        [found] = [it for it in result.comparisons if it.name == baseline]
        gains = [f"{it.value:+.1%}" for it in (found.gain, found.gain_without_whitespace, found.gain_on_new_text)]
        elsewhere = "–"
        if second:
            measured = tokenloom.evaluate(
                [baseline, result.ref], on=data.corpora() / second[0], store=store, **second[1]
            )
            elsewhere = f"{measured[result.ref].gain.value:+.1%}"
        label = f"{domain}: {algorithm}, {size:,}, against {'GPT-2' if rival == GPT2 else 'BPE'}"
        yield label, *gains, elsewhere, f"{result.metrics.seen_share:.0%}"


def report():
    gains, others = [], []
    for name, second in SECOND_CORPORA.items():
        with tempfile.TemporaryDirectory() as store:
            gains += _gain_rows(store, name, second)
        training, held_out = sides(name)
        for algorithm in ("wordpiece", "unigram"):
            ours = tokenloom.train(texts=training, vocab_size=16_000, algorithm=algorithm)
            others.append((name, algorithm, _change(ours, _peer(algorithm, training, ours), held_out)))
    table("Tokens saved", ["", "Held out", "Without white space", "On new text", "On a second corpus", "Seen"], gains)
    table("Against the trainers of tokenizers, 16,000 tokens", ["Corpus", "Algorithm", "Held-out tokens"], others)
