"""What every algorithm is given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from tokenloom.config.spec import Recipe
from tokenloom.corpus.sample import Document
from tokenloom.counting.counts import Counts
from tokenloom.errors import InputError
from tokenloom.tokenizer.bundle import BYTE_PIECES, Bundle
from tokenloom.training import merges
from tokenloom.training.blueprint import Blueprint
from tokenloom.training.prepared_recipe import PreparedRecipe, check_size
from tokenloom.training.protected_terms import ProtectedTerms

# Up to how many words each size serves. Few, wide steps: a growing corpus seldom crosses one.
_SIZES = {
    50_000: 2_000,
    400_000: 5_000,
    2_500_000: 10_000,
    7_000_000: 20_000,
    30_000_000: 30_000,
    70_000_000: 40_000,
    700_000_000: 50_000,
    2**63: 64_000,
}


def auto_size(words: int, least: int = 0) -> int:
    fitting = (size for limit, size in _SIZES.items() if words < limit and size >= 2 * least)
    return next(fitting, 2 * least)


@dataclass(frozen=True)
class TrainingJob:
    recipe: Recipe
    blueprint: Blueprint
    protected: ProtectedTerms
    base: Bundle | None
    counts: Counts
    sample: Callable[
        [int], list[Document]
    ]  # about so many bytes of the training text, for what words alone cannot show

    @classmethod
    def of(
        cls, setup: PreparedRecipe, counts: Counts, documents: Counts | None, sample: Callable[[int], list[Document]]
    ) -> Self:
        """`documents` has the number of documents that each word stands in, if the recipe asks for more than one."""
        if setup.recipe.needs_corpus and not len(counts.counts):
            raise InputError("The corpus is empty: it holds no text but special tokens and white space.")
        if documents is not None and setup.recipe.needs_corpus:
            counts = counts.among(documents, least := setup.recipe.least_documents)
            if not len(counts.counts):
                raise InputError(
                    f"No word stands in {least:,} documents, so nothing can be learned. Lower min_documents."
                )
        return cls(setup.recipe, setup.blueprint, setup.protected, setup.base, counts, sample)

    def sized(self, size: int) -> Self:
        change = {"vocab_size": size}
        if base := self.blueprint.base:
            change = {"new_tokens": max(size - base.size - len(self.last_tokens(base.vocab)), 0)}
        return replace(self, recipe=self.recipe.model_copy(update=change))

    def first_tokens(self, alphabet: Iterable[str]) -> list[str]:
        """The tokens that come before the learned ones."""
        fallback = BYTE_PIECES if self.blueprint.model.get("byte_fallback") else []
        return list(dict.fromkeys([*self.blueprint.specials, *fallback, *alphabet]))

    def last_tokens(self, present: Iterable[str]) -> list[str]:
        """Protected and added tokens that are not `present` yet. They get an id whether or not they are learned."""
        taken, kept = set(present), (token["content"] for token in self.blueprint.added)
        return [token for token in dict.fromkeys([*self.protected.strings, *kept]) if token not in taken]

    def size(self, first: list[str]) -> int:
        least = len(first) + len(self.last_tokens(first))
        check_size(size := self.recipe.vocab_size, least)
        return auto_size(self.counts.occurrences, least) if size == "auto" else size

    def room(self, first: list[str]) -> int:
        """How many tokens there are to learn."""
        return self.size(first) - len(first) - len(self.last_tokens(first))

    def merge(
        self, words: merges.Words, wanted: int, present: list[str], longest: int | None = None
    ) -> list[merges.Merge]:
        return merges.new_tokens(
            words,
            wanted,
            taken=present,
            free=set(self.last_tokens(present)),
            min_frequency=self.recipe.min_frequency,
            longest=self.recipe.max_token_length or longest,
        )
