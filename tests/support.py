"""What several test files need."""

import json
import os
import random
import socket
import subprocess
import sys
import threading
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from stack import Process, free_port

import tokenloom
from tokenloom.config import domain_file
from tokenloom.pipeline import domains
from tokenloom.registry.find import find_tokenizer
from tokenloom.storage.store import Store

ROOT = Path(__file__).parents[1]
TOKENLOOM = [sys.executable, "-m", "tokenloom"]
# On the Hub, or in the folder that a variable names.
BASES = {
    "phi3": "TOKENLOOM_BASES:phi3",
    "qwen3": "TOKENLOOM_BASES:qwen3",
    "llama3": "TOKENLOOM_VENDORS:llama_models/llama3/tokenizer.model",
    "mistral": "TOKENLOOM_VENDORS:mistral_common/data/tokenizer.model.v1",
    "mistral-v3": "TOKENLOOM_VENDORS:mistral_common/data/mistral_instruct_tokenizer_240323.model.v3",
    "tekken": "TOKENLOOM_VENDORS:mistral_common/data/tekken_240718.json",
    "ner": "dslim/bert-base-NER",
    "whisper": "openai/whisper-tiny",
    "t5": "google-t5/t5-small",
    "xlm-r": "FacebookAI/xlm-roberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual-minilm": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(*arguments, cwd=None, **environment):
    """In a process of its own."""
    done = subprocess.run(
        [*TOKENLOOM, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env=os.environ | environment
    )
    return Result(done.returncode, done.stdout, done.stderr)


@cache
def _words(language):
    chance = random.Random(language)
    syllables = [a + b + c for a in "bcdfghklmnprstvz" for b in "aeiouéy" for c in ("", "", "n", "r", "s")]
    return ["".join(chance.choices(syllables, k=chance.randint(1, 4))) for _ in range(3000)]


def prose(count, seed=0, language=0):
    """Distinct documents of made-up words, as frequent as Zipf's law has them."""
    chance, words = random.Random(seed), _words(language)
    picks = (
        [words[int(len(words) ** chance.random()) - 1] for _ in range(chance.randint(8, 40))] for _ in range(count)
    )
    return [f"{' '.join(words).capitalize()}, {seed}.{number}." for number, words in enumerate(picks)]


def write_jsonl(path, texts, **fields):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps({"text": text, **fields}) + "\n" for text in texts))
    return str(path)


def train(texts=None, **recipe):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return tokenloom.train(texts=prose(400) if texts is None else texts, **recipe)


def bundle_of(tokenizer):
    return tokenizer._bundle


def edited(bundle, change=lambda document: None, **config):
    """A copy with its tokenizer.json changed in place by a function."""
    document = json.loads(bundle.files["tokenizer.json"])
    change(document)
    files = {"tokenizer.json": document, "tokenizer_config.json": bundle.config | config}
    return type(bundle)({name: json.dumps(value).encode() for name, value in files.items()})


def run_flow(store, start, parameters=None, **sections):
    from tokenloom.flows.retrain import retrain

    sections = {"domain": "notes", "sources": ["data"], "tokenizer": {"vocab_size": 600}, **sections}
    resolved = domains.resolve(domain_file.from_dict(sections, str(start)))
    revision = domains.save(store, resolved)
    return retrain(resolved.spec.domain, store.url, revision=revision, **(parameters or {}))


def flip_a_byte(path):
    data = bytearray(Path(path).read_bytes())
    data[len(data) // 2] ^= 1
    Path(path).write_bytes(data)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@contextmanager
def serving_in_thread(store):
    """The dashboard, without the second that its command takes to start."""
    import uvicorn

    from tokenloom.dashboard.app import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(store), log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serving(store, folder, **environment):
    port = free_port()
    with Process([*TOKENLOOM, "dashboard", "--port", port, "--store", store.url], folder / "log", environment, port):
        yield f"http://127.0.0.1:{port}"


def from_hub(name):
    return find_tokenizer(name, Store.at()).bundle


def write_parallel(folder, sentences):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, lines in sentences.items():
        Path(folder, name if "." in name else f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
    return str(folder)


def is_within(old, new):
    """Keys may be added, and so may the kinds of warnings that had none."""
    if isinstance(old, dict):
        return all(
            key in new and is_within(value, new[key]) for key, value in old.items() if value or "_kinds" not in key
        )
    return len(old) == len(new) and all(map(is_within, old, new)) if isinstance(old, list) else old == new
