"""The Russian model of docs/models.md: `python benchmarks/models.py FOLDER [STEP...]`.

A step leaves its result in FOLDER for the next ones. `llama` needs llama.cpp on the PATH, and TOKENLOOM_CONVERTER.
"""

import gzip
import json
import math
import os
import re
import subprocess
import sys
import time
from itertools import accumulate, takewhile
from pathlib import Path

import data
from timing import table

import tokenloom

MODEL, TUNED_TOKENS, TRAINED_BYTES = "HuggingFaceTB/SmolLM2-135M-Instruct", 150_000, 300_000
EXAMPLE = Path(__file__).absolute().parents[1] / "examples/train_with_peft.py"
PROMPT = "Чтобы изменить формат ячеек, выберите"


def _run(*command):
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True)
    print(f"It took {time.perf_counter() - started:.0f} s.")


def _write(path, texts):
    Path(path).write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def _news(language):
    return (
        gzip.decompress((data.corpora() / f"multilingual/ntrex/{language}.txt.gz").read_bytes()).decode().splitlines()
    )


def train():
    with gzip.open(data.corpora() / "multilingual/office_help.jsonl.gz") as lines:
        pages = [page["text"] for page in map(json.loads, lines) if page["lang"] == "ru"]
    options = ["--base", MODEL, "--mode", "extend", "--new-tokens", 500, "--direct"]
    _run("-m", "tokenloom", "train", "ru", _write("ru.jsonl", pages), *options)


def adapt():
    _run("-m", "tokenloom", "adapt-model", "ru", MODEL, "untuned")


def tune():
    _run("-m", "tokenloom", "adapt-model", "ru", MODEL, "tuned", "--tune", TUNED_TOKENS)


def _train_further(name, model, *options):
    pages = list(tokenloom.documents("ru"))
    count = len(list(takewhile(TRAINED_BYTES.__gt__, accumulate(len(page.encode()) for page in pages))))
    tokenloom.tokenize(model, f"{name}-ids", on=_write(f"{name}.jsonl", pages[:count]), direct=True)
    _run(EXAMPLE, model, f"{name}-ids", f"{name}-trained", *options)


def peft():
    _train_further("tuned", "./tuned", "--first-new-id", 49_152)


def peft_original():
    _train_further("original", MODEL)


def _bits_per_byte(folder, texts):
    """By the model's own loss, and so without Tokenloom's code for it."""
    import torch
    from transformers import AutoModelForCausalLM

    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32),
        tokenloom.Tokenizer.load(folder),
    )
    with torch.no_grad():
        rows = [torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(text)]]) for text in texts]
        nats = sum(float(model(ids, labels=ids).loss) * (ids.numel() - 1) for ids in rows)
    return nats / math.log(2) / len("".join(texts).encode())


def loss():
    pages = [page[:600] for page in tokenloom.documents("ru", split="held_out")]
    texts = {"Help pages": pages[-24:], "NTREX, Russian": _news("ru")[7::50], "NTREX, English": _news("en")[7::25]}
    folders = [MODEL, *filter(os.path.isdir, ("./untuned", "./tuned", "./tuned-trained", "./original-trained"))]
    bits = {folder: [_bits_per_byte(folder, each) for each in texts.values()] for folder in folders}
    rows = [
        (folder, *(f"{now:.3f} ({now / was - 1:+.1%})" for was, now in zip(bits[MODEL], found, strict=True)))
        for folder, found in bits.items()
    ]
    table("Bits per byte", ["Model", *texts], rows)


def _characters_a_second(file):
    """Reading held-out pages, and writing what follows a prompt."""
    text = "\n".join(tokenloom.documents("ru", split="held_out"))[:3000]

    def complete(prompt, tokens, timed):
        options = ["--prompt", prompt, "--predict", str(tokens), "--temp", "0", "--ignore-eos", "--ctx-size", "4096"]
        done = subprocess.run(
            ["llama-completion", "--model", file, *options, "-no-cnv"], capture_output=True, check=True
        )
        return done.stdout.decode(errors="ignore"), float(
            re.search(timed + rb" time = +([\d.]+) ms", done.stderr)[1]
        ) / 1000

    (_, reading), (written, writing) = complete(text, 1, b"prompt eval"), complete(PROMPT, 200, b"  eval")
    return len(text) / reading, (len(written.strip()) - len(PROMPT)) / writing


def llama():
    from huggingface_hub import snapshot_download

    converter = os.environ["TOKENLOOM_CONVERTER"]
    _run(converter, snapshot_download(MODEL), "--outfile", "original.gguf", "--outtype", "auto")
    tokenloom.export("ru", "gguf", format="gguf", model="tuned", converter=converter)
    before, after = map(_characters_a_second, ("original.gguf", "gguf/model.gguf"))
    rows = [
        (work, f"{was:.0f}", f"{now:.0f}", f"{now / was:.2f}")
        for work, was, now in zip(("Reading", "Writing"), before, after, strict=True)
    ]
    table("Russian characters a second in llama.cpp", ["", "Original", "Adapted", "Ratio"], rows)


STEPS = {step.__name__: step for step in (train, adapt, tune, peft, peft_original, loss, llama)}

if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    os.environ["TOKENLOOM_STORE"] = os.path.abspath("store")
    for name in sys.argv[2:] or STEPS:
        STEPS[name]()
