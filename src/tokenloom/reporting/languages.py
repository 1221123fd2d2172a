"""What each language pays, as a sentence and as a table."""

from collections.abc import Mapping

from tokenloom.records.metrics import LanguageCosts
from tokenloom.reporting.view import Table
from tokenloom.reporting.wording import several


def summary(costs: LanguageCosts) -> str:
    """Say which language pays most, and how much.

    A cost also falls when the reference gets worse, so the tokens always stand beside it.
    """
    worst = costs.worst
    reference = costs.reference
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
    """A table with a row for each language and a column for each tokenizer.

    It takes each tokenizer's costs by its name. The first one's costs order the rows.
    """
    first = next(iter(columns.values()))
    rows = []
    for language in most_expensive_first(first):
        cells = [f"{costs.tokens[language]:,} ({costs.cost[language]:.2f}×)" for costs in columns.values()]
        rows.append((language, *cells))
    means = [f"{costs.mean:,.0f}        " for costs in columns.values()]  # padded to stand under the tokens
    rows.append(("Mean", *means))
    title = f"Tokens for {several(first.sentences, 'parallel sentence')} (× {first.reference})"
    return Table([title, *columns], rows)
