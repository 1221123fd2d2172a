"""What a recipe names outside itself: files of terms and templates, and its base."""

import os
from pathlib import Path

from tokenloom.config.recipe import Recipe
from tokenloom.corpus.listing import read_lines
from tokenloom.errors import InputError
from tokenloom.machine import expanded
from tokenloom.registry.find import FoundTokenizer, find_tokenizer
from tokenloom.storage.store import Store, absolute, anchored
from tokenloom.tokenizer import patterns

Start = str | os.PathLike[str]


def _is_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text


def template_text(template: str, start: Start = ".") -> str:
    """`template` is a file's path, or the text itself."""
    if _is_jinja(template):
        return template
    path = absolute(expanded(template), start)
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the chat template {path}: {getattr(error, 'strerror', 'it is not UTF-8')}."
        ) from None
    if not _is_jinja(text):
        raise InputError(f"The chat template {path} holds no Jinja, so every conversation would be the same text.")
    return text


def _terms(recipe: Recipe, start: Start) -> tuple[str, ...]:
    for token in recipe.add_tokens:
        is_like_a_path = "/" in token or token.lower().endswith(".txt")
        if is_like_a_path and any(os.path.isfile(absolute(token, folder)) for folder in (start, ".")):
            raise InputError(
                f"{token!r} is a file, and add_tokens would add its name as one token. To add its lines, pass it as "
                "--add-tokens-file (`add_tokens_file:` in a domain file)."
            )
    if not recipe.add_tokens_file:
        return recipe.add_tokens
    return tuple(dict.fromkeys([*recipe.add_tokens, *read_lines(absolute(expanded(recipe.add_tokens_file), start))]))


def with_files_read(recipe: Recipe, start: Start = ".") -> Recipe:
    """With what its files hold in place of their paths, so that a worker needs no file and a change is a new recipe."""
    template = recipe.chat_template and template_text(recipe.chat_template, start)
    parity = recipe.parity and recipe.parity.model_copy(update={"parallel": anchored(recipe.parity.parallel, start)})
    return recipe.model_copy(
        update={
            "chat_template": template,
            "add_tokens": _terms(recipe, start),
            "add_tokens_file": None,
            "parity": parity,
        }
    )


def find_base(recipe: Recipe, store: Store) -> FoundTokenizer | None:
    if not recipe.base:
        return None
    if recipe.pre_tokenizer == "whitespace":
        raise InputError("pre_tokenizer cannot be whitespace with a base, whose pipeline is kept.")
    pattern = recipe.pattern or patterns.NAMED[recipe.pre_tokenizer] if recipe.names_a_pattern else None
    return find_tokenizer(recipe.base, store, pattern=pattern)
