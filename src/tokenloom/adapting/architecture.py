"""What a model's configuration alone tells: its class, and which tensors have a row for each token."""

import copy
from typing import Any

import torch
import transformers

from tokenloom.errors import InputError, RefusedError

_WHISPER = " It would also read new tokens as timestamps."


def cannot_load(name: str, error: Exception) -> InputError:
    return InputError(f"Cannot load the model {name}: {str(error).splitlines()[0]}")


class Architecture:
    """Making one refuses what cannot be adapted. No weight is read for that."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        try:
            self.config = transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise cannot_load(name, error) from None
        if getattr(self.config, "quantization_config", None):
            raise RefusedError(f"{name} is quantised. Adapt the model that it was made from, and quantise that.")
        # The class that it was saved from has its head; AutoModel would drop that.
        self.kind = getattr(transformers, (self.config.architectures or ["AutoModel"])[0], transformers.AutoModel)
        family, text = self.config.model_type, vars(text_part(self.config))
        self.rows: int = text.get("vocab_size", 0)
        # Gemma 4 has a second table, whose size has a key of its own.
        self.size_keys = [key for key, size in text.items() if key.startswith("vocab_size") and isinstance(size, int)]
        if (model := self._without_weights(0)).main_input_name != "input_ids":
            why = (
                f"A {family} model cannot be adapted: it takes {model.main_input_name}, not text, so no proof can run."
            )
            raise RefusedError(why + _WHISPER * (family == "whisper"))
        shapes, larger = model.state_dict(), self._without_weights(1).state_dict()
        self.token_shapes: dict[str, list[int]] = {}  # with -1 for the tokens
        for key, tensor in shapes.items():
            if key in larger and tensor.shape != larger[key].shape:
                shape = [
                    size if size == other else -1 for size, other in zip(tensor.shape, larger[key].shape, strict=True)
                ]
                if (rows := tensor.shape[shape.index(-1)]) != text["vocab_size"]:
                    raise RefusedError(
                        f"A {family} model cannot be adapted: {key} has {rows:,} rows for {text['vocab_size']:,} "
                        "tokens, so it gives some ids a meaning that new tokens would clash with."
                    )
                self.token_shapes[key] = shape
        if not self.token_shapes:
            raise RefusedError(f"The embeddings of a {family} model do not follow its vocab_size.")

    def _without_weights(self, more_tokens: int) -> Any:
        config = copy.deepcopy(self.config)
        for key in self.size_keys:
            setattr(text_part(config), key, getattr(text_part(config), key) + more_tokens)
        with torch.device("meta"):
            return self.kind.from_config(config) if self.kind is transformers.AutoModel else self.kind(config)


def text_part(config: Any) -> Any:
    return config.get_text_config() if hasattr(config, "text_config") else config
