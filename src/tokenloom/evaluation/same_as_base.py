"""Holds an extended or pruned tokenizer to its base, as `AutoTokenizer` loads the two."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tokenloom.config.recipe import Recipe
from tokenloom.errors import failed_check
from tokenloom.notices import Notice
from tokenloom.tokenizer import auto
from tokenloom.tokenizer.bundle import Bundle
from tokenloom.tokenizer.probes import PLAIN_PROBES, PROBES, around_added_tokens

_PHRASES = 3000
_PHRASE_WORDS = 4
_CONVERSATION = [
    {"role": "user", "content": "What is it?"},
    {"role": "assistant", "content": "It is this."},
    {"role": "user", "content": "Thank you."},
]


@dataclass(frozen=True)
class BaseChange:
    """The base that a tokenizer extends or prunes, and the recipe by which it does."""

    recipe: Recipe
    base: Bundle
    original: Mapping[str, bytes]  # the base's files as its makers saved them, and not as Tokenloom read them


def _phrases(texts: Sequence[str]) -> list[str]:
    """Cuts the texts into short phrases, since a new token touches nearly every whole document."""
    split = (text[:300].split(" ") for text in texts)
    phrases = (
        " ".join(words[start : start + _PHRASE_WORDS])
        for words in split
        for start in range(0, len(words), _PHRASE_WORDS)
    )
    return list(islice(filter(None, phrases), _PHRASES))


def _rendered(tokenizer: Any) -> dict[str, str | None]:
    """Renders a conversation with each of a tokenizer's chat templates. None stands for one that refuses it."""
    templates = tokenizer.chat_template
    if not isinstance(templates, dict):
        templates = {"default": templates}
    rendered: dict[str, str | None] = {name: None for name, template in templates.items() if template}
    for name in rendered:
        with suppress(Exception):  # a template can raise anything
            rendered[name] = tokenizer.apply_chat_template(
                _CONVERSATION, chat_template=templates[name], tokenize=False, add_generation_prompt=True
            )
    return rendered


class _BaseAndResult:
    """A base and what was made from it. Each public method yields their differences in one aspect."""

    def __init__(self, new: Any, bundle: Bundle, change: BaseChange) -> None:
        self._old = auto.load(change.original)
        self._new = new
        self._bundle = bundle
        self._base = change.base
        self._recipe = change.recipe
        self.warnings: list[Notice] = []

    def returned_keys(self) -> Iterator[str]:
        old = sorted(self._old("a", "b"))
        new = sorted(self._new("a", "b"))
        if old != new:
            yield f"it returns {', '.join(new)}, and its base {', '.join(old)}"

    def roles(self) -> Iterator[str]:
        new = auto.roles_of(self._new)
        for role, token in auto.roles_of(self._old).items():
            if new.get(role) == token or role.removesuffix("_token") in self._recipe.roles:
                continue
            if role != "pad_token":
                yield f"its {role} is {new.get(role)!r}, and its base's {token!r}"
            else:
                message = (
                    f"The base pads with {token}, so training would mask its EOS or UNK out. "
                    f"This version pads with {new[role]}, id {self._new.pad_token_id}, which needs an embedding."
                )
                self.warnings.append(Notice("pad_token_changed", message))

    def added_tokens(self) -> Iterator[str]:
        new = {token.content: (token_id, token) for token_id, token in self._new.added_tokens_decoder.items()}
        for old_id, old in self._old.added_tokens_decoder.items():
            if old.content not in new:
                yield f"it lacks the base's added token {old.content!r}"
                continue
            new_id, token = new[old.content]
            if self._recipe.mode == "extend" and new_id != old_id:
                yield f"{old.content!r} has the id {new_id}, and {old_id} in the base"
            if token.special != old.special and old.content not in self._bundle.roles.values():
                yield f"{old.content!r} is a special token in only one of it and its base"

    def _differing(self, *sides: list[str]) -> Iterator[str]:
        """The texts, or pairs, that come out otherwise although they need no token that only one side has."""
        old = self._old(*sides, verbose=False)
        new = self._new(*sides, verbose=False)
        are_pairs = len(sides) > 1
        by_file = self._base.engine.encode_batch(list(zip(*sides, strict=True)) if are_pairs else sides[0])
        for index, text in enumerate(sides[0]):
            # Where the base's class and its file disagree, the file wins. Loading the base has warned of that.
            is_file_alone = old["input_ids"][index] != by_file[index].ids and not self._base.has_own_class
            old_ids = by_file[index].ids if is_file_alone else old["input_ids"][index]
            old_tokens = self._old.convert_ids_to_tokens(old_ids)
            new_tokens = self._new.convert_ids_to_tokens(new["input_ids"][index])
            if set(old_tokens).difference(self._bundle.vocab) or set(new_tokens).difference(self._base.vocab):
                continue
            others = [] if is_file_alone else old.keys() - {"input_ids"}
            has_moved = self._recipe.mode == "extend" and old_ids != new["input_ids"][index]
            if old_tokens != new_tokens or has_moved or any(old[key][index] != new[key][index] for key in others):
                yield text

    def pairs(self) -> Iterator[str]:
        if any(self._differing(["a", "the", "."], ["b", "of a", "a"])):
            yield "it encodes a pair of texts otherwise than its base"

    def conversation(self) -> Iterator[str]:
        if not self._recipe.chat_template and _rendered(self._old) != _rendered(self._new):
            yield "it renders a conversation otherwise than its base"

    def plain_text(self, texts: Sequence[str]) -> Iterator[str]:
        rendered = filter(None, _rendered(self._old).values())
        probes = [*PLAIN_PROBES, *PROBES, *rendered, *around_added_tokens(self._base), *_phrases(texts)]
        for text in self._differing(probes):
            problem = f"{text[:60]!r} needs no new token, and yet is encoded otherwise than by the base"
            # Protected terms make a BPE look whole words up, and WordPiece's longest match can be a dead end.
            if self._recipe.add_tokens or self._bundle.kind == "WordPiece":
                self.warnings.append(Notice("old_text_changed", f"{problem}."))
                return
            yield problem


def same_as_base(loaded: Any, bundle: Bundle, change: BaseChange, texts: Sequence[str]) -> list[Notice]:
    """Checks that a tokenizer behaves like its base. `loaded` is the bundle in transformers.

    Raises for a difference, unless it is one of the returned warnings.
    """
    both = _BaseAndResult(loaded, bundle, change)
    # These are generators, so each runs only once those before it have found nothing.
    aspects = (
        both.returned_keys(),
        both.roles(),
        both.added_tokens(),
        both.pairs(),
        both.conversation(),
        both.plain_text(texts),
    )
    for problems in aspects:
        problem = next(problems, None)
        if problem:
            raise failed_check("same_as_base", problem)
    return both.warnings
