"""Whether training will fit this machine. It is better refused than killed."""

from collections.abc import Sequence

from tokenloom.errors import RefusedError
from tokenloom.machine import memory_limit
from tokenloom.reporting.wording import size
from tokenloom.training.prepared_recipe import PreparedRecipe
from tokenloom.training.selection import TrainingWords

_AT_START = 400_000_000


def _bytes_a_byte(setup: PreparedRecipe) -> int:
    """Peak memory for each byte of distinct words, as docs/performance.md has it."""
    if setup.recipe.mode == "prune" or setup.blueprint.algorithm == "unigram":
        return 60
    is_plain = setup.blueprint.is_byte_level and not setup.blueprint.base and not setup.recipe.parity
    return 15 if is_plain else 35


def check(setup: PreparedRecipe, parts: Sequence[TrainingWords], share: float = 1) -> None:
    """The parts are from this share of the hashes. Words are spread evenly, so the first range foretells the rest."""
    bound, factor, limit = setup.recipe.max_distinct_mb, _bytes_a_byte(setup), memory_limit()
    distinct = min(sum(part.all_bytes for part in parts) / share, bound * 1e6 if bound else float("inf"))
    fitting = max(int(0.8 * (limit - _AT_START) / factor / 1e6), 1)
    if (needed := _AT_START + factor * distinct) > limit and distinct > fitting * 1e6:
        raise RefusedError(
            f"Training on {size(distinct)} of distinct words needs about {size(needed)} of memory, and this machine or "
            f"container has {size(limit)}. Pass --max-distinct-mb {fitting} (`max_distinct_mb:` in a domain file), "
            "to learn from the common words and a sample of the rest."
        )
