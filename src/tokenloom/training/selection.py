"""From summed counts to the words that training learns from: weighed, damped and sampled, a range at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.corpus.languages import UNDETERMINED, groups_of
from tokenloom.counting import groups
from tokenloom.counting.counts import Counts, Spread, summed
from tokenloom.counting.groups import NO_GROUP
from tokenloom.counting.stored_counts import WEIGHT_UNIT, rounded
from tokenloom.errors import InputError
from tokenloom.kernels.primitives import Array
from tokenloom.machine import release_memory
from tokenloom.notices import Notice
from tokenloom.records.metrics import Training
from tokenloom.reporting.wording import listed
from tokenloom.training import parity
from tokenloom.training.prepared_recipe import PreparedRecipe

MOST_WEIGHT = 100


# `balance`: how many times each group's words count.


def _by_power(power: float, sizes: Mapping[str, int]) -> tuple[dict[str, float], list[Notice]]:
    """The weights under which each group's share follows its size to this power.

    The largest group keeps the weight 1, and so does text of no known group.
    """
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
    """The weight that `balance` gives each group, and any warnings.

    `sizes` are the groups' bytes. A group that is not in the result has the weight 1.

    >>> weights_for(0.5, {"en": 900, "hi": 100})
    ({'en': 1.0, 'hi': 3.0}, [])
    """
    if balance is None:
        return {}, []
    if not isinstance(balance, Mapping):
        return _by_power(balance, sizes)
    matches = {name: groups_of(name, sizes) for name in balance}
    lacking = [name for name, matched in matches.items() if not matched]
    if lacking:
        raise InputError(
            f"balance weighs {listed(lacking)}, which the corpus lacks. "
            f"Its groups: {listed(sorted(filter(None, sizes)), 200) or 'none'}."
        )
    return {group: balance[name] for name, matched in matches.items() for group in matched}, []


# `max_distinct_mb`: keeps the common words, and a weighted sample of the rest.
#
# A word with the count c and the hash u, in (0, 1], has the priority c / u. The words above a threshold t stay, and
# count max(c, t) times, which leaves each pair's expected count as it was (priority sampling; Duffield, Lund and
# Thorup, 2007). The threshold is the lowest at which the words fit, so it depends on no order.


def priorities_of(counts: Counts, scales: Array | float) -> Array:
    """Each word's priority, multiplied by its scale."""
    return np.asarray(counts.counts * scales / ((counts.hashes().astype(np.uint32) + 1.0) / 2**32))


def fitting_threshold(priorities: Array, sizes: Array, least: float, budget: int) -> float:
    """The lowest threshold, from `least` on, at which the words above it fit the budget."""
    if sizes.sum(where=priorities > least) <= budget:
        return least
    order = np.argsort(priorities)[::-1]
    first_too_many = np.searchsorted(np.cumsum(sizes[order]), budget, "right")
    return float(priorities[order[first_too_many]])


def raised_counts(counts: Counts, scales: Array | float, threshold: float) -> Array:
    """The counts of the words that stay. Other bits of the hash round the threshold up or down, without bias."""
    chances = ((counts.hashes() >> np.uint64(32)).astype(np.uint8) + 0.5) / 256
    return np.asarray(np.maximum(counts.counts, (threshold / scales + chances).astype(np.int64)))


# The selection itself.


@dataclass(frozen=True)
class TrainingWords:
    """The words that training learns from, or those of one range of hashes."""

    counts: Counts
    languages: Array | None = None  # for parity, each word's place in `language_names`, or the place after the last
    all_bytes: int = 0  # of the distinct words, before any sample
    threshold: float = 0  # of the sample; 0 if every word is kept
    characters: frozenset[str] = frozenset()  # of all words, where a sample could lose some
    least_owners: int = 1  # in whose text each new token must stand
    # These are known once all ranges are in.
    language_names: Sequence[str] = ()
    summary: Training | None = None
    warnings: tuple[Notice, ...] = ()

    def take(self, rows: Array) -> Self:
        languages = None if self.languages is None else self.languages[rows]
        return replace(self, counts=self.counts.take(rows), languages=languages)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        languages = [part.languages for part in parts if part.languages is not None]
        return cls(
            Counts.joined([part.counts for part in parts]),
            np.concatenate(languages) if languages else None,
            sum(part.all_bytes for part in parts),
            max(part.threshold for part in parts),
            frozenset().union(*(part.characters for part in parts)),
            max(part.least_owners for part in parts),
        )


def _characters(counts: Counts) -> frozenset[str]:
    points = np.frombuffer(string_buffers(counts.words)[0].tobytes().decode().encode("utf-32-le"), "<u4")
    return frozenset(map(chr, np.flatnonzero(np.bincount(points)).tolist()))


def _times(counts: Array, weights: Array) -> Array:
    return np.asarray(np.rint(counts * weights).astype(np.int64))


def _damped(counts: Array, spread: Spread, least_owners: int, heaviest: int) -> Array:
    """What each word counts for, so that one which a document repeats does not outweigh those that many use.

    A word of too few owners counts once for each. Any other counts the geometric mean of its occurrences and documents.
    """
    owners = spread.owners.lengths
    mean = np.sqrt(counts.astype(np.float64) * spread.documents).astype(np.int64)
    return np.where(owners < least_owners, np.minimum(spread.documents, owners * heaviest), mean)


