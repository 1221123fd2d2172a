"""Whole models for llama.cpp, made with its converter and judged by its programs."""

import json
import os
import shutil
import subprocess
from itertools import takewhile
from pathlib import Path

import pytest
from support import train
from tiny_models import EXTEND

import tokenloom

RUSSIAN = "Выберите параметры документа и нажмите"


@pytest.fixture
def converter(missing):
    if not (os.environ.get("TOKENLOOM_CONVERTER") and shutil.which("llama-completion")):
        missing("TOKENLOOM_CONVERTER is not set, or llama.cpp is not installed")
    return os.environ["TOKENLOOM_CONVERTER"]


def llama_ids(text):
    command = ["llama-tokenize", "--model", "out/model.gguf", "--prompt", text, "--ids", "--no-bos", "--log-disable"]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


@pytest.mark.parametrize(
    "recipe", [{"mode": "extend", "new_tokens": 200}, {"mode": "prune", "vocab_size": 30_000}], ids=str
)
def test_smollm2_generates_in_llama_cpp_what_it_does_in_transformers(converter, hub, russian, torch, cli, recipe):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    train(russian[:100], base=name, **recipe).save("new")
    tokenloom.adapt_model("./new", name, "adapted")
    result = cli("export", "./new", "out", "--format", "gguf", "--model", "adapted", "--converter", converter, "--json")
    assert (result.json["files"], os.listdir("out")) == (["model.gguf"], ["model.gguf"])
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained("adapted", dtype=torch.float32),
        AutoTokenizer.from_pretrained("adapted"),
    )
    compared = 0
    for prompt in ("The capital of France is", "One, two, three,", RUSSIAN):
        inputs = tokenizer(prompt, return_tensors="pt")
        assert llama_ids(prompt) == inputs["input_ids"][0].tolist()
        made = model.generate(
            **inputs, max_new_tokens=8, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        # llama.cpp computes with 16 bits, so it may take the other of two tokens that are all but tied.
        margins = [float(-logits[0].topk(2).values.diff()) for logits in made.logits]
        clear = len(list(takewhile(lambda margin: margin > 0.1, margins)))
        options = ["--prompt", prompt, "-n", "8", "--temp", "0", "--threads", "1", "--ctx-size", "256", "-no-cnv"]
        theirs = subprocess.run(["llama-completion", "-m", "out/model.gguf", *options], capture_output=True, check=True)
        ours = tokenizer.decode(made.sequences[0, : inputs["input_ids"].numel() + clear])
        assert theirs.stdout.decode(errors="replace").strip().startswith(ours.strip())
        compared += clear
    assert compared >= 8


def test_an_extended_llama_2_that_was_trained_further_keeps_its_ids(converter, real_base, russian, tiny, torch):
    import sentencepiece

    kind, base = tiny("llama"), real_base("mistral")
    (version := train(russian[:100], base=base, mode="extend", new_tokens=300)).save("new")
    # As a trainer leaves it: more rows than tokens, the tokenizer saved by transformers, and no tokenizer.model.
    model = kind.from_pretrained("model")
    model.resize_token_embeddings(len(version), pad_to_multiple_of=128, mean_resizing=False)
    model.save_pretrained("trained")
    tokenloom.load("./new").save_pretrained("trained")
    Path("trained/tokenizer.model").unlink(missing_ok=True)
    tokenloom.export("./new", "out", format="gguf", model="trained", converter=converter)
    assert llama_ids(RUSSIAN) == version.encode(RUSSIAN)
    assert len(version.encode(RUSSIAN)) < len(sentencepiece.SentencePieceProcessor(model_file=base).encode(RUSSIAN))
    assert (
        subprocess.run(["llama-simple", "-m", "out/model.gguf", "-n", "2", RUSSIAN], capture_output=True).returncode
        == 0
    )


def test_another_models_folder_or_another_script_is_refused(tiny, cli):
    tiny("llama")
    train(vocab_size=600, pre_tokenizer="o200k").save("model")
    train(**EXTEND).save("new")
    train(vocab_size=500).save("smaller")
    Path("other.py").write_text("print('Hello')")
    for reference, options, reason in (
        ("./new", ["--model", "model"], "needs all three"),
        ("./new", ["--model", "model", "--converter", "absent.py"], "Found no file"),
        ("./new", ["--model", "model", "--converter", "other.py"], "has rows for 608 tokens"),
        ("./smaller", ["--model", "model", "--converter", "other.py"], "they differ on"),
        ("./model", ["--model", "model", "--converter", "other.py"], "it is not convert_hf_to_gguf.py"),
    ):
        result = cli("export", reference, "out", "--format", "gguf", *options)
        assert (result.status, reason in result.err) == (2, True), result.err
    assert not list(Path("out").iterdir())
