"""A tokenizer in other programs' formats. A format is one module, and one line in EXPORTERS."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tokenloom.errors import InputError
from tokenloom.exports import gguf, gguf_model, sentencepiece, tiktoken, vocab
from tokenloom.exports.output import ExportedFiles
from tokenloom.notices import Notice, as_fields
from tokenloom.registry.find import FoundTokenizer
from tokenloom.registry.version_text import proof_texts
from tokenloom.registry.versions import why_no_text
from tokenloom.reporting.exports import Exported
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle, write_files

_PROOF_BYTES = 1_000_000
# Each is given held-out text, on which to prove that the ids stay the same.
EXPORTERS: dict[str, Callable[[Bundle, Sequence[str]], ExportedFiles]] = {
    "sentencepiece": sentencepiece.export,
    "tiktoken": tiktoken.export,
    "gguf": gguf.export,
    "vocab": vocab.export,
}
_WITHOUT_PROOF = ("vocab",)


def export(
    store: Store, found: FoundTokenizer, folder: str, kind: str, model: str | None = None, converter: str | None = None
) -> Exported:
    """Writes a tokenizer into a folder in the format `kind`; or, given a model and a converter, a whole GGUF model."""
    if kind not in EXPORTERS:
        raise InputError(f"There is no format {kind!r}. Choose one of {', '.join(EXPORTERS)}.")
    if (model or converter) and not (model and converter and kind == "gguf"):
        raise InputError("A whole model needs all three: --format gguf, --model FOLDER and --converter PATH.")
    manifest = None if kind in _WITHOUT_PROOF else found.manifest
    held_out = proof_texts(store, manifest, _PROOF_BYTES) if manifest else []
    if model and converter:
        warnings = gguf_model.write(found, held_out, Path(model), Path(converter), Path(folder))
        files = [gguf_model.FILE]
    else:
        made = EXPORTERS[kind](found.bundle, held_out)
        write_files(folder, made.files)
        files = list(made.files)
        warnings = made.warnings
    why = why_no_text(store, manifest) if manifest else None
    if why:
        warnings.append(Notice("no_text", f"{why} So the ids were proved only on the vocabulary's own words."))
    return Exported(ref=found.name, path=folder, files=tuple(files), **as_fields(warnings))
