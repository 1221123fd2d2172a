"""A vocabulary as a GGUF file for llama.cpp, which takes no pattern, only the name of one that it knows."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import gguf
from sentencepiece import sentencepiece_model_pb2

from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.exports import llama_cpp
from tokenloom.exports.llama_cpp import DIGITS, PATTERN_NAMES, refusal
from tokenloom.exports.output import ExportedFiles
from tokenloom.exports.sentencepiece import model_of
from tokenloom.tokenizer.bundle import BYTE_PIECES, Bundle, steps_of

FILE = "tokenizer.gguf"


def _pattern_name(bundle: Bundle) -> str:
    """llama.cpp's name for the tokenizer's split pattern. A tokenizer that it has no name for is refused."""
    first, *rest = steps_of(bundle.document["pre_tokenizer"])
    pipeline = TextPipeline.of(bundle)
    if steps_of(pipeline.normalizer) and not pipeline.composes:
        raise refusal("it has a normalizer")
    if pipeline.adds_space:
        raise refusal("it adds a space before the text")
    if first == DIGITS and len(rest) == 1 and rest[0].get("use_regex", True) and not rest[0]["add_prefix_space"]:
        return "smollm"
    name = PATTERN_NAMES.get(pipeline.sole_pattern or "")
    if name is None:
        raise refusal("its split pattern is none that llama.cpp knows")
    return name


def _add_byte_level(writer: gguf.GGUFWriter, bundle: Bundle) -> None:
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pattern_name(bundle))
    writer.add_token_merges([" ".join(pair) for pair in bundle.document["model"]["merges"]])


def _add_sentencepiece(writer: gguf.GGUFWriter, bundle: Bundle, rows: int) -> None:
    """Adds a BPE of Llama 2's kind, whose pieces llama.cpp merges by their scores, as SentencePiece does."""
    proto = sentencepiece_model_pb2.ModelProto.FromString(model_of(bundle))
    if proto.normalizer_spec.precompiled_charsmap or proto.normalizer_spec.remove_extra_whitespaces:
        raise refusal("it has a normalizer")
    scores = {piece.piece: piece.score for piece in proto.pieces}
    writer.add_tokenizer_model("llama")
    writer.add_tokenizer_pre("default")
    writer.add_token_scores([scores.get(bundle.engine.id_to_token(token_id), 0.0) for token_id in range(rows)])
    writer.add_add_space_prefix(proto.normalizer_spec.add_dummy_prefix)


def _token_type(bundle: Bundle, token_id: int) -> int:
    token = bundle.engine.id_to_token(token_id)
    if token_id == bundle.unk_id:
        return gguf.TokenType.UNKNOWN
    if token_id in bundle.added:
        return gguf.TokenType.CONTROL if bundle.added[token_id]["special"] else gguf.TokenType.USER_DEFINED
    if not bundle.is_byte_level and token in BYTE_PIECES:
        return gguf.TokenType.BYTE
    return gguf.TokenType.NORMAL if token else gguf.TokenType.UNUSED


def _add_vocabulary(writer: gguf.GGUFWriter, bundle: Bundle, name: str, rows: int) -> None:
    model = bundle.document["model"]
    if bundle.kind != "BPE" or not (bundle.is_byte_level or model.get("byte_fallback")):
        raise refusal("it is neither a byte-level BPE nor a BPE of Llama 2's kind")
    if not model.get("merges"):
        raise refusal("it has no merges")
    stripping = [token for token in bundle.added.values() if token["lstrip"] or token["rstrip"]]
    # The file has no such flags. llama.cpp sets Phi-3's if it finds that in the model's name.
    is_phi_3 = all(token["rstrip"] and not token["lstrip"] for token in stripping) and "<|endoftext|>" in bundle.vocab
    if stripping and (bundle.is_byte_level or not is_phi_3):
        raise refusal(f"{stripping[0]['content']} takes in the space beside it, as with style roberta")
    writer.add_name(f"{name}, with the tokenizer of Phi-3" if stripping else name)
    if bundle.is_byte_level:
        _add_byte_level(writer, bundle)
    else:
        _add_sentencepiece(writer, bundle, rows)
    writer.add_token_list([bundle.engine.id_to_token(token_id) or f"[UNUSED{token_id}]" for token_id in range(rows)])
    writer.add_token_types([_token_type(bundle, token_id) for token_id in range(rows)])
    _add_special_tokens(writer, bundle)


def _add_special_tokens(writer: gguf.GGUFWriter, bundle: Bundle) -> None:
    """Adds the special tokens' roles, whether BOS and EOS go around a text, and the chat template."""
    for role in ("bos", "eos", "pad", "unk", "sep", "mask"):
        token_id = bundle.role_id(role)
        if token_id is not None:
            getattr(writer, f"add_{role}_token_id")(token_id)
    around = bundle.encode("a", add_special_tokens=True).ids
    writer.add_add_bos_token(around[0] == bundle.role_id("bos"))
    writer.add_add_eos_token(around[-1] == bundle.role_id("eos"))
    template = bundle.config.get("chat_template")
    if isinstance(template, str | list):
        writer.add_chat_template(template)


def write_vocabulary(path: Path, bundle: Bundle, name: str, rows: int) -> dict[str, gguf.GGUFValue]:
    """Writes a GGUF file that holds only the vocabulary, and returns the fields that were written.

    `name` is the model's, and `rows` may be more than the tokens.
    """
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(rows)
    _add_vocabulary(writer, bundle, name, rows)
    fields = dict(writer.kv_data[0])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return fields


def export(bundle: Bundle, held_out: Sequence[str]) -> ExportedFiles:
    """Makes the GGUF file, and proves that llama.cpp gives the same ids from it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, FILE)
        write_vocabulary(path, bundle, "A vocabulary", bundle.size)
        return ExportedFiles({FILE: path.read_bytes()}, llama_cpp.prove(bundle, path, held_out))
