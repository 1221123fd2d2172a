"""A pretrained model: what its configuration tells, and the model loaded to be run. No weight is changed here."""

import copy
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from tokenloom.adapting import devices
from tokenloom.errors import InputError, RefusedError
from tokenloom.tokenizer.bundle import Json

Tensor = Any
_LONGEST_WINDOW = 1024
_WHISPER = " It would also read new tokens as timestamps."


def cannot_load(name: str, error: Exception) -> InputError:
    return InputError(f"Cannot load the model {name}: {str(error).splitlines()[0]}")


class Architecture:
    """What a model's configuration alone tells: its class, and which tensors have a row for each token.

    Making one refuses what cannot be adapted. No weight is read for that.
    """

    def __init__(self, name: str, revision: str | None = None) -> None:
        try:
            self.config = transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise cannot_load(name, error) from None
        if getattr(self.config, "quantization_config", None):
            raise RefusedError(f"{name} is quantised. Adapt the model that it was made from, and quantise that.")
        # The class that it was saved from has its head; AutoModel would drop that.
        class_names = self.config.architectures or ["AutoModel"]
        self.kind = getattr(transformers, class_names[0], transformers.AutoModel)
        family = self.config.model_type
        text = vars(text_part(self.config))
        self.rows: int = text.get("vocab_size", 0)
        # Gemma 4 has a second table, whose size has a key of its own.
        self.size_keys = [key for key, size in text.items() if key.startswith("vocab_size") and isinstance(size, int)]
        model = self._without_weights(0)
        if model.main_input_name != "input_ids":
            why = (
                f"A {family} model cannot be adapted: it takes {model.main_input_name}, not text, so no proof can run."
            )
            if family == "whisper":
                why += _WHISPER
            raise RefusedError(why)
        self.token_shapes = self._find_token_shapes(model, text)
        if not self.token_shapes:
            raise RefusedError(f"The embeddings of a {family} model do not follow its vocab_size.")

    def _find_token_shapes(self, model: Any, text: Json) -> dict[str, list[int]]:
        """The shape of each tensor that grows when a token is added, with -1 for the tokens."""
        family = self.config.model_type
        tensors = model.state_dict()
        larger = self._without_weights(1).state_dict()
        shapes = {}
        for key, tensor in tensors.items():
            if key not in larger or tensor.shape == larger[key].shape:
                continue
            sizes = zip(tensor.shape, larger[key].shape, strict=True)
            shape = [size if size == other else -1 for size, other in sizes]
            rows = tensor.shape[shape.index(-1)]
            if rows != text["vocab_size"]:
                raise RefusedError(
                    f"A {family} model cannot be adapted: {key} has {rows:,} rows for {text['vocab_size']:,} "
                    "tokens, so it gives some ids a meaning that new tokens would clash with."
                )
            shapes[key] = shape
        return shapes

    def _without_weights(self, more_tokens: int) -> Any:
        config = copy.deepcopy(self.config)
        for key in self.size_keys:
            setattr(text_part(config), key, getattr(text_part(config), key) + more_tokens)
        with torch.device("meta"):
            return self.kind.from_config(config) if self.kind is transformers.AutoModel else self.kind(config)


def text_part(config: Any) -> Any:
    """The configuration of the language model, which a multimodal model keeps inside its own."""
    return config.get_text_config() if hasattr(config, "text_config") else config


class _Reached(Exception):
    """Ends a forward pass early, with the states that were wanted."""


