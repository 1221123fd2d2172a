"""Learns merges from words of any symbols, and spells out the tokens that they make."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tokenloom.kernels.primitives import Array
from tokenloom.training.pair_learner import Limits, learn
from tokenloom.training.words import Words


@dataclass(frozen=True)
class Merge:
    left: str
    right: str
    token: str
    count: int


def _spell(words: Words, rows: Array, taken: Collection[str]) -> Iterator[Merge]:
    spelled: list[str | None] = list(words.alphabet)
    seen = set(taken)
    for left_symbol, right_symbol, count in rows.tolist():
        left, right, token = spelled[left_symbol], spelled[right_symbol], None
        if left is not None and right is not None:
            token = left + right.removeprefix(words.prefix)
            if token in seen:
                token = None
            else:
                seen.add(token)
                yield Merge(left, right, token, count)
        spelled.append(token)


def new_tokens(
    words: Words,
    wanted: int,
    limits: Limits,
    *,
    taken: Collection[str],
    free: Collection[str] = (),
) -> tuple[list[Merge], dict[str, int]]:
    """The merges that make `wanted` new tokens, or as many as the words give; and the languages that ran out of pairs.

    A merge that would spell a `taken` string is left out, with all that builds on it: it would
    turn plain text into a special token, or change how a base encodes text with no new token.
    Tokens in `free` have their id already, so they do not count.
    """
    asked = wanted + len(free)
    while wanted:
        learned = learn(words, asked, limits)
        merges, missing = [], wanted
        for merge in _spell(words, learned.merges, taken):
            merges.append(merge)
            missing -= merge.token not in free
            if not missing:
                break
        if not missing or len(learned.merges) < asked:
            return merges, {name: at for name, at in learned.ran_out.items() if at <= len(merges)}
        asked += 2 * missing + 16
    return [], {}
