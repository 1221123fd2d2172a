"""A recipe made ready. Making one checks all that can be checked without the corpus, and needs no kernels."""

from collections.abc import Sequence
from functools import cached_property

from tokenloom.config.recipe import MIN_DOCUMENTS, Recipe
from tokenloom.corpus.parallel import ParallelText, read_parallel
from tokenloom.counting.table_names import TableKind
from tokenloom.errors import InputError
from tokenloom.tokenizer.bundle import Bundle
from tokenloom.training import chat_template, protected_terms, scripts
from tokenloom.training.recipes import blueprint_for


def check_size(size: int | str, least: int, kept_scripts: Sequence[str] = ()) -> None:
    if isinstance(size, int) and size < least:
        of_scripts = f"the tokens of {', '.join(kept_scripts)}, with digits and punctuation, " if kept_scripts else ""
        raise InputError(
            f"vocab_size {size:,} is too small: {of_scripts}the alphabet and the special and added tokens "
            f"need {least:,}."
        )


class PreparedRecipe:
    def __init__(self, recipe: Recipe, base: Bundle | None) -> None:
        self.recipe, self.base = recipe, base
        self.blueprint = blueprint = blueprint_for(recipe, base)
        self.protected = protected_terms.plan(blueprint, recipe.add_tokens)
        alphabet = 256 if blueprint.is_byte_level or blueprint.model.get("byte_fallback") else 1
        self.least_size = base.size + 1 if base and blueprint.base else len(blueprint.added) + alphabet
        check_size(recipe.vocab_size, self.least_size)
        scripts.pattern_of(recipe.keep_scripts)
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
        most_owners = (self.recipe.min_documents or MIN_DOCUMENTS) if self.recipe.has_safeguards else 0
        return TableKind("groups" if self.recipe.uses_groups else "words", self.blueprint.pipeline, most_owners)
