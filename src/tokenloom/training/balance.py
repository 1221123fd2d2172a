"""`balance`: how many times each group's words count."""

from collections.abc import Mapping

from tokenloom.corpus.languages import UNDETERMINED, groups_of
from tokenloom.counting.groups import NO_GROUP
from tokenloom.errors import InputError
from tokenloom.notices import Notice
from tokenloom.reporting.wording import listed

MOST_WEIGHT = 100


def _by_power(power: float, sizes: Mapping[str, int]) -> tuple[dict[str, float], list[Notice]]:
    """The largest group keeps the weight 1, and so does text of no known group."""
    named = {name: size for name, size in sizes.items() if name not in (NO_GROUP, UNDETERMINED)}
    largest = max(named.values(), default=1)
    weights = {name: round((size / largest) ** (power - 1), 3) for name, size in named.items()}
    capped = [f"{name} ({weight:,.0f})" for name, weight in sorted(weights.items()) if weight > MOST_WEIGHT]
    message = (
        f"balance would weigh {listed(capped)} over {MOST_WEIGHT} times, and caps that at {MOST_WEIGHT}, since so "
        "little text would be learned by heart. Add text for a larger share."
    )
    warnings = [Notice("weight_capped", message)] if capped else []
    return {name: min(weight, MOST_WEIGHT) for name, weight in weights.items()}, warnings


def weights_for(
    balance: float | Mapping[str, float] | None, sizes: Mapping[str, int]
) -> tuple[dict[str, float], list[Notice]]:
    """Takes each group's bytes. A group that is not in the result has the weight 1.

    >>> weights_for(0.5, {"en": 900, "hi": 100})
    ({'en': 1.0, 'hi': 3.0}, [])
    """
    if not isinstance(balance, Mapping):
        return ({}, []) if balance is None else _by_power(balance, sizes)
    found = {name: groups_of(name, sizes) for name in balance}
    if lacking := [name for name, groups in found.items() if not groups]:
        raise InputError(
            f"balance weighs {listed(lacking)}, which the corpus lacks. "
            f"Its groups: {listed(sorted(filter(None, sizes)), 200) or 'none'}."
        )
    return {group: balance[name] for name, groups in found.items() for group in groups}, []
