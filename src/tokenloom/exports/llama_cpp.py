"""Proves that llama.cpp gives a tokenizer's ids from a GGUF file: by its own program or, without that, by its rules."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import gguf

from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.errors import RefusedError
from tokenloom.exports.sentencepiece import model_of
from tokenloom.notices import Notice
from tokenloom.tokenizer import compat, patterns, sentencepiece_model
from tokenloom.tokenizer.bundle import Bundle, Json, engine_of
from tokenloom.tokenizer.probes import PROBES, own_words

PATTERN_NAMES = {
    patterns.GPT2: "gpt-2",
    patterns.CL100K: "llama-bpe",
    patterns.QWEN2: "qwen2",
    patterns.QWEN35: "qwen35",
    patterns.O200K: "gpt-4o",
    patterns.TEKKEN: "tekken",
}
DIGITS = {"type": "Digits", "individual_digits": True}
_TAKING_WHOLE_WORDS = ("llama-bpe", "tekken")  # only with these does it honour `ignore_merges`
_PROGRAM = "llama-tokenize"
_PROGRAM_SECONDS = 300
Encode = Callable[[list[str]], list[list[int]]]


def refusal(why: str) -> RefusedError:
    """The error for a tokenizer whose ids llama.cpp would not give."""
    return RefusedError(
        f"llama.cpp would give other ids than this tokenizer: {why}. "
        "A new byte-level BPE with --pre-tokenizer cl100k, no normalizer and no prefix space would work."
    )


def _by_its_rules(path: Path, texts: list[str]) -> list[list[int]]:
    """Encodes with a byte-level tokenizer that is built from the file alone, as llama.cpp builds its own."""
    reader = gguf.GGUFReader(path)
    fields = {key.removeprefix("tokenizer.ggml."): field.contents() for key, field in reader.fields.items()}
    name = fields["pre"]
    pattern = next((pattern for pattern, known in PATTERN_NAMES.items() if known == name), patterns.GPT2)
    # Its regex engine knows case only in ASCII, and takes no mark for part of a word.
    pattern = pattern.replace(patterns.UPPER, r"[\p{L}&&[^a-z]]").replace(patterns.LOWER, r"[\p{L}&&[^A-Z]]")
    steps: list[Json] = [DIGITS] if name == "smollm" else []
    steps.append({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False})
    steps.append({"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False})
    vocab = {token: token_id for token_id, token in enumerate(fields["tokens"])}
    model = {"type": "BPE", "vocab": vocab, "merges": fields["merges"], "ignore_merges": name in _TAKING_WHOLE_WORDS}
    engine = engine_of(model=model, pre_tokenizer={"type": "Sequence", "pretokenizers": steps})
    whole = (gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED)
    engine.add_tokens(
        [token for token, kind in zip(fields["tokens"], fields["token_type"], strict=True) if kind in whole]
    )
    return compat.ids(engine, texts, add_special_tokens=False)


def _by_the_program(path: Path, separator: str, separator_id: int, texts: list[str]) -> list[list[int]]:
    """Encodes with llama.cpp's own program.

    It takes one text a call, so the texts are joined by a special token that none of them holds.
    """
    with tempfile.TemporaryDirectory() as folder:
        prompt = Path(folder, "prompt.txt")
        prompt.write_bytes("".join(text + separator for text in texts).encode())
        options = ["--model", str(path), "--file", str(prompt), "--ids", "--no-bos", "--no-escape", "--log-disable"]
        try:
            done = subprocess.run([_PROGRAM, *options], capture_output=True, timeout=_PROGRAM_SECONDS, check=True)
            ids = json.loads(done.stdout.splitlines()[-1])
        except (subprocess.SubprocessError, ValueError, IndexError) as error:
            raise RefusedError(
                f"{_PROGRAM} could not use the file ({type(error).__name__}), so it was not written."
            ) from None
    return [list(run) for is_separator, run in groupby(ids, separator_id.__eq__) if not is_separator]


def _first_difference(bundle: Bundle, encode: Encode, texts: list[str]) -> str | None:
    """The first text that gives other ids; or, where one of its lines does so alone, that line."""
    ours = compat.ids(bundle.engine, texts, add_special_tokens=False)
    theirs = encode(texts)
    text = next((text for index, text in enumerate(texts) if theirs[index : index + 1] != [ours[index]]), None)
    if text is None or "\n" not in text:
        return text
    return _first_difference(bundle, encode, list(filter(None, text.split("\n")))) or text


def _words(bundle: Bundle) -> list[str]:
    """The vocabulary's words, many to a text, since llama.cpp's time grows with the square of the number of texts."""
    words = own_words(bundle)
    return ["\n".join(words[start : start + 500]) for start in range(0, len(words), 500)]


def _template_notes(bundle: Bundle) -> list[Notice]:
    """Warns if the tokenizer puts anything but BOS and EOS around a text."""
    plain = bundle.encode("a", add_special_tokens=False).ids
    around = bundle.encode("a", add_special_tokens=True).ids
    bos = bundle.role_id("bos")
    eos = bundle.role_id("eos")
    if around in (plain, [bos, *plain], [*plain, eos], [bos, *plain, eos]):
        return []
    message = "llama.cpp adds only BOS and EOS, so it will not apply this tokenizer's template."
    return [Notice("template_not_applied", message)]


def prove(bundle: Bundle, path: Path, held_out: Sequence[str]) -> list[Notice]:
    """Checks that llama.cpp gives the tokenizer's ids from a GGUF file, and returns warnings about where it does not.

    Raises RefusedError if the ids differ on the held-out text, the added tokens or the vocabulary's own words.
    """
    notes = _template_notes(bundle)
    pipeline = TextPipeline.of(bundle)

    # A difference on `texts` is refused, and one on `probes` is only a warning.
    added = (token["content"] for token in bundle.added.values() if token["content"] != bundle.roles.get("pad"))
    texts = [*held_out, *(f"a {token} b" for token in added)]
    probes = list(PROBES)
    # Each token's own text shows up protected terms, which only some of llama.cpp's patterns take whole.
    words = _words(bundle) if bundle.document["model"].get("ignore_merges") or not held_out else []
    if pipeline.composes:
        normalize = bundle.engine.normalizer.normalize_str
        texts = list(map(normalize, texts))
        words = list(map(normalize, words))
        notes.append(Notice("needs_nfc", "llama.cpp does not normalise, so give it text in NFC."))

    encode: Encode
    eos = bundle.roles.get("eos")
    if eos and shutil.which(_PROGRAM):
        encode = partial(_by_the_program, path, eos, bundle.vocab[eos])
        texts = [text for text in texts if eos not in text]
    else:
        encode = partial(_by_its_rules, path)
        message = f"The ids were proved by llama.cpp's rules. With {_PROGRAM} on the PATH, it would be asked itself."
        notes.append(Notice("proved_by_rules", message))
        if not bundle.is_byte_level:  # those rules are SentencePiece's
            return notes + sentencepiece_model.prove(bundle, model_of(bundle), held_out)

    # llama.cpp only comes near Tekken's pattern, for Mistral's own vocabulary too, so its words can only be a warning.
    if pipeline.sole_pattern == patterns.TEKKEN:
        probes.extend(words)
    else:
        texts.extend(words)
    differing = _first_difference(bundle, encode, texts)
    if differing is not None:
        raise refusal(f"they differ on {differing[:60]!r}")
    differing = _first_difference(bundle, encode, probes)
    if differing is not None:
        message = f"On text unlike the corpus, such as {differing[:60]!r}, llama.cpp gives other ids."
        notes.append(Notice("other_ids", message))
    return notes
