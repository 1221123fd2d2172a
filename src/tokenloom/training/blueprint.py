"""A blueprint is all of a tokenizer but its learned vocabulary. This module makes one from a recipe."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import tokenizers
from tokenizers import decoders, normalizers, pre_tokenizers, processors

from tokenloom.config.recipe import Recipe, Template
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.errors import InputError
from tokenloom.tokenizer import compat, patterns
from tokenloom.tokenizer.bundle import Bundle, Json, engine_of, is_byte_level, specials_without_a_role, steps_of
from tokenloom.tokenizer.steps import (
    ALWAYS_ADD_SPACE,
    DOTTED_I,
    ESCAPES,
    INVISIBLE,
    PREFIX_SPACE,
    UNESCAPES,
)

COMMONEST_LEADS = (".", "_")


@dataclass(frozen=True)
class _Style:
    """The special tokens and the template that a kind of tokenizer has by default."""

    roles: dict[str, str]  # in the order of their ids
    template: Template | None = None


_BERT_ROLES = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
_STYLES = {
    "gpt": _Style({"pad": "<|pad|>", "bos": "<|startoftext|>", "eos": "<|endoftext|>"}),
    "roberta": _Style(
        {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>", "mask": "<mask>", "cls": "<s>", "sep": "</s>"},
        Template(single="{cls} $A {sep}", pair="{cls} $A {sep} {sep} $B {sep}"),
    ),
    "classic": _Style({"pad": "[PAD]", "unk": "[UNK]", "bos": "[BOS]", "eos": "[EOS]"}),
    "wordpiece": _Style(
        _BERT_ROLES | {"bos": "[CLS]", "eos": "[SEP]"},
        Template(single="{cls} $A {sep}", pair="{cls} $A {sep} $B:1 {sep}:1"),
    ),
    "unigram": _Style(
        {"pad": "<pad>", "eos": "</s>", "unk": "<unk>", "bos": "<s>"},
        Template(single="$A {eos}", pair="$A {eos} $B {eos}"),
    ),
    "char": _Style(
        {"pad": "<pad>", "bos": "<s>", "eos": "</s>", "unk": "<unk>"},
        Template(single="{bos} $A {eos}", pair="{bos} $A {eos} $B {eos}"),
    ),
}


def added_token(content: str, **flags: bool) -> Json:
    """An entry for `added_tokens` in tokenizer.json. Flags that are not given are false."""
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"content": content, **plain, **flags}


def reserved_name(number: int) -> str:
    return f"<|reserved_{number}|>"


@dataclass(frozen=True)
class Blueprint:
    """All of a tokenizer but its learned vocabulary."""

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
        """The pipeline by which the corpus's words are counted."""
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
        """Makes the tokenizer from a learned model, with `more` added tokens besides the blueprint's.

        Added tokens that the model lacks get the ids after its own.
        """
        ids = _ids_in(model["vocab"])
        next_id = max(ids.values(), default=-1) + 1
        added: dict[str, Json] = {}
        for token in (*self.added, *more):
            if token["content"] not in ids:
                ids[token["content"]] = next_id
                next_id += 1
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


def _ids_in(vocab: Any) -> dict[str, int]:
    """Each token's id, in a new dict. Unigram's vocabulary is a list of pieces with their scores."""
    if isinstance(vocab, dict):
        return dict(vocab)
    return {piece: token_id for token_id, (piece, _) in enumerate(vocab)}


def _renumbered(processor: Json | None, ids: dict[str, int]) -> Json | None:
    """The post-processor with these ids for the tokens that it inserts."""
    if processor is None:
        return None
    if processor["type"] == "Sequence":
        return {**processor, "processors": [_renumbered(step, ids) for step in processor["processors"]]}
    changed: Json = {}
    for role in ("cls", "sep"):
        if role in processor:
            token = processor[role][0]
            changed[role] = [token, ids[token]]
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


# From a recipe, and perhaps a base, to a blueprint.


def _json(component: Any) -> Json | None:
    return None if component is None else dict(json.loads(component.__getstate__()))


