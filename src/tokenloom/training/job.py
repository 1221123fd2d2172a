"""What every algorithm is given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from tokenloom.config.recipe import Recipe
from tokenloom.corpus.sample import Document
from tokenloom.counting.counts import Counts
from tokenloom.tokenizer.bundle import BYTE_PIECES, Bundle
from tokenloom.training import merges, parity
from tokenloom.training.blueprint import Blueprint
from tokenloom.training.merges import Limits
from tokenloom.training.prepared_recipe import PreparedRecipe, check_size
from tokenloom.training.protected_terms import ProtectedTerms
from tokenloom.training.selection import TrainingWords
from tokenloom.training.words import Steering, Words

Sampler = Callable[[int], list[Document]]  # about so many bytes of the training text, for what words cannot show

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
    """The size that `vocab_size: auto` gives a corpus of so many words. It is at least twice `least`."""
    for limit, size in _SIZES.items():
        if words < limit and size >= 2 * least:
            return size
    return 2 * least


@dataclass(frozen=True)
class TrainingJob:
    """The recipe and the counts to train on, with the steps that the algorithms share."""

    recipe: Recipe
    blueprint: Blueprint
    protected: ProtectedTerms
    base: Bundle | None
    counts: Counts
    sample: Sampler
    steering: Steering | None = None  # for the rows of `counts`
    least_owners: int = 1  # in whose text each new token must stand, if the counts have owners
    kept_size: int | None = None  # production's, which `vocab_size: auto` keeps
    ran_out: dict[str, int] = field(default_factory=dict)  # filled in by `merge`

    @classmethod
    def of(cls, setup: PreparedRecipe, words: TrainingWords, sample: Sampler) -> Self:
        counts = words.counts
        steering = None
        weights = words.summary.weights if words.summary else {}
        if setup.parallel and words.languages is not None:
            names = list(words.language_names)
            counts, steering = parity.steered(counts, words.languages, names, setup.parallel, setup.blueprint.pipeline)

        def weighed(budget: int) -> list[Document]:
            return [
                replace(document, weight=document.weight * weights.get(document.group or "", 1))
                for document in sample(budget)
            ]

        return cls(
            recipe=setup.recipe,
            blueprint=setup.blueprint,
            protected=setup.protected,
            base=setup.base,
            counts=counts,
            sample=weighed,
            steering=steering,
            least_owners=words.least_owners,
        )

    def sized(self, size: int) -> Self:
        """The same job for another vocabulary size."""
        change = {"vocab_size": size}
        base = self.blueprint.base
        if base:
            change = {"new_tokens": max(size - base.size - len(self.last_tokens(base.vocab)), 0)}
        return replace(self, recipe=self.recipe.model_copy(update=change))

    def first_tokens(self, alphabet: Iterable[str]) -> list[str]:
        """The tokens that come before the learned ones."""
        fallback = BYTE_PIECES if self.blueprint.model.get("byte_fallback") else []
        return list(dict.fromkeys([*self.blueprint.specials, *fallback, *alphabet]))

    def last_tokens(self, present: Iterable[str]) -> list[str]:
        """Protected and added tokens that are not `present` yet. They get an id whether or not they are learned."""
        taken = set(present)
        kept = (token["content"] for token in self.blueprint.added)
        return [token for token in dict.fromkeys([*self.protected.strings, *kept]) if token not in taken]

    def size(self, first: list[str]) -> int:
        """The vocabulary size to aim for. Refuses one that is too small for the tokens that it must hold."""
        least = len(first) + len(self.last_tokens(first))
        check_size(self.recipe.vocab_size, least)
        if self.recipe.vocab_size != "auto":
            return self.recipe.vocab_size
        if self.kept_size and self.kept_size > least:
            return self.kept_size
        return auto_size(self.counts.occurrences, least)

    def room(self, first: list[str]) -> int:
        """How many tokens there are to learn."""
        return self.size(first) - len(first) - len(self.last_tokens(first))

    def merge(self, words: Words, wanted: int, present: list[str], longest: int | None = None) -> list[merges.Merge]:
        """Learns the merges for up to `wanted` tokens that are not `present` yet, within the recipe's limits."""
        if words.steering and self.recipe.parity:
            by_count = round(self.recipe.parity.after * wanted)
            words = replace(words, steering=replace(words.steering, after=by_count))
        limits = Limits(self.recipe.min_frequency, self.recipe.max_token_length or longest, self.least_owners)
        free = set(self.last_tokens(present))
        learned, ran_out = merges.new_tokens(words, wanted, limits, taken=present, free=free)
        self.ran_out.update(ran_out)
        return learned
