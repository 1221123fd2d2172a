"""A vocabulary as a GGUF file for llama.cpp, which takes no pattern, only the name of one that it knows."""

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
from tokenloom.evaluation.checks import PROBES
from tokenloom.exports.output import ExportedFiles
from tokenloom.notices import Notice
from tokenloom.tokenizer import compat, patterns
from tokenloom.tokenizer.bundle import Bundle, Json, engine_of, steps_of

FILE = "tokenizer.gguf"
_NAMES = {patterns.GPT2: "gpt-2", patterns.CL100K: "llama-bpe", patterns.QWEN2: "qwen2", patterns.O200K: "gpt-4o"}
_DIGITS = {"type": "Digits", "individual_digits": True}
# llama.cpp's regex engine knows case only in ASCII, and takes no mark for part of a word.
_ITS_O200K = patterns.O200K.replace(patterns.UPPER, r"[\p{L}&&[^a-z]]").replace(patterns.LOWER, r"[\p{L}&&[^A-Z]]")
_PROGRAM, _PROGRAM_SECONDS = "llama-tokenize", 300
Encode = Callable[[list[str]], list[list[int]]]


def _refuse(why: str) -> RefusedError:
    return RefusedError(
        f"llama.cpp would give other ids than this tokenizer: {why}. "
        "A byte-level BPE with --pre-tokenizer cl100k, no normalizer and no prefix space would work."
    )


def _pattern_name(bundle: Bundle) -> str:
    if bundle.kind != "BPE" or not bundle.is_byte_level:
        raise _refuse("it is not a byte-level BPE")
    first, *rest = steps_of(bundle.document["pre_tokenizer"])
    pipeline = TextPipeline.of(bundle)
    if steps_of(pipeline.normalizer) and not pipeline.composes:
        raise _refuse("it has a normalizer")
    if pipeline.adds_space:
        raise _refuse("it adds a space before the text")
    if first == _DIGITS and len(rest) == 1 and rest[0].get("use_regex", True) and not rest[0]["add_prefix_space"]:
        return "smollm"
    if (name := _NAMES.get(pipeline.sole_pattern or "")) is None:
        raise _refuse("its split pattern is none that llama.cpp knows")
    return name


