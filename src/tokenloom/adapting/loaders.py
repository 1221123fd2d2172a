"""Loads the old folder and the new one as their users do: with AutoTokenizer, AutoProcessor and SentenceTransformer."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from transformers import AutoProcessor, AutoTokenizer

from tokenloom.adapting import devices
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import Tensor
from tokenloom.adapting.original import OriginalFolder
from tokenloom.adapting.proof import failed
from tokenloom.notices import Notice
from tokenloom.tokenizer import auto, whole_words
from tokenloom.tokenizer.bundle import CONFIG, TOKENIZER, write_files
from tokenloom.tokenizer.probes import own_words

_PROCESSOR_PARTS = ("image_processor", "feature_extractor", "video_processor")


def _not_proved(loader: str, error: Exception) -> Notice:
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    return Notice(
        "not_proved", f"{loader} could not load the original here, so the folder was not tried in it: {reason}."
    )


def fit_tokenizer(folder: Path, ids: IdMapping, texts: Sequence[str]) -> Iterator[Notice]:
    """Makes the saved tokenizer give its ids through AutoTokenizer too, and warns where it cannot.

    A model's type can decide the tokenizer's class, whatever the tokenizer's own files say.
    """
    bundle = ids.new
    loaded = AutoTokenizer.from_pretrained(folder)
    if not getattr(loaded.backend_tokenizer.model, "ignore_merges", True):
        bundle, terms = whole_words.as_added_tokens(bundle)
        if terms:
            write_files(folder, {name: bundle.files[name] for name in (TOKENIZER, CONFIG)})
            loaded = AutoTokenizer.from_pretrained(folder)
            yield Notice(
                "terms_inside_words",
                f"For this type of model, AutoTokenizer would split protected terms, such as {terms[0].strip()!r}. "
                "So in this folder they are added tokens with the same ids, which can also match the start of a "
                "longer word.",
            )
    new_words = own_words(ids.new, ids.fresh[0]) if ids.fresh else []
    difference = auto.first_difference(loaded, bundle, [*new_words, *texts])
    if difference:
        yield Notice(
            "other_ids",
            f"For this type of model, AutoTokenizer rebuilds the tokenizer and gives other ids: {difference}. "
            "Load it with PreTrainedTokenizerFast.from_pretrained.",
        )


def _processor_settings(folder: Path) -> dict[str, Any]:
    processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    parts = {}
    for name in _PROCESSOR_PARTS:
        part = getattr(processor, name, None)
        if part:
            parts[name] = part.to_dict()
    return {"class": type(processor), "chat template": bool(getattr(processor, "chat_template", None)), **parts}


def check_processor(original: Path, folder: Path) -> Iterator[Notice]:
    """Fails the proof unless AutoProcessor loads the new folder with the original's settings."""
    try:
        before = _processor_settings(original)
    except Exception as error:  # a processor may need any library
        yield _not_proved("AutoProcessor", error)
        return
    try:
        after = _processor_settings(folder)
    except Exception as error:
        raise failed(f"AutoProcessor cannot load it ({str(error).splitlines()[0]})") from None
    for key, value in before.items():
        if value and after.get(key) != value:
            raise failed(f"its processor has another {key.replace('_', ' ')}")


class SentenceModel:
    """A folder in sentence-transformers, with its pooling, dense layers, prompts and length limit."""

    def __init__(self, folder: Path, device: str) -> None:
        library = import_module("sentence_transformers")
        self._model = devices.ready_on(device, library.SentenceTransformer(str(folder), device="cpu"))

    @classmethod
    def of_original(cls, original: OriginalFolder, device: str, warnings: list[Notice]) -> "SentenceModel | None":
        """Loads the original, if it is a sentence model. If that fails, it adds to `warnings` and gives None."""
        if not original.is_sentence_model:
            return None
        try:
            return cls(original.path, device)
        except Exception as error:  # its modules can be of any library
            if devices.is_out_of_memory(error):
                raise
            warnings.append(_not_proved("sentence-transformers", error))
            return None

    @property
    def tolerance(self) -> float:
        """How far the vectors of two runs on the same tokens may differ."""
        return max(1e-4, float(4 * torch.finfo(next(self._model.parameters()).dtype).eps))

    @property
    def settings(self) -> dict[str, Any]:
        modules = [type(module).__name__ for module in self._model]
        return {"modules": modules, "prompts": (self._model.prompts, self._model.default_prompt_name)}

    def vectors(self, texts: Sequence[str], prompt: str | None = None) -> Tensor:
        return torch.from_numpy(self._model.encode(list(texts), prompt=prompt, show_progress_bar=False)).float()


class SentenceProof:
    """On text whose tokens stay the same, the new folder must give the original's vectors."""

    def __init__(self, original: SentenceModel, ids: IdMapping, texts: Sequence[str]) -> None:
        def keeps_its_tokens(text: str) -> bool:
            old = ids.old.encode(text, add_special_tokens=True).ids
            new = ids.new.encode(text, add_special_tokens=True).ids
            return list(old) == [ids.shared.get(token_id) for token_id in new]

        self.texts = list(filter(keeps_its_tokens, texts))[:10]
        if self.texts:
            # One text is longer than any limit, which must stay the same too.
            long_text = " ".join(self.texts * 100)[:20_000]
            if keeps_its_tokens(long_text):
                self.texts.append(long_text)
        self._vectors = original.vectors(self.texts, prompt="")
        self._settings = original.settings

    def checked(self, folder: Path, device: str) -> SentenceModel:
        """Loads the new folder, and returns its model if that passes the proof."""
        saved = SentenceModel(folder, device)
        for key, value in self._settings.items():
            if saved.settings[key] != value:
                raise failed(f"sentence-transformers loads it with other {key}")
        if not torch.allclose(saved.vectors(self.texts, prompt=""), self._vectors, atol=saved.tolerance, rtol=1e-3):
            raise failed("sentence-transformers gives other vectors for text with no new token")
        return saved
