"""Compares two measurements of the same text."""

import numpy as np
from numpy.typing import NDArray

from tokenloom.records.base import Record
from tokenloom.records.metrics import (
    LEAST_FOR_INTERVAL,
    LEAST_FOR_WORST,
    Comparison,
    Gain,
    LanguageCosts,
    Metrics,
    Slice,
    SliceGain,
    SplitTerm,
    compared_slices,
)

_RESAMPLES = 2000


class Costs(Record):
    """Tokens, with an UNK charged as the bytes that it hides, so that losing text never looks like saving tokens."""

    blocks: tuple[int, ...] = ()  # for each block of documents
    documents: int = 0


class Measurement(Record):
    """All that was measured of one tokenizer on one sample."""

    vocab_size: int
    metrics: Metrics
    slices: tuple[Slice, ...] = ()
    worst_terms: tuple[SplitTerm, ...] = ()
    costs: Costs = Costs()
    costs_without_whitespace: Costs = Costs()
    costs_of_new_text: Costs = Costs()


CostPair = tuple[Costs, Costs]  # ours and theirs, on the same documents


def _saved(ours: Costs, theirs: Costs) -> float:
    return 1 - sum(ours.blocks) / sum(theirs.blocks)


def _resampled(ours: Costs, theirs: Costs, rng: np.random.Generator) -> NDArray[np.float64]:
    """The gains of a bootstrap that draws the same documents for both."""
    draws = rng.integers(len(ours.blocks), size=(_RESAMPLES, len(ours.blocks)))
    our_costs = np.array(ours.blocks)[draws].sum(axis=1)
    their_costs = np.array(theirs.blocks)[draws].sum(axis=1)
    return np.asarray(1 - our_costs / np.maximum(their_costs, 1))


def gain(ours: Costs, theirs: Costs) -> Gain | None:
    """The share of tokens saved, with its 95% interval."""
    if not sum(theirs.blocks):
        return None
    low = high = None
    if ours.documents >= LEAST_FOR_INTERVAL:
        low, high = np.percentile(_resampled(ours, theirs, np.random.default_rng(0)), [2.5, 97.5]).tolist()
    return Gain(value=_saved(ours, theirs), low=low, high=high, documents=ours.documents)


def difference(here: CostPair, elsewhere: CostPair) -> Gain | None:
    """The gain on some documents, less that on others."""
    ours_here, theirs_here = here
    ours_elsewhere, theirs_elsewhere = elsewhere
    if not (sum(theirs_here.blocks) and sum(theirs_elsewhere.blocks)):
        return None
    low = high = None
    if min(ours_here.documents, ours_elsewhere.documents) >= LEAST_FOR_INTERVAL:
        rng = np.random.default_rng(0)
        low, high = np.percentile(_resampled(*here, rng) - _resampled(*elsewhere, rng), [2.5, 97.5]).tolist()
    return Gain(value=_saved(*here) - _saved(*elsewhere), low=low, high=high, documents=ours_here.documents)


def worst_language(ours: LanguageCosts, theirs: LanguageCosts) -> SliceGain:
    """The language with the lowest gain on parallel text."""
    gains = {name: 1 - tokens / max(theirs.tokens[name], 1) for name, tokens in ours.tokens.items()}
    worst = min(gains, key=gains.__getitem__)
    return SliceGain(name=worst, value=gains[worst], documents=ours.sentences)


def worst_slice(ours: tuple[Slice, ...], theirs: tuple[Slice, ...], least: int = 0) -> SliceGain | None:
    """Among those with `least` documents, the group with the lowest gain or, where there are no groups, the source."""
    gains = []
    for new, old in zip(compared_slices(ours), compared_slices(theirs), strict=False):
        documents = new.metrics.documents or 0
        if old.cost and documents >= least:
            gains.append(SliceGain(name=new.name, value=1 - new.cost / old.cost, documents=documents))
    return min(gains, key=lambda candidate: (candidate.value, candidate.name), default=None)


def _worst_group(ours: Measurement, theirs: Measurement) -> SliceGain | None:
    if ours.metrics.parallel and theirs.metrics.parallel:
        return worst_language(ours.metrics.parallel, theirs.metrics.parallel)
    if len(compared_slices(ours.slices)) > 1:
        return worst_slice(ours.slices, theirs.slices, LEAST_FOR_WORST)
    return None


def compare(ours: Measurement, theirs: Measurement, name: str, roles: tuple[str, ...] = ()) -> Comparison:
    """Compares our measurement with that of the rival called `name`, on the same sample."""
    return Comparison(
        name=name,
        roles=roles,
        vocab_size=theirs.vocab_size,
        metrics=theirs.metrics,
        slices=theirs.slices,
        gain=gain(ours.costs, theirs.costs),
        gain_without_whitespace=gain(ours.costs_without_whitespace, theirs.costs_without_whitespace),
        gain_on_new_text=gain(ours.costs_of_new_text, theirs.costs_of_new_text),
        worst_group=_worst_group(ours, theirs),
    )
