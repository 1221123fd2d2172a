"""`tokenize` beside other encoders. `python encoders.py PEER TOKENIZER.json FILE OUT` runs one of those."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from timing import REPEATS, median_of, once, table

TOKENLOOM = [sys.executable, "-m", "tokenloom"]
TOKENIZERS_1 = Path(__file__).parents[1] / ".tools/tokenizers-1/bin/python"  # `make benchmark` installs it


def _batches(path):
    return (batch.column(0) for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(1024))


def tokenizers(tokenizer, path, out):
    from tokenizers import Tokenizer

    engine = Tokenizer.from_file(tokenizer)
    for texts in _batches(path):
        for encoding in engine.encode_batch_fast(texts.to_pylist(), add_special_tokens=False):
            out.write(np.array(encoding.ids, np.uint16).data)


def tokenizers_1(tokenizer, path, out):
    from tokenizers import Tokenizer

    engine = Tokenizer.from_file(tokenizer).compile()
    for texts in _batches(path):
        for encoding in engine.encode_batch(texts.to_pylist(), add_special_tokens=False):
            out.write(np.from_dlpack(encoding.ids_dlpack).astype(np.uint16).data)


def gigatoken(tokenizer, path, out):
    import awkward
    import gigatoken

    engine = gigatoken.Tokenizer(tokenizer)
    for texts in _batches(path):
        out.write(awkward.flatten(engine.encode_batch(texts.to_pylist())).to_numpy().astype(np.uint16).data)


def _rows(pattern, folder):
    """`tokenizers` gets a tenth of the text, and its time is scaled up."""
    import data  # a peer's own environment lacks what this needs

    store, out, text = ["--store", folder / "store"], folder / "out", data.path("code")
    once([*TOKENLOOM, "train", pattern, text, "--pre-tokenizer", pattern, "--vocab-size", 32_000, "--direct", *store])
    once([*TOKENLOOM, "pull", pattern, folder / pattern, *store])
    peer, file = [sys.executable, __file__], folder / pattern / "tokenizer.json"
    ours = [*TOKENLOOM, "tokenize", pattern, out, "--direct", *store, "--output-format"]
    commands = {
        "bin": [*ours, "bin"],
        "parquet": [*ours, "parquet"],
        "gigatoken": [*peer, "gigatoken", file, text, folder / "peer.bin"],
        "tokenizers 1.0": [TOKENIZERS_1, __file__, "tokenizers_1", file, text, folder / "peer.bin"],
    }
    timings = {name: [] for name in commands}
    for _ in range(REPEATS):
        for name, command in commands.items():
            shutil.rmtree(out, ignore_errors=True)
            (folder / "peer.bin").unlink(missing_ok=True)
            timings[name].append(once(command))
    medians = {name: median_of(found) for name, found in timings.items()}
    slow = once([*peer, "tokenizers", file, data.path("code-tenth"), folder / "peer.bin"]).seconds
    slow *= data.megabytes("code") / data.megabytes("code-tenth")
    for name, timing in medians.items():
        yield (
            pattern,
            name,
            timing,
            f"{slow / timing.seconds:.1f}",
            f"{timing.seconds / medians['gigatoken'].seconds:.2f}",
        )


def report():
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for pattern in ("o200k", "gpt2") for row in _rows(pattern, Path(folder))]
    table(
        "Token ids",
        ["Pattern", "To", "Time, peak memory", "Times as fast as tokenizers 0.x", "Of gigatoken's time"],
        rows,
    )


if __name__ == "__main__":
    with open(sys.argv[4], "wb") as file:
        {"tokenizers": tokenizers, "tokenizers_1": tokenizers_1, "gigatoken": gigatoken}[sys.argv[1]](
            *sys.argv[2:4], file
        )
