"""A Unigram, or a BPE of Llama 2's kind, as a SentencePiece model."""

from collections.abc import Sequence

from tokenloom.exports.output import ExportedFiles
from tokenloom.tokenizer import sentencepiece_model
from tokenloom.tokenizer.bundle import Bundle


def model_of(bundle: Bundle) -> bytes:
    """The tokenizer as a SentencePiece model. One whose base had a model has its own already."""
    name = bundle.sentencepiece_file
    return bundle.files[name] if name else sentencepiece_model.write(bundle)


def export(bundle: Bundle, held_out: Sequence[str]) -> ExportedFiles:
    """Makes tokenizer.model, and proves that SentencePiece gives the same ids from it."""
    model = model_of(bundle)
    return ExportedFiles({"tokenizer.model": model}, sentencepiece_model.prove(bundle, model, held_out))
