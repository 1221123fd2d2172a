"""All of a tokenizer but its learned vocabulary, and the assembly of the two."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import Bundle, Json, engine_of, is_byte_level, specials_without_a_role, steps_of

COMMONEST_LEADS = (".", "_")


def added_token(content: str, **flags: bool) -> Json:
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"content": content, **plain, **flags}


def reserved_name(number: int) -> str:
    return f"<|reserved_{number}|>"


@dataclass(frozen=True)
class Blueprint:
    algorithm: str
    parts: Json  # of tokenizer.json: normalizer, pre_tokenizer, post_processor and decoder
    model: Json  # its settings, without a vocabulary
    added: tuple[Json, ...]  # in the order of their ids
    config: Json
    word_splitter: Json | None = None  # a pre-tokenizer to count with, where the saved one makes no words
    base: Bundle | None = None  # to be extended
    leads: tuple[str, ...] = COMMONEST_LEADS  # what a protected term must stay whole after, besides a space

    @property
    def is_byte_level(self) -> bool:
        return is_byte_level(self.parts["pre_tokenizer"])

    @property
    def specials(self) -> list[str]:
        return [token["content"] for token in self.added if token["special"]]

    @property
    def pipeline(self) -> TextPipeline:
        return TextPipeline(
            normalizer=self.parts["normalizer"],
            pre_tokenizer=self.word_splitter or self.parts["pre_tokenizer"],
            cut=tuple(sorted(self.specials)),
        )

    @cached_property
    def engine(self) -> Any:
        """An engine with no vocabulary, of which the normalizer, pre-tokenizer and decoder can be used."""
        return engine_of(**self.parts)

    def assemble(self, model: Json, more: list[Json]) -> Bundle:
        """Added tokens that the model lacks get the ids after its own."""
        vocab = model["vocab"]
        ids = dict(vocab) if isinstance(vocab, dict) else {piece: at for at, (piece, _) in enumerate(vocab)}
        next_id = max(ids.values(), default=-1) + 1
        added: dict[str, Json] = {}
        for token in (*self.added, *more):
            if token["content"] not in ids:
                ids[token["content"]], next_id = next_id, next_id + 1
            added.setdefault(token["content"], {**token, "id": ids[token["content"]]})
        parts = {**self.parts, "post_processor": _renumbered(self.parts["post_processor"], ids)}
        tokens = sorted(added.values(), key=lambda token: token["id"])
        engine = engine_of(**parts, model=model, added_tokens=tokens)
        # A base's own list stays as it is, and in its order. Only the base's tokens come with an id.
        new = {token["content"] for token in (*self.added, *more) if "id" not in token}
        listed = self.config.get("additional_special_tokens", [])
        specials = specials_without_a_role((token for token in tokens if token["content"] in new), self.config)
        config = self.config | {"additional_special_tokens": list(dict.fromkeys([*listed, *specials]))}
        return Bundle.of(compat.serialised(engine), config, engine)


def _renumbered(processor: Json | None, ids: dict[str, int]) -> Json | None:
    if processor is None:
        return None
    if processor["type"] == "Sequence":
        return {**processor, "processors": [_renumbered(step, ids) for step in processor["processors"]]}
    changed: Json = {
        role: [processor[role][0], ids[processor[role][0]]] for role in ("cls", "sep") if role in processor
    }
    if "special_tokens" in processor:
        changed["special_tokens"] = {
            name: {**entry, "ids": [ids[token] for token in entry["tokens"]]}
            for name, entry in processor["special_tokens"].items()
        }
    return {**processor, **changed}


def inserted_by(processor: Json | None) -> list[str]:
    """The tokens that a post-processor puts around a text."""
    tokens = []
    for step in steps_of(processor):
        tokens += [step[role][0] for role in ("cls", "sep") if role in step]
        tokens += [token for entry in step.get("special_tokens", {}).values() for token in entry["tokens"]]
    return tokens
