"""A whole model for llama.cpp: the weights by its converter, and the vocabulary by us."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tokenloom import progress
from tokenloom.errors import InputError, RefusedError
from tokenloom.exports import gguf, llama_cpp, run_converter
from tokenloom.notices import Notice
from tokenloom.registry.find import FoundTokenizer
from tokenloom.tokenizer import compat, from_tokenizer_json, whole_words
from tokenloom.tokenizer.bundle import TOKENIZER, Bundle
from tokenloom.tokenizer.folders import LocalFolder

FILE = "model.gguf"


def _rows_of(model: Path) -> int:
    """The number of rows in a model's embeddings, by its config.json."""
    try:
        config = json.loads((model / "config.json").read_bytes())
        return int((config.get("text_config") or config)["vocab_size"])
    except (OSError, ValueError, KeyError, AttributeError):
        raise InputError(f"{model} is no model's folder: it needs a config.json with a vocab_size.") from None


def _tokenizer_for(found: FoundTokenizer, model: Path, rows: int) -> Bundle:
    """The version as the folder has it. Further training may have changed the chat template, but no id."""
    bundle = found.bundle.with_pad()
    folder = LocalFolder(model)
    remedy = f"Give the folder that `tokenloom adapt-model {found.name}` wrote, or one that was trained on from it."
    if rows < bundle.size:
        raise RefusedError(f"{model} has rows for {rows:,} tokens, and {found.name} has {bundle.size:,}. {remedy}")
    data = folder.read(TOKENIZER)
    if data is None:
        return bundle
    their_vocab = compat.parse(data).get_vocab()
    if their_vocab != bundle.vocab:
        bundle = whole_words.as_added_tokens(bundle)[0]
    differing = their_vocab.items() ^ bundle.vocab.items()
    if differing:
        token, _ = min(differing)
        raise RefusedError(f"The tokenizer in {model} is not {found.name}: they differ on {token!r}. {remedy}")
    template = from_tokenizer_json.read_settings(folder.read).get("chat_template")
    return bundle.changed(chat_template=template) if template else bundle


def _convert(converter: Path, fields_file: Path, model: Path, name: str, out: Path) -> None:
    # -P keeps this folder off the path, where our gguf.py would hide the package.
    program = [sys.executable, "-P", run_converter.__file__, converter.absolute(), fields_file]
    arguments = [model.absolute(), "--outfile", out, "--outtype", "auto", f"--model-name={name}"]
    done = subprocess.run([*map(str, program), *map(str, arguments)], capture_output=True, text=True, errors="replace")
    if done.returncode or not out.is_file():
        reason = (done.stderr.strip().splitlines() or ["it wrote no file"])[-1]
        raise RefusedError(f"{converter} could not convert {model}: {reason}")


def write(found: FoundTokenizer, held_out: Sequence[str], model: Path, converter: Path, folder: Path) -> list[Notice]:
    """Converts a model into `folder`, and returns warnings. The file appears only once its ids are proved."""
    if not converter.is_file():
        raise InputError(f"Found no file {converter}. Give convert_hf_to_gguf.py, in a checkout of llama.cpp.")
    rows = _rows_of(model)
    bundle = _tokenizer_for(found, model, rows)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=".converting-", dir=folder.absolute())
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    with staging as work:
        vocabulary = Path(work, gguf.FILE)
        fields_file = Path(work, "fields.json")
        converted = Path(work, FILE)
        progress.begin("Proving the vocabulary")  # first, since the weights can take long
        fields = gguf.write_vocabulary(vocabulary, bundle, model.resolve().name, rows)
        notes = llama_cpp.prove(bundle, vocabulary, held_out)
        ours = {key: (field.value, field.type) for key, field in fields.items() if key.startswith("tokenizer.")}
        fields_file.write_text(json.dumps(ours))
        progress.begin("Converting the weights")
        _convert(converter, fields_file, model, fields["general.name"].value, converted)
        progress.begin("Proving the model's file")
        llama_cpp.prove(bundle, converted, held_out[:100])
        converted.replace(folder / FILE)
    return notes