def _split(pattern: str) -> Any:
    try:
        return pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    except Exception as error:  # the library raises no narrower class
        raise InputError(f"tokenizer.pattern is no regular expression: {error}.") from None


def _check_pattern(pattern: str) -> None:
    if re.fullmatch(r"[A-Za-z][\w/-]{2,}", pattern):
        raise InputError(
            f"tokenizer.pattern is a regular expression, and {pattern!r} would split nothing. "
            "To choose a pattern by its name, set pre_tokenizer."
        )
    if patterns.has_counted_plus(pattern):
        raise InputError(
            "tokenizer.pattern has a quantifier like {1,3}+. tiktoken reads that as at most three, and `tokenizers` "
            "as any number of threes. Write {1,3} for the first, or (?:…{1,3})+ for the second."
        )


def _word_pattern(recipe: Recipe) -> str:
    return recipe.pattern or patterns.named(recipe.pre_tokenizer)


def _byte_level(pattern: str, *, adds_space: bool = False) -> Any:
    mapping = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=pattern == patterns.GPT2)
    steps = [mapping] if pattern == patterns.GPT2 else [_split(pattern), mapping]
    if adds_space:
        steps.insert(0, engine_of(pre_tokenizer=PREFIX_SPACE).pre_tokenizer)
    return pre_tokenizers.Sequence(steps) if len(steps) > 1 else mapping


def _normalizer(recipe: Recipe, kind: str) -> Any:
    names = list(dict.fromkeys(recipe.normalizers))
    if recipe.lowercase and "lowercase" not in names:
        names.append("lowercase")
    available = {
        "nfc": [normalizers.NFC()],
        "nfkc": [normalizers.NFKC()],
        "lowercase": [engine_of(normalizer=DOTTED_I).normalizer, normalizers.Lowercase()],
        "strip_accents": [normalizers.NFD(), normalizers.StripAccents(), normalizers.NFC()],
    }
    steps = [step for name in names for step in available[name]]
    if kind == "unigram":
        steps += [engine_of(normalizer=step).normalizer for step in ESCAPES]
    if kind == "wordpiece":  # BERT's own would strip accents along with the case, and delete joiners
        spacing = normalizers.BertNormalizer(clean_text=False, strip_accents=False, lowercase=False)
        steps = [engine_of(normalizer=INVISIBLE).normalizer, spacing, *(steps or available["nfc"])]
        if names and {"nfc", "nfkc", "strip_accents"}.isdisjoint(names):
            steps += available["nfc"]
    return normalizers.Sequence(steps) if steps else None


def _marking_words(more: list[Any]) -> Any:
    marking = [engine_of(pre_tokenizer=step).pre_tokenizer for step in ALWAYS_ADD_SPACE]
    return pre_tokenizers.Sequence([*marking, _split(patterns.SPACED_WORDS), *more])


def _unmarking() -> Any:
    spaces = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    return decoders.Sequence([*spaces, *(engine_of(decoder=step).decoder for step in UNESCAPES)])


