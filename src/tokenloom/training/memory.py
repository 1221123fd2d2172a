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
    is_new_bpe = setup.blueprint.is_byte_level and not setup.blueprint.base and not setup.recipe.parity
    for_owners = 10 if setup.recipe.has_safeguards else 0
    return (15 if is_new_bpe else 35) + for_owners


def check(setup: PreparedRecipe, parts: Sequence[TrainingWords], share: float = 1) -> None:
    """Refuses a training that would need more memory than there is.

    The parts are from this `share` of the hashes. Words are spread evenly, so the first range predicts the rest.
    """
    factor = _bytes_a_byte(setup)
    limit = memory_limit()
    distinct = sum(part.all_bytes for part in parts) / share
    if setup.recipe.max_distinct_mb:
        distinct = min(distinct, setup.recipe.max_distinct_mb * 1e6)
    needed = _AT_START + factor * distinct
    fitting_mb = max(int(0.8 * (limit - _AT_START) / factor / 1e6), 1)
    if needed > limit and distinct > fitting_mb * 1e6:
        raise RefusedError(
            f"Training on {size(distinct)} of distinct words needs about {size(needed)} of memory, and this machine or "
            f"container has {size(limit)}. Pass --max-distinct-mb {fitting_mb} (`max_distinct_mb:` in a domain "
            "file), to learn from the common words and a sample of the rest."
        )