class Selection:
    """Turns summed counts into the words to learn from. It is small, and travels to the workers.

    `sizes` are the bytes of each group, if the recipe uses groups. `heaviest` is the largest weight of a source.
    """

    def __init__(self, setup: PreparedRecipe, sizes: Mapping[str, int], heaviest: int = WEIGHT_UNIT) -> None:
        groups.check_count(len(sizes))
        recipe = setup.recipe
        self._recipe = recipe
        self._groups = sorted(sizes)
        self._budget = int(recipe.max_distinct_mb * 1e6) if recipe.max_distinct_mb else None
        self._needs_characters = bool(self._budget) and not setup.blueprint.is_byte_level

        self._weights, self._warnings = weights_for(recipe.balance, sizes)
        heaviest_group = max((self._weights.get(name, 1) for name in self._groups), default=1)
        self._heaviest = round(heaviest * heaviest_group)

        language_of = parity.language_by_group(setup.parallel, sizes) if setup.parallel else {}
        self._names = sorted(set(language_of.values()))
        self._parallel = setup.parallel.digest if setup.parallel else None
        places = {name: place for place, name in enumerate(self._names)}
        no_language = len(places)
        self._languages = np.array(
            [places.get(language_of.get(group, ""), no_language) for group in self._groups], np.int16
        )
        # Parity goes by each language's own counts, so a sample must keep as much of a small one as of a large one.
        weighed = [sizes[name] * self._weights.get(name, 1) for name in self._groups]
        by_language = np.bincount(self._languages, weighed, no_language + 1)[:-1]
        self._scales = np.append(by_language.max(initial=1) / by_language, 1)

    def _weighed(self, counts: Counts) -> TrainingWords:
        """Applies the groups' weights and the damping.

        It takes counts in thousandths. They are rounded only here, so that the order of sums cannot matter.
        """
        languages = None
        if self._groups:
            words, places = groups.untagged(counts, self._groups)
            weights = np.array([self._weights.get(name, 1) for name in self._groups])[places]
            spread = None
            if counts.spread:
                spread = replace(counts.spread, documents=_times(counts.spread.documents, weights))
            counts = replace(counts, words=words, counts=_times(counts.counts, weights), groups={}, spread=spread)
            if self._names:
                languages = self._languages[places]
            else:
                counts = summed([(counts, 1)])
        if counts.spread is None:
            return TrainingWords(replace(counts, counts=rounded(counts.counts)), languages)
        least = self._recipe.least_owners(len(counts.spread.everyone))
        damped = rounded(_damped(counts.counts, counts.spread, least, self._heaviest))
        spread = replace(counts.spread, documents=damped)  # they have served, and would take memory
        return TrainingWords(replace(counts, counts=damped, spread=spread), languages, least_owners=least)

    def _scales_of(self, words: TrainingWords) -> Array | float:
        return 1.0 if words.languages is None else self._scales[words.languages]

    def of(self, counts: Counts, threshold: float = 0) -> TrainingWords:
        """Selects the words of one range of hashes."""
        words = self._weighed(counts)
        characters = _characters(words.counts) if self._needs_characters else frozenset()
        words = replace(words, all_bytes=words.counts.size, threshold=threshold, characters=characters)
        return self.trimmed([words])[0]

    def trimmed(self, parts: list[TrainingWords], slack: float = 0) -> list[TrainingWords]:
        """Samples the parts down to `max_distinct_mb`, if it is set. It may empty `parts`.

        With `slack`, parts that exceed the bound by less than that share are left as they are.
        """
        if not self._budget:
            return parts
        if slack and sum(part.counts.size for part in parts) < self._budget * (1 + slack):
            return parts
        # Only these numbers are joined. Copies of the words and their owners would take more memory than training.
        priorities = [priorities_of(part.counts, self._scales_of(part)) for part in parts]
        sizes = np.concatenate([np.diff(string_buffers(part.counts.words)[1]).astype(np.int32) for part in parts])
        least = max(part.threshold for part in parts)
        threshold = fitting_threshold(np.concatenate(priorities), sizes, least, self._budget)
        sampled = []
        while parts:
            rows = np.flatnonzero(priorities.pop(0) > threshold)
            sampled.append(replace(parts.pop(0).take(rows), threshold=threshold))
        release_memory()  # here, since on a cluster the dropped words were in a worker's process
        return sampled

    def _sampled(self, words: TrainingWords) -> TrainingWords:
        """Raises a sample's counts, to stand for the words that were dropped.

        Every character stays, doubled, since WordPiece tells the first of a word from the others.
        """
        counts = replace(words.counts, counts=raised_counts(words.counts, self._scales_of(words), words.threshold))
        doubled = replace(Counts.of({2 * character.encode(): 1 for character in words.characters}), occurrences=0)
        languages = np.full(len(doubled.counts), len(self._names), np.int16) if self._names else None
        return TrainingWords.joined([replace(words, counts=counts), TrainingWords(doubled, languages)])

    def _check_not_empty(self, counts: Counts) -> None:
        if not counts.occurrences:
            if self._recipe.has_safeguards:
                raise InputError(
                    "The corpus is empty: it holds no text but special tokens, white space and encoded data, such as "
                    "base64 or addresses. To learn from such data, pass --plain."
                )
            raise InputError("The corpus is empty: it holds no text but special tokens and white space.")
        if not len(counts.counts):
            raise InputError("No word fits within max_distinct_mb. Raise it.")

    def finish(self, parts: list[TrainingWords]) -> TrainingWords:
        """Joins the words of all ranges, and adds their summary. It empties `parts`."""
        words = TrainingWords.joined(parts)
        parts.clear()  # or training would hold the words twice
        if self._recipe.needs_corpus:
            self._check_not_empty(words.counts)
        summary = Training(
            distinct_bytes=words.all_bytes,
            kept_bytes=words.counts.size,
            weights=dict(sorted(self._weights.items())),
            min_documents=words.least_owners if words.counts.spread else None,
            parallel=self._parallel,
        )
        if words.threshold:
            words = self._sampled(words)
        return replace(words, language_names=self._names, summary=summary, warnings=tuple(self._warnings))
