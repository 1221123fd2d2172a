"""Makes a recipe ready for training: reads its files of terms and templates, finds its base, and checks it."""

import os
from collections.abc import Sequence
from functools import cached_property

from tokenloom.config.paths import folder_of, is_jinja
from tokenloom.config.recipe import MIN_DOCUMENTS, Recipe
from tokenloom.corpus.listing import read_lines, read_whole
from tokenloom.corpus.parallel import ParallelText, read_parallel
from tokenloom.counting.stored_counts import TableKind
from tokenloom.errors import InputError
from tokenloom.registry.find import FoundTokenizer, find_tokenizer
from tokenloom.storage.store import Store, absolute
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import Bundle
from tokenloom.training import chat_template, protected_terms, scripts
from tokenloom.training.blueprint import blueprint_for


def _template_text(template: str) -> str:
    """The text of a chat template. `template` is a file's path, or the text itself."""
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
    """The recipe with what its files hold in place of their paths.

    So a worker needs no file, and a change to one makes a new recipe.
    """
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
    """Loads the tokenizer that the recipe starts from, if it names one."""
    if not recipe.base:
        return None
    if recipe.pre_tokenizer == "whitespace":
        raise InputError("pre_tokenizer cannot be whitespace with a base, whose pipeline is kept.")
    pattern = None
    if recipe.names_a_pattern:
        pattern = recipe.pattern or patterns.named(recipe.pre_tokenizer)
    return find_tokenizer(recipe.base, store, pattern=pattern)


def check_size(size: int | str, least: int, kept_scripts: Sequence[str] = ()) -> None:
    """Refuses a `vocab_size` below the `least` number of tokens that the vocabulary must hold."""
    if isinstance(size, int) and size < least:
        of_scripts = f"the tokens of {', '.join(kept_scripts)}, with digits and punctuation, " if kept_scripts else ""
        raise InputError(
            f"vocab_size {size:,} is too small: {of_scripts}the alphabet and the special and added tokens "
            f"need {least:,}."
        )


class PreparedRecipe:
    """A recipe with its base, its blueprint and its protected terms.

    Making one checks all that can be checked without the corpus, and needs no kernels.
    """

    def __init__(self, recipe: Recipe, base: Bundle | None) -> None:
        blueprint = blueprint_for(recipe, base)
        self.recipe = recipe
        self.base = base
        self.blueprint = blueprint
        self.protected = protected_terms.plan(blueprint, recipe.add_tokens)
        if base and blueprint.base:
            self.least_size = base.size + 1
        elif blueprint.is_byte_level or blueprint.model.get("byte_fallback"):
            self.least_size = len(blueprint.added) + 256
        else:
            self.least_size = len(blueprint.added) + 1
        check_size(recipe.vocab_size, self.least_size)
        scripts.pattern_of(recipe.keep_scripts)  # refuses an unknown script
        if recipe.chat_template:
            # Its control tokens are added ones, so it can be tried before anything is learned.
            chat_template.check(blueprint.assemble({"type": "BPE", "vocab": {}, "merges": []}, self.protected.added))
        if base and recipe.mode == "prune" and int(recipe.vocab_size) >= base.size:
            raise InputError(f"The base has {base.size:,} tokens, so pruning needs a smaller vocab_size.")
        if recipe.parity and blueprint.algorithm == "superword":
            raise InputError("parity is for byte-level BPE and for extensions, and not for superwords.")

    @cached_property
    def parallel(self) -> ParallelText | None:
        """The text that steers parity."""
        return read_parallel(self.recipe.parity.parallel) if self.recipe.parity else None

    @property
    def table(self) -> TableKind:
        """What must be counted."""
        most_owners = 0
        if self.recipe.has_safeguards:
            most_owners = self.recipe.min_documents or MIN_DOCUMENTS
        return TableKind("groups" if self.recipe.uses_groups else "words", self.blueprint.pipeline, most_owners)
