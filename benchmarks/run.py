"""Every figure in docs/performance.md: `python benchmarks/run.py [SECTION...]` prints them as Markdown."""

import os
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import data
import encoders
import languages
import pipeline
import quality
import scale
from timing import PYTHONS, once, side_by_side, table
from trainers import PATTERNS, TRAINERS

SIZE = 32_000
PEERS = ["tokenizers", "gigabpe", "gigatoken"]
SLOW_PEERS = ["ffbpe", "sentencepiece", "rustbpe"]  # each takes minutes on the largest corpus
OURS = ["tokenloom", "tokenloom, default", "tokenloom, plain file"]
COMPARED = ["tokenloom", "tokenloom, plain file", "tokenloom, unigram"]  # with an earlier release


def _command(trainer, file, python=sys.executable, size=SIZE):
    return [python, Path(__file__).with_name("trainers.py"), trainer, file, size]


def _on(trainer, corpus, python=sys.executable):
    return _command(trainer, data.path(corpus, TRAINERS[trainer][1]), python)


@cache
def _timings(corpus, *trainers):
    for python in PYTHONS.values():
        once(_on("tokenloom, superword", "medical", python))  # compiles the kernels
    commands = {trainer: _on(trainer, corpus) for trainer in trainers}
    for release, python in PYTHONS.items():
        commands |= {trainer + release: _on(trainer, corpus, python) for trainer in trainers if trainer in COMPARED}
    return side_by_side(commands)


def _bpe(corpus):
    return _timings(corpus, *OURS, *PEERS)


def bpe(*corpora):
    for corpus in corpora or ("code", "code-tenth", "made-up-cjk-32"):
        timings = _bpe(corpus)
        ours = timings["tokenloom"]
        rows = [(name, timing, f"{timing.seconds / ours.seconds:.2f}") for name, timing in timings.items()]
        same = "the same" if ours.output == timings["tokenizers"].output else "OTHER"
        title = f"{corpus}, {data.megabytes(corpus):,.0f} MB: {same} merges as tokenizers"
        table(title, ["Trainer", "Time, peak memory", "Time against tokenloom"], rows)


def more_peers():
    for corpus in ("code-tenth", "prose", "cjk"):
        timings = _timings(corpus, *OURS, *PEERS, *SLOW_PEERS)
        table(f"All trainers on {corpus}", ["Trainer", "Time, peak memory"], timings.items())


def patterns():
    """The merges are compared on the smaller corpus only, since `tokenizers` takes minutes on the larger."""
    names = ["tokenloom", *(f"tokenloom, {pattern}" for pattern in PATTERNS)]
    small, large = (_timings(corpus, *names) for corpus in ("code-tenth", "code"))
    rows = []
    for name in names:
        same = once(_on(name.replace("tokenloom", "tokenizers"), "code-tenth")).output == small[name].output
        times = [
            f"{timings[name]} ({timings[name].seconds / timings['tokenloom'].seconds:.2f})"
            for timings in (small, large)
        ]
        rows.append((name, *times, "the same" if same else "OTHER"))
    table("Patterns, against gpt2's time", ["Trainer", "100 MB", "1 GB", "Merges of tokenizers"], rows)


def bases():
    """Each is extended by 2,000 tokens. Tekken's file is converted before the clock starts."""
    import tokenloom

    with tempfile.TemporaryDirectory() as tekken:
        tokenloom.Tokenizer.load(f"{os.environ['TOKENLOOM_VENDORS']}/mistral_common/data/tekken_240911.json").save(
            tekken
        )
        named = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
        named |= {"Phi-3": f"{os.environ['TOKENLOOM_BASES']}/phi3", "Tekken": tekken}
        side_by_side({name: _command(base, data.path("medical"), size=10) for name, base in named.items()}, 1)
        for corpus in ("code-tenth",):
            found = side_by_side(
                {name: _command(trainer, data.path(corpus), size=2000) for name, trainer in named.items()}
            )
            rows = [(name, timing, f"{timing.seconds / found['GPT-2'].seconds:.2f}") for name, timing in found.items()]
            table(f"Extending a base on {corpus}", ["Base", "Time, peak memory", "Of GPT-2's time"], rows)


def algorithms():
    pairs = [
        ("medical+legal", f"tokenloom, {algorithm}", f"tokenizers, {algorithm}")
        for algorithm in ("wordpiece", "unigram")
    ]
    pairs += [(corpus, "tokenloom, superword", "tokenizers") for corpus in ("medical", "legal", "medical+legal")]
    rows = []
    for corpus, *trainers in pairs:
        ours, theirs, *earlier = _timings(corpus, *trainers).values()
        rows.append((trainers[0], corpus, ours, theirs, f"{theirs.seconds / ours.seconds:.2f}", *earlier))
    table("Other algorithms", ["Trainer", "Corpus", "Tokenloom", "tokenizers", "Times as fast", "Earlier"], rows)
    with tempfile.TemporaryDirectory() as cold:
        first, second = (once(_on("tokenloom", "medical"), NUMBA_CACHE_DIR=cold, TOKENLOOM_CACHE=cold) for _ in "12")
    table("Compilation", ["First run", "Second run"], [(first, second)])


def kernels():
    """The two ways to run them, each with its cache filled."""
    for corpus in ("code-tenth", "code"):
        command = _on("tokenloom", corpus)
        commands = {"The object file": command, "Numba": ["env", "TOKENLOOM_KERNELS=numba", *command]}
        commands["Importing Numba, alone"] = [sys.executable, "-c", "import numba"]
        side_by_side(commands, repeats=1)
        table(f"The kernels, on {corpus}", ["From", "Time, peak memory"], side_by_side(commands, repeats=5).items())


def unigram():
    """The same text once and ten times."""
    rows = []
    with tempfile.TemporaryDirectory() as folder, data.path("medical", "txt").open() as medical:
        lines, files = medical.readlines(), [Path(folder, f"{times}.txt") for times in (1, 10)]
        for share in (30, 7, 2):
            for file in files:
                file.write_text("".join(lines[: len(lines) // share]) * int(file.stem))
            for release, python in PYTHONS.items():
                one, ten = (once(_command("tokenloom, unigram", file, python, 8000)) for file in files)
                name = f"{files[0].stat().st_size / 1e6:.1f} MB{release}"
                rows.append((name, one, ten, f"{ten.megabytes / one.megabytes:.2f}"))
    table("Unigram's memory, at 8,000 tokens", ["Text", "Once", "Ten times", "Ratio"], rows)


SECTIONS = {
    "bpe": bpe,
    "more-peers": more_peers,
    "patterns": patterns,
    "bases": bases,
    "tokenize": encoders.report,
    "algorithms": algorithms,
    "kernels": kernels,
    "unigram": unigram,
    "flow": lambda: pipeline.flow(_bpe("code")["tokenizers"].seconds),
    **{f"scale-{name}": partial(scale.report, name) for name in ("code", "dask", "cjk")},
    "gil": pipeline.gil,
    "direct": pipeline.direct,
    "ingest": pipeline.ingest,
    "choosing": pipeline.choosing,
    "lookups": pipeline.lookups,
    "quality": quality.report,
    "safeguards": quality.safeguards,
    "languages": languages.trade,
    "parity": languages.speed,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
