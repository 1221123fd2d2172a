"""What each language pays, as a sentence and as a table."""

from collections.abc import Mapping

from tokenloom.records.metrics import LanguageCosts
from tokenloom.reporting.view import Table
from tokenloom.reporting.wording import several


def summary(costs: LanguageCosts) -> str:
    """A cost also falls when the reference gets worse, so the tokens always stand beside it."""
    worst, reference = costs.worst, costs.reference
    measured = f"mean {costs.mean:,.0f}, on {several(costs.sentences, 'parallel sentence')}"
    if worst == reference:
        return f"no language pays more than {reference}, with {costs.tokens[worst]:,} tokens; {measured}"
    return (
        f"{worst} pays most, {costs.cost[worst]:.2f}× {reference}: {costs.tokens[worst]:,} tokens against "
        f"{costs.tokens[reference]:,}; {measured}"
    )


def most_expensive_first(costs: LanguageCosts) -> list[str]:
    return sorted(costs.tokens, key=lambda name: -costs.tokens[name])


def table(columns: Mapping[str, LanguageCosts]) -> Table:
    """Takes each tokenizer's costs by its name. The first one's order the rows."""
    first, found = next(iter(columns.values())), columns.values()
    rows = [
        (name, *(f"{it.tokens[name]:,} ({it.cost[name]:.2f}×)" for it in found)) for name in most_expensive_first(first)
    ]
    title = f"Tokens for {several(first.sentences, 'parallel sentence')} (× {first.reference})"
    return Table([title, *columns], [*rows, ("Mean", *(f"{it.mean:,.0f}        " for it in found))])
