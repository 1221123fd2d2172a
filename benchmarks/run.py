"""Every figure in docs/performance.md: `python benchmarks/run.py [SECTION...]` prints them as Markdown."""

import sys
import tempfile
from functools import cache
from pathlib import Path

import data
import encoders
import pipeline
import quality
from timing import once, side_by_side, table
from trainers import PATTERNS, TRAINERS

SIZE = 32_000
PEERS = ["tokenizers", "sentencepiece", "rustbpe", "gigabpe", "ffbpe"]
OURS = ["tokenloom", "tokenloom, default pattern", "tokenloom, plain file", "tokenloom, superword"]


def _command(trainer, corpus, size=SIZE):
    return [
        sys.executable,
        Path(__file__).with_name("trainers.py"),
        trainer,
        data.path(corpus, TRAINERS[trainer][1]),
        size,
    ]


@cache
def _timings(corpus, *trainers):
    once(_command("tokenloom, superword", "cjk"))  # compiles the kernels
    return side_by_side({trainer: _command(trainer, corpus) for trainer in trainers})


def _bpe(corpus):
    return _timings(corpus, *OURS, *PEERS)


def bpe(*corpora):
    for corpus in corpora or ("code", "code-tenth", "prose", "cjk"):
        timings = _bpe(corpus)
        ours = timings["tokenloom"]
        rows = [(name, timing, f"{timing.seconds / ours.seconds:.2f}") for name, timing in timings.items()]
        same = "the same" if ours.output == timings["tokenizers"].output else "OTHER"
        title = f"{corpus}, {data.megabytes(corpus):,.0f} MB: {same} merges as tokenizers"
        table(title, ["Trainer", "Time, peak memory", "Time against tokenloom"], rows)


def patterns():
    """The merges are compared on the smaller corpus only, since `tokenizers` takes minutes on the larger."""
    names = ["tokenloom", *(f"tokenloom, {it}" for it in PATTERNS)]
    small, large = (_timings(corpus, *names) for corpus in ("code-tenth", "code"))
    rows = []
    for name in names:
        same = once(_command(name.replace("tokenloom", "tokenizers"), "code-tenth")).output == small[name].output
        times = [f"{it[name]} ({it[name].seconds / it['tokenloom'].seconds:.2f})" for it in (small, large)]
        rows.append((name, *times, "the same" if same else "OTHER"))
    table("Patterns, against gpt2's time", ["Trainer", "100 MB", "1 GB", "Merges of tokenizers"], rows)


def algorithms():
    pairs = [("medical+legal", f"tokenloom, {it}", f"tokenizers, {it}") for it in ("wordpiece", "unigram")]
    pairs += [(corpus, "tokenloom, superword", "tokenizers") for corpus in ("medical", "legal", "medical+legal")]
    rows = []
    for corpus, *trainers in pairs:
        ours, theirs = _timings(corpus, *trainers).values()
        rows.append((trainers[0], corpus, ours, theirs, f"{theirs.seconds / ours.seconds:.2f}"))
    table("Other algorithms", ["Trainer", "Corpus", "Tokenloom", "tokenizers", "Times as fast"], rows)
    with tempfile.TemporaryDirectory() as cold:
        first, second = (
            once(_command("tokenloom", "medical"), NUMBA_CACHE_DIR=cold, TOKENLOOM_CACHE=cold) for _ in "12"
        )
    table("Compilation", ["First run", "Second run"], [(first, second)])


SECTIONS = {
    "bpe": bpe,
    "patterns": patterns,
    "tokenize": encoders.report,
    "algorithms": algorithms,
    "flow": lambda: pipeline.flow(_bpe("code")["tokenizers"].seconds),
    "direct": pipeline.direct,
    "ingest": pipeline.ingest,
    "lookups": pipeline.lookups,
    "quality": quality.report,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