class LoadedModel:
    """A model on its device, ready to be run. `name` is what messages call it."""

    def __init__(self, folder: Path, name: str, device: str) -> None:
        self.folder = folder
        self.architecture = Architecture(str(folder))
        try:
            model, report = self.architecture.kind.from_pretrained(folder, dtype="auto", output_loading_info=True)
        except (OSError, ValueError, RuntimeError) as error:
            if devices.is_out_of_memory(error):
                raise
            raise cannot_load(name, error) from None
        self.missing = sorted(report["missing_keys"])
        unused = sorted(report["unexpected_keys"])
        if unused and not self.architecture.config.architectures:
            raise RefusedError(
                f"The config.json of {name} names no `architectures`, so it would be adapted without {unused[0]}. "
                "Name the model's class there."
            )
        self.stored_types = {key: tensor.dtype for key, tensor in model.state_dict().items()}
        self.device = device
        self.model = devices.ready_on(device, model)
        self.config = text_part(model.config)
        self.embedding = model.get_input_embeddings()
        self.head = model.get_output_embeddings()
        self.rows = len(self.embedding.weight)

    @property
    def is_causal(self) -> bool:
        return type(self.model).__name__ in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values() and not self.has_encoder

    @property
    def has_encoder(self) -> bool:
        return bool(getattr(self.model.config, "is_encoder_decoder", False))

    @property
    def is_bare_encoder(self) -> bool:
        return self.model is self.model.base_model and not self.has_encoder

    @property
    def window(self) -> int:
        """How many tokens it is given at once. RoBERTa's kind keeps two positions for padding."""
        limit = getattr(self.config, "max_position_embeddings", None) or _LONGEST_WINDOW
        return min(limit if self.is_causal else limit - 2, _LONGEST_WINDOW)

    def json(self, name: str) -> Json | None:
        """Reads a JSON file of the model's folder, if it is there."""
        path = self.folder / name
        return dict(json.loads(path.read_bytes())) if path.is_file() else None

    def batch(self, sequences: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        """The model's arguments for these ids, padded on the right."""
        lengths = torch.tensor(list(map(len, sequences)))
        mask = torch.arange(int(lengths.max())) < lengths[:, None]
        ids = torch.zeros(mask.shape, dtype=torch.long)
        ids[mask] = torch.tensor(list(chain.from_iterable(sequences)))
        return {"input_ids": ids.to(self.device), "attention_mask": mask.long().to(self.device)}

    def output(self, ids: Sequence[int]) -> Tensor:
        """The logits for one sequence or, from a model with no head, the last hidden states."""
        arguments = self.batch([ids])
        if self.has_encoder:
            arguments["decoder_input_ids"] = arguments["input_ids"]
        return self.model(**arguments)[0][0].float()

    def _entering(self, module: Any, body: Any, arguments: dict[str, Tensor]) -> Tensor:
        """Runs `body` only as far as `module`, and returns what that would be given."""

        def stop(_: Any, given: tuple[Any, ...], named: dict[str, Any]) -> None:
            raise _Reached(given[0] if given else named["hidden_states"])

        with module.register_forward_pre_hook(stop, with_kwargs=True):
            try:
                return body(**arguments)[0].float()
            except _Reached as reached:
                return reached.args[0].float()

    def head_states(self, arguments: dict[str, Tensor]) -> Tensor:
        """The hidden states that the head would be given."""
        return self._entering(self.head, self.model, arguments)

    def inner_states(self, arguments: dict[str, Tensor], depth: float) -> Tensor:
        """The hidden states after this share of the layers: the encoder's, where there is one."""
        body = self.model.get_encoder() if self.has_encoder else self.model.base_model
        module_lists = (module for module in body.modules() if isinstance(module, torch.nn.ModuleList))
        layers: Any = max(module_lists, key=_parameter_count, default=[])
        passed = max(round(depth * len(layers)), 1)
        if passed < len(layers):
            return self._entering(layers[passed], body, arguments)
        return body(**arguments)[0].float()

    @property
    def logit_scale(self) -> float:
        """What the head's output is multiplied by. Some families state a factor, and some a divisor."""
        factor = getattr(self.config, "logit_scale", None)
        if factor:
            return float(factor)
        divisor = getattr(self.config, "logits_scaling", None) or 1
        return float(1 / divisor)

    def logits(self, products: Tensor) -> Tensor:
        """Turns what the head gives into logits. Some families scale it, and some cap it."""
        scaled = products * self.logit_scale
        cap = getattr(self.config, "final_logit_softcapping", None)
        return cap * torch.tanh(scaled / cap) if cap else scaled


def _parameter_count(module: Any) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
