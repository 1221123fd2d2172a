"""Compares two measurements of the same text."""

import numpy as np

from tokenloom.storage.records import Record
from tokenloom.storage.summaries import (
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
    vocab_size: int
    metrics: Metrics
    slices: tuple[Slice, ...] = ()
    worst_terms: tuple[SplitTerm, ...] = ()
    costs: Costs = Costs()
    costs_without_whitespace: Costs = Costs()
    costs_of_new_text: Costs = Costs()


def gain(ours: Costs, theirs: Costs) -> Gain | None:
    """The share of tokens saved. Its interval is from a bootstrap that draws the same documents for both."""
    if not sum(theirs.blocks):
        return None
    value = 1 - sum(ours.blocks) / sum(theirs.blocks)
    if ours.documents < LEAST_FOR_INTERVAL:
        return Gain(value=value, low=None, high=None, documents=ours.documents)
    draws = np.random.default_rng(0).integers(len(ours.blocks), size=(_RESAMPLES, len(ours.blocks)))
    gains = 1 - np.array(ours.blocks)[draws].sum(axis=1) / np.maximum(np.array(theirs.blocks)[draws].sum(axis=1), 1)
    low, high = np.percentile(gains, [2.5, 97.5]).tolist()
    return Gain(value=value, low=low, high=high, documents=ours.documents)


def worst_language(ours: LanguageCosts, theirs: LanguageCosts) -> SliceGain:
    """The one with the lowest gain on parallel text."""
    gains = {name: 1 - tokens / max(theirs.tokens[name], 1) for name, tokens in ours.tokens.items()}
    return SliceGain(name=(name := min(gains, key=gains.__getitem__)), value=gains[name], documents=ours.sentences)


def worst_slice(ours: tuple[Slice, ...], theirs: tuple[Slice, ...], least: int = 0) -> SliceGain | None:
    """Among those with `least` documents, the group with the lowest gain or, where there are no groups, the source."""
    gains = [
        SliceGain(name=new.name, value=1 - new.cost / old.cost, documents=new.metrics.documents or 0)
        for new, old in zip(compared_slices(ours), compared_slices(theirs), strict=False)
        if old.cost and (new.metrics.documents or 0) >= least
    ]
    return min(gains, key=lambda each: (each.value, each.name), default=None)


def _worst_group(ours: Measurement, theirs: Measurement) -> SliceGain | None:
    if ours.metrics.parallel and theirs.metrics.parallel:
        return worst_language(ours.metrics.parallel, theirs.metrics.parallel)
    return worst_slice(ours.slices, theirs.slices, LEAST_FOR_WORST) if len(compared_slices(ours.slices)) > 1 else None


def compare(ours: Measurement, theirs: Measurement, name: str, roles: tuple[str, ...] = ()) -> Comparison:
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