def _write(bundle: Bundle, pattern_name: str, path: Path) -> None:
    def kind(at: int) -> int:
        if at not in bundle.added:
            return gguf.TokenType.NORMAL if bundle.engine.id_to_token(at) else gguf.TokenType.UNUSED
        return gguf.TokenType.CONTROL if bundle.added[at]["special"] else gguf.TokenType.USER_DEFINED

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(bundle.size)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pattern_name)
    writer.add_token_list([bundle.engine.id_to_token(at) or f"[UNUSED{at}]" for at in range(bundle.size)])
    writer.add_token_types(list(map(kind, range(bundle.size))))
    writer.add_token_merges([" ".join(pair) for pair in bundle.document["model"]["merges"]])
    for role in ("bos", "eos", "pad", "unk", "sep", "mask"):
        if (at := bundle.role_id(role)) is not None:
            getattr(writer, f"add_{role}_token_id")(at)
    around = bundle.encode("a", add_special_tokens=True).ids
    writer.add_add_bos_token(around[0] == bundle.role_id("bos"))
    writer.add_add_eos_token(around[-1] == bundle.role_id("eos"))
    if isinstance(template := bundle.config.get("chat_template"), str | list):
        writer.add_chat_template(template)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def _by_its_rules(path: Path, texts: list[str]) -> list[list[int]]:
    """Encodes with a tokenizer that is built from the file alone, as llama.cpp builds its own."""
    fields = {name.removeprefix("tokenizer.ggml."): it.contents() for name, it in gguf.GGUFReader(path).fields.items()}
    name = fields["pre"]
    pattern = ({it: pattern for pattern, it in _NAMES.items()} | {"gpt-4o": _ITS_O200K}).get(name, patterns.GPT2)
    steps: list[Json] = [_DIGITS] if name == "smollm" else []
    steps.append({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False})
    steps.append({"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False})
    vocab = {token: at for at, token in enumerate(fields["tokens"])}
    model = {"type": "BPE", "vocab": vocab, "merges": fields["merges"], "ignore_merges": name == "llama-bpe"}
    engine = engine_of(model=model, pre_tokenizer={"type": "Sequence", "pretokenizers": steps})
    whole = (gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED)
    engine.add_tokens(
        [token for token, kind in zip(fields["tokens"], fields["token_type"], strict=True) if kind in whole]
    )
    return compat.ids(engine, texts, add_special_tokens=False)


def _by_the_program(path: Path, separator: str, separator_id: int, texts: list[str]) -> list[list[int]]:
    """It takes one text a call, so they are joined by a special token that none of them holds."""
    (prompt := path.with_name("prompt.txt")).write_bytes("".join(text + separator for text in texts).encode())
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
    ours, theirs = compat.ids(bundle.engine, texts, add_special_tokens=False), encode(texts)
    text = next((text for at, text in enumerate(texts) if theirs[at : at + 1] != [ours[at]]), None)
    if text is None or "\n" not in text:
        return text
    return _first_difference(bundle, encode, list(filter(None, text.split("\n")))) or text


def _words(bundle: Bundle) -> list[str]:
    spelled = (bundle.spelling(at).decode(errors="ignore") for at in range(bundle.size) if at not in bundle.added)
    words = [word for word in spelled if word.isprintable() and word]
    # Many to a text, since llama.cpp's time grows with the square of the number of texts.
    return ["\n".join(words[start : start + 500]) for start in range(0, len(words), 500)]


def export(bundle: Bundle, held_out: Sequence[str]) -> ExportedFiles:
    notes = []
    pattern_name = _pattern_name(bundle)
    if not bundle.document["model"].get("merges"):
        raise _refuse("it has no merges")
    if eater := next((it["content"] for it in bundle.added.values() if it["lstrip"] or it["rstrip"]), None):
        raise _refuse(f"{eater} takes in the space beside it, as with style roberta")
    plain, around = (bundle.encode("a", add_special_tokens=it).ids for it in (False, True))
    bos, eos_id = [bundle.role_id("bos")], [bundle.role_id("eos")]
    if around not in (plain, bos + plain, plain + eos_id, bos + plain + eos_id):
        message = "llama.cpp adds only BOS and EOS, so it will not apply this tokenizer's template."
        notes.append(Notice("template_not_applied", message))
    with tempfile.TemporaryDirectory() as folder:
        _write(bundle, pattern_name, path := Path(folder, FILE))
        texts = [*held_out, *(f"a {token['content']} b" for token in bundle.added.values())]
        # Each token's own text shows up protected terms, which only some of llama.cpp's patterns take whole.
        if bundle.document["model"].get("ignore_merges") or not held_out:
            texts += _words(bundle)
        if TextPipeline.of(bundle).composes:
            texts = list(map(bundle.engine.normalizer.normalize_str, texts))
            notes.append(Notice("needs_nfc", "llama.cpp does not normalise, so give it text in NFC."))
        encode: Encode = partial(_by_its_rules, path)
        eos = bundle.roles.get("eos")
        if eos and shutil.which(_PROGRAM):
            encode, texts = (
                partial(_by_the_program, path, eos, bundle.vocab[eos]),
                [it for it in texts if eos not in it],
            )
        else:
            message = (
                f"The ids were proved by llama.cpp's rules. With {_PROGRAM} on the PATH, it would be asked itself."
            )
            notes.append(Notice("proved_by_rules", message))
        if (text := _first_difference(bundle, encode, texts)) is not None:
            raise _refuse(f"they differ on {text[:60]!r}")
        if (text := _first_difference(bundle, encode, list(PROBES))) is not None:
            notes.append(
                Notice("other_ids", f"On text unlike the corpus, such as {text!r}, llama.cpp gives other ids.")
            )
        return ExportedFiles({FILE: path.read_bytes()}, notes)
