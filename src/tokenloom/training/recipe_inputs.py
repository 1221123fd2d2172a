"""What a recipe names outside itself: files of terms and templates, and its base."""

import os

from tokenloom.config.paths import folder_of, is_jinja
from tokenloom.config.recipe import Recipe
from tokenloom.corpus.listing import read_lines, read_whole
from tokenloom.errors import InputError
from tokenloom.registry.find import FoundTokenizer, find_tokenizer
from tokenloom.storage.store import Store, absolute
from tokenloom.tokenizer import patterns


def _template_text(template: str) -> str:
    """`template` is a file's path, or the text itself."""
    if is_jinja(template):
        return template
    try:
        text = read_whole(template).decode("utf-8-sig").replace("\r\n", "\n")
    except InputError as error:
        raise InputError(f"Cannot read the chat template. {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"Cannot read the chat template {template}: it is not UTF-8.") from None
    if not is_jinja(text):
        raise InputError(f"The chat template {template} holds no Jinja, so every conversation would be the same text.")
    return text


def _refuse_a_files_name(token: str) -> None:
    is_like_a_path = "/" in token or token.lower().endswith(".txt")
    if is_like_a_path and any(os.path.isfile(absolute(token, folder)) for folder in (folder_of(token), ".")):
        raise InputError(
            f"{token!r} is a file, and add_tokens would add its name as one token. To add its lines, pass it as "
            "--add-tokens-file (`add_tokens_file:` in a domain file)."
        )


def with_files_read(recipe: Recipe) -> Recipe:
    """With what its files hold in place of their paths, so that a worker needs no file and a change is a new recipe."""
    for token in recipe.add_tokens:
        _refuse_a_files_name(token)
    read: dict[str, object] = {}
    if recipe.chat_template:
        read["chat_template"] = _template_text(recipe.chat_template)
    if recipe.add_tokens_file:
        read["add_tokens"] = tuple(dict.fromkeys([*recipe.add_tokens, *read_lines(recipe.add_tokens_file)]))
        read["add_tokens_file"] = None
    return recipe.model_copy(update=read) if read else recipe


def find_base(recipe: Recipe, store: Store) -> FoundTokenizer | None:
    if not recipe.base:
        return None
    if recipe.pre_tokenizer == "whitespace":
        raise InputError("pre_tokenizer cannot be whitespace with a base, whose pipeline is kept.")
    pattern = recipe.pattern or patterns.named(recipe.pre_tokenizer) if recipe.names_a_pattern else None
    return find_tokenizer(recipe.base, store, pattern=pattern)
