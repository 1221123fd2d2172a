"""Tokens saved: each gain with its companions, and WordPiece and Unigram against the trainers of `tokenizers`."""

import gzip
import json
import sysconfig
import tempfile
from pathlib import Path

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


def sides(texts):
    """Distinct documents, split as the flow splits them."""
    training, held_out = [], []
    for text in dict.fromkeys(texts):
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
        [found] = [comparison for comparison in result.comparisons if comparison.name == baseline]
        gains = [f"{gain.value:+.1%}" for gain in (found.gain, found.gain_without_whitespace, found.gain_on_new_text)]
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
        training, held_out = sides(data.records(name))
        for algorithm in ("wordpiece", "unigram"):
            ours = tokenloom.train(texts=training, vocab_size=16_000, algorithm=algorithm, plain=True)
            others.append((name, algorithm, _change(ours, _peer(algorithm, training, ours), held_out)))
    table("Tokens saved", ["", "Held out", "Without white space", "On new text", "On a second corpus", "Seen"], gains)
    table("Against the trainers of tokenizers, 16,000 tokens", ["Corpus", "Algorithm", "Held-out tokens"], others)


def _unpacked(name):
    return gzip.decompress((data.corpora() / name).read_bytes()).decode()


def _help_and_news(languages=None):
    pages = map(json.loads, _unpacked("multilingual/office_help.jsonl.gz").splitlines())
    by_language = [(page["lang"], page["text"]) for page in pages if not languages or page["lang"] in languages]
    news = (_unpacked(f"multilingual/ntrex/{name}.txt.gz").splitlines() for name in sorted(dict(by_language)))
    return [text for _, text in by_language], [line for lines in news for line in lines]


def _pairs_of_corpora():
    """Each with a second one of its kind."""
    yield "Medical", data.records("medical/medquad"), data.records("medical/craft_articles")
    yield "Legal", data.records("legal/us_code_sections"), _help_and_news(["en"])[1]
    library = Path(sysconfig.get_path("stdlib")).glob("*.py")
    yield "Code", data.documents(data.path("code-tenth")), [path.read_text() for path in library]
    yield "13 languages", *_help_and_news()
    yield "Chinese and Japanese", *_help_and_news(["zh", "ja"])


def safeguards(algorithms=("bpe", "wordpiece", "unigram", "superword")):
    """What they cost, at the automatic size."""
    rows = []
    for name, texts, second in _pairs_of_corpora():
        (training, held_out), cells = sides(texts), []
        for algorithm in algorithms:
            # SentencePiece takes a quarter of an hour for all the code.
            some = training[::10] if (name, algorithm) == ("Code", "unigram") else training
            safe = tokenloom.train(texts=some, algorithm=algorithm)
            plain = tokenloom.train(texts=some, algorithm=algorithm, vocab_size=len(safe), plain=True)
            costs = ([sum(map(len, one.encode_batch(side))) for one in (safe, plain)] for side in (held_out, second))
            cells.append(", ".join(f"{ours / theirs - 1:+.2%}" for ours, theirs in costs))
        rows.append((name, *cells))
    table("Tokens against plain: held out, and on a second corpus", ["Corpus", *algorithms], rows)
