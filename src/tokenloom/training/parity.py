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
    """Maps the corpus's groups to the languages of the parallel text.

    Where two files are of one language, as eng and eng-GB are, the one with the shorter name steers it.
    """
    matches = {name: groups_of(name, groups) for name in parallel.sentences}
    lacking = [name for name, matched in matches.items() if not matched]
    if lacking:
        raise InputError(
            f"parity: the corpus has no text in {listed(lacking)}. The parallel text has {listed(list(matches), 200)}; "
            f"the corpus's groups are {listed(sorted(filter(None, groups)), 200) or 'none'}. "
            "Add such text, or leave those languages out of the parallel text."
        )
    preferred_last = sorted(matches, key=lambda name: (name in groups, -len(name)))
    return {group: name for name in preferred_last for group in matches[name]}


def steered(
    counts: Counts, languages: Array, names: list[str], parallel: ParallelText, pipeline: TextPipeline
) -> tuple[Counts, Steering]:
    """Adds the parallel text's words to the counts, and says for each word how it steers.

    They follow the corpus's words with the count 0, so they are merged and never learned from.
    """
    tables = []
    for name in names:
        counter = WordCounter(pipeline)
        counter.add(strings_of(parallel.sentences[name]))
        tables.append(counter.finish())
    numbers = np.repeat(np.arange(len(names), dtype=np.int16), [len(table.counts) for table in tables])
    added = Counts.joined(tables)
    in_parallel = np.concatenate([np.zeros(len(languages), np.int32), added.counts.astype(np.int32)])
    unlearned = replace(added, counts=np.zeros_like(added.counts), occurrences=0, tokens_cut=0)
    return Counts.joined([counts, unlearned]), Steering(names, np.concatenate([languages, numbers]), in_parallel)


def warnings_for(ran_out: dict[str, int]) -> list[Notice]:
    """Warns of the languages that ran out of pairs, the earliest first."""
    if not ran_out:
        return []
    names = [f"{name} (after {ran_out[name]:,} merges)" for name in sorted(ran_out, key=lambda name: ran_out[name])]
    message = f"parity could do no more for {listed(names)}: the corpus had no pair left to merge. Add text for those."
    return [Notice("language_ran_out", message)]
