"""`parity`: matches the parallel text to the corpus's groups, and adds its words for the learner to go by."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tokenloom.corpus.arrow_buffers import strings_of
from tokenloom.corpus.languages import groups_of
from tokenloom.corpus.parallel import ParallelText
from tokenloom.counting.counter import WordCounter
from tokenloom.counting.counts import Counts
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.errors import InputError
from tokenloom.kernels.primitives import Array
from tokenloom.notices import Notice
from tokenloom.reporting.wording import listed
from tokenloom.training.words import Steering


def language_by_group(parallel: ParallelText, groups: Collection[str]) -> dict[str, str]:
    """Where two files are of one language, as eng and eng-GB are, the one with the shorter name steers it."""
    found = {name: groups_of(name, groups) for name in parallel.sentences}
    if lacking := [name for name, matches in found.items() if not matches]:
        raise InputError(
            f"parity: the corpus has no text in {listed(lacking)}. The parallel text has {listed(list(found), 200)}; "
            f"the corpus's groups are {listed(sorted(filter(None, groups)), 200) or 'none'}. "
            "Add such text, or leave those languages out of the parallel text."
        )
    by_preference = sorted(found, key=lambda name: (name in groups, -len(name)))
    return {group: name for name in by_preference for group in found[name]}


def steered(
    counts: Counts, languages: Array, names: list[str], parallel: ParallelText, pipeline: TextPipeline
) -> tuple[Counts, Steering]:
    """The parallel text's words follow the corpus's with the count 0, so they are merged and never learned from."""
    tables = []
    for name in names:
        (counter := WordCounter(pipeline)).add(strings_of(parallel.sentences[name]))
        tables.append(counter.finish())
    numbers = np.repeat(np.arange(len(names), dtype=np.int16), [len(table.counts) for table in tables])
    added = Counts.joined(tables)
    in_parallel = np.concatenate([np.zeros(len(languages), np.int32), added.counts.astype(np.int32)])
    unlearned = replace(added, counts=np.zeros_like(added.counts), occurrences=0, tokens_cut=0)
    return Counts.joined([counts, unlearned]), Steering(names, np.concatenate([languages, numbers]), in_parallel)


def warnings_for(ran_out: dict[str, int]) -> list[Notice]:
    names = [f"{name} (after {merges:,} merges)" for name, merges in sorted(ran_out.items(), key=lambda it: it[1])]
    message = f"parity could do no more for {listed(names)}: the corpus had no pair left to merge. Add text for those."
    return [Notice("language_ran_out", message)] if names else []