def _pipeline(recipe: Recipe, kind: str, roles: dict[str, str]) -> tuple[Any, Any, Json]:
    """The pre-tokenizer, the decoder and the model's settings."""
    marker = pre_tokenizers.Metaspace(prepend_scheme="first")
    unmark = decoders.Metaspace(prepend_scheme="first")
    custom = [_split(recipe.pattern)] if recipe.pattern else []
    with_unk = {"type": "BPE", "unk_token": roles.get("unk")}
    if kind == "char":
        return None, decoders.Fuse(), with_unk
    if kind == "classic":
        return pre_tokenizers.Sequence([marker, *(custom or [_split(patterns.MARKED_WORDS)])]), unmark, with_unk
    if kind == "wordpiece":
        spaces = pre_tokenizers.WhitespaceSplit()
        words = pre_tokenizers.Sequence([spaces, *custom]) if custom else pre_tokenizers.BertPreTokenizer()
        settings = {"unk_token": roles["unk"], "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
        return words, decoders.WordPiece(cleanup=False), {"type": "WordPiece", **settings}
    if kind == "unigram":
        return _marking_words(custom), _unmarking(), {"type": "Unigram", "byte_fallback": True}
    pattern = patterns.RUNS if recipe.algorithm == "superword" else _word_pattern(recipe)
    decoder = decoders.ByteLevel()
    if recipe.add_prefix_space:
        decoder = decoders.Sequence([decoder, decoders.Strip(" ", 1, 0)])
    return _byte_level(pattern, adds_space=recipe.add_prefix_space), decoder, {"type": "BPE"}


def _template(template: Template, roles: dict[str, str], specials: list[str]) -> Any:
    """The post-processor for a template, in which "{eos}" and the like stand for the roles' tokens."""

    def filled(text: str) -> list[str]:
        for role, token in roles.items():
            text = text.replace(f"{{{role}}}", token)
        return text.split()

    single = filled(template.single)
    second_text = [piece.replace("$A", "$B") for piece in single]
    pair = filled(template.pair) if template.pair else single + second_text
    # A piece may end in a type id, as "[SEP]:1" does.
    named = {*single, *pair, *(piece.rpartition(":")[0] for piece in single + pair)}
    used = [token for token in specials if token in named]
    try:
        if not any(piece.startswith("$") for piece in single):
            raise ValueError("$A is missing, so all text would be lost")
        return processors.TemplateProcessing(single=single, pair=pair, special_tokens=[(token, 0) for token in used])
    except ValueError as error:
        raise InputError(f"tokenizer.template: {error}. It may hold $A, $B and special tokens.") from None


def _kind(recipe: Recipe, algorithm: str) -> str:
    """The recipe's key in `_STYLES`."""
    if algorithm not in ("bpe", "superword"):
        return algorithm
    if recipe.pre_tokenizer == "whitespace":
        return "classic"
    return recipe.style or "gpt"


def _roles(recipe: Recipe, style: _Style) -> dict[str, str]:
    """The token of each role. Two roles that share a token in the style still do if the recipe renames one."""
    roles = style.roles | {str(role): token for role, token in recipe.roles.items()}
    for role, twin in (("bos", "cls"), ("eos", "sep"), ("cls", "bos"), ("sep", "eos")):
        if role not in recipe.roles and role in roles and style.roles.get(role) == style.roles.get(twin):
            roles[role] = roles[twin]
    return roles


def _post_processor(recipe: Recipe, kind: str, roles: dict[str, str], specials: list[str]) -> Any:
    template = recipe.template or _STYLES[kind].template
    processor = _template(template, roles, [*specials, *recipe.special_tokens]) if template else None
    if kind not in ("gpt", "roberta"):
        return processor
    offsets = processors.ByteLevel(add_prefix_space=recipe.add_prefix_space, trim_offsets=kind == "roberta")
    return processors.Sequence([offsets, processor]) if processor else offsets


def _config(kind: str, roles: dict[str, str]) -> Json:
    config: Json = {f"{role}_token": token for role, token in roles.items()}
    if kind in ("wordpiece", "roberta", "unigram"):
        config["model_max_length"] = 512
    if kind == "wordpiece":
        config["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    return config


def _word_splitter(recipe: Recipe, algorithm: str) -> Any:
    """A pre-tokenizer to count with, for the algorithms whose own makes no words."""
    if algorithm == "char":
        return _split(patterns.O200K)
    if algorithm == "superword":
        return _byte_level(_word_pattern(recipe), adds_space=recipe.add_prefix_space)
    return None


def _from_scratch(recipe: Recipe) -> Blueprint:
    if recipe.pattern:
        _check_pattern(recipe.pattern)
    algorithm = recipe.algorithm or "bpe"
    kind = _kind(recipe, algorithm)
    if kind == "classic" and recipe.style:
        raise InputError("tokenizer.style is for byte-level BPE; name the special tokens with roles.")
    roles = _roles(recipe, _STYLES[kind])
    specials = list(dict.fromkeys(roles.values()))
    pre_tokenizer, decoder, model = _pipeline(recipe, kind, roles)
    post_processor = _post_processor(recipe, kind, roles, specials)
    components = {
        "normalizer": _normalizer(recipe, kind),
        "pre_tokenizer": pre_tokenizer,
        "post_processor": post_processor,
        "decoder": decoder,
    }
    # As in RoBERTa, the mask stands for a word together with the space before it.
    eats_space = roles.get("mask") if kind == "roberta" else None
    has_more_leads = kind in ("gpt", "roberta") and recipe.pre_tokenizer != "gpt2"
    return Blueprint(
        algorithm=algorithm,
        parts={name: _json(component) for name, component in components.items()},
        model=model,
        added=tuple(added_token(token, special=True, lstrip=token == eats_space) for token in specials),
        config=_config(kind, roles),
        word_splitter=_json(_word_splitter(recipe, algorithm)),
        leads=patterns.LEADS if has_more_leads else COMMONEST_LEADS,
    )


def _check_base_model(recipe: Recipe, model: Json) -> None:
    if model["type"] not in ("BPE", "WordPiece", "Unigram"):
        raise InputError(f"The base {recipe.base} is a {model['type']} model; BPE, WordPiece and Unigram work.")
    if model["type"] == "BPE" and (model.get("end_of_word_suffix") or model.get("continuing_subword_prefix")):
        where = "ends of words, as CLIP's does" if model.get("end_of_word_suffix") else "inner parts of words"
        raise InputError(f"The base {recipe.base} is a BPE that marks the {where}, which is not supported.")


def _from_base(recipe: Recipe, base: Bundle) -> Blueprint:
    padded = base if "pad" in recipe.roles else base.with_pad()
    document = padded.document
    model = {key: value for key, value in document["model"].items() if key not in ("vocab", "merges")}
    _check_base_model(recipe, model)
    added = {token["content"]: token for token in document["added_tokens"]}
    needed = inserted_by(document["post_processor"])
    if model.get("unk_token"):
        needed.append(model["unk_token"])
    if model.get("unk_id") is not None:
        model["unk_token"] = document["model"]["vocab"][model["unk_id"]][0]
        needed.append(model["unk_token"])
    if recipe.mode == "retrain":
        added |= {token: added_token(token, special=True) for token in needed if token not in added}
    for token in recipe.roles.values():
        added.setdefault(token, added_token(token, special=True))
    is_superword = model["type"] == "BPE" and TextPipeline.of(base).sole_pattern == patterns.RUNS and base.is_byte_level
    return Blueprint(
        algorithm="superword" if is_superword else model["type"].lower(),
        parts={name: document[name] for name in ("normalizer", "pre_tokenizer", "post_processor", "decoder")},
        model=model,
        added=tuple(added.values()),
        config=padded.config | {f"{role}_token": token for role, token in recipe.roles.items()},
        word_splitter=_json(_byte_level(patterns.O200K)) if is_superword else None,
        base=padded if recipe.mode == "extend" else None,
    )


def blueprint_for(recipe: Recipe, base: Bundle | None) -> Blueprint:
    """Makes the recipe's blueprint, from its base if it has one, and checks its special tokens."""
    blueprint = _from_base(recipe, base) if base else _from_scratch(recipe)
    given = {"model_max_length": recipe.model_max_length, "chat_template": recipe.chat_template}
    config = blueprint.config | {key: value for key, value in given.items() if value}
    if config["pad_token"] in (config.get("eos_token"), config.get("unk_token")):
        raise InputError("The pad token must differ from eos and unk, or training would mask those out.")
    present = {token["content"] for token in blueprint.added}
    reserved = list(map(reserved_name, range(recipe.reserved_tokens)))
    more = [token for token in dict.fromkeys([*recipe.special_tokens, *reserved]) if token not in present]
    both = set(recipe.add_tokens) & {*more, *blueprint.specials}
    if both:
        raise InputError(f"{min(both)!r} is both a special token and an added one. Choose one.")
    added = (*blueprint.added, *(added_token(token, special=True) for token in more))
    return replace(blueprint, added=added, config=config)
