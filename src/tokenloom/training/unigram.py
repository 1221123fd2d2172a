"""Unigram: SentencePiece learns the pieces from the counts.

The seeds, the pieces that it starts from, are found here, in the distinct words alone. SentencePiece finds them in a
suffix array of every occurrence, which takes 13 bytes for each byte of the corpus.
"""

import io
import math
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import regex
import sentencepiece
from numpy.typing import NDArray

from tokenloom.counting.ragged import RaggedArray
from tokenloom.kernels.token_rules import MOST_DIGITS
from tokenloom.tokenizer.bundle import BYTE_PIECES, BYTE_SCORE, Json
from tokenloom.training.job import TrainingJob

_SEED = np.dtype([("start", np.int64), ("length", np.int64), ("count", np.int64)])
_TIMES_THE_MEDIAN = 5
_GROUPS = 31  # parts that start with other characters are searched apart, which bounds the memory

_THREADS = 2  # the scores depend on this number, so it is the same on every machine
_LONGEST_WORD = 1000
_PARTS = re.compile(f"[^\0]{{1,{_LONGEST_WORD}}}")
SMALL_BYTES = 8_000_000  # up to this much text, SentencePiece finds the seeds itself
_MARGIN = 1e-3
_SPELLS_BYTE_PIECES = "<>x0123456789ABCDEF"
_UNSAFE = "\0\t\n\r ▅▁"  # these end a field, a line or a word of its input, or mean something else to it
_LONG_NUMBER = regex.compile(rf"\p{{N}}{{{MOST_DIGITS + 1}}}")


# Finding the seeds.


def _best(seeds: NDArray[Any], most: int) -> NDArray[Any]:
    """The `most` seeds that cover the most characters."""
    return seeds[np.argsort(-seeds["count"] * seeds["length"], kind="stable")[:most]]


@dataclass(frozen=True)
class Owners:
    """A seed must stand in words that have `least` owners between them."""

    by_word: Mapping[str, Sequence[int]]
    least: int


def _are_shared(parts: NDArray[Any], words: NDArray[Any], owners: RaggedArray, least: int) -> NDArray[np.bool_]:
    """For each distinct part, whether its words have `least` owners between them. parts[i] stands in words[i]."""
    are_shared = np.bincount(parts, owners.offsets[words + 1] - owners.offsets[words] >= least) > 0
    is_open = ~are_shared[parts]
    listed = owners.take(words[is_open])
    pairs = np.unique(np.repeat(parts[is_open], listed.lengths) << 32 | listed.values.view(np.uint32))
    return np.asarray(are_shared | (np.bincount(pairs >> 32, minlength=len(are_shared)) >= least))


def _by_length(
    points: NDArray[Any],
    starts: NDArray[Any],
    words: NDArray[Any],
    word_counts: NDArray[Any],
    longest: int,
    rare: int,
    are_shared: Callable[[NDArray[Any], NDArray[Any]], NDArray[np.bool_]] | None,
) -> Iterator[NDArray[Any]]:
    """The seeds that begin at `starts`, for each length in turn. `words` has the number of each start's word."""
    parts = np.zeros(len(starts), np.int64)  # equal numbers for equal parts
    for length in range(1, longest + 1):
        # A part is the one before it and one more character. A code point takes 21 bits.
        _, firsts, parts = np.unique(parts << 21 | points[starts + length - 1], return_index=True, return_inverse=True)
        counts = np.bincount(parts, word_counts[words]).astype(np.int64)
        following = points[starts + length]
        # A seed is as long as it can be and not rare, or else it goes on in several ways.
        is_seed = ((following[firsts] == 0) | (length == longest)) & (counts > rare)
        is_seed[parts[following != following[firsts][parts]]] = True
        is_allowed = are_shared(parts, words) if are_shared else np.ones(len(counts), bool)
        is_seed &= is_allowed & (length > 1)
        seeds = np.zeros(is_seed.sum(), _SEED)
        seeds["start"] = starts[firsts[is_seed]]
        seeds["length"] = length
        seeds["count"] = counts[is_seed]
        yield seeds
        goes_on = (following != 0) & (((np.bincount(parts) > 1) | (counts > rare)) & is_allowed)[parts]
        starts, words, parts = starts[goes_on], words[goes_on], parts[goes_on]


def rare_count(words: Mapping[str, int], pieces: int) -> int:
    """The count up to which a word is rare, and is to be spelled with parts that it shares.

    It scales with any weight. If nearly every word could be one piece, SentencePiece would drop all smaller pieces in
    its first round.
    """
    counts = np.sort(np.fromiter(words.values(), np.int64))[::-1]
    return int(max(_TIMES_THE_MEDIAN * counts[len(counts) // 2], counts[min(pieces // 2, len(counts) - 1)]))


def seeds_of(
    words: Mapping[str, int], longest: int, most: int, rare: int, owners: Owners | None = None
) -> dict[str, int]:
    """The parts of words that cover the most characters, with their counts.

    A part must go on in several ways; or else be as long as it can be, and occur over `rare` times. So with `rare` 1,
    {"abc": 2, "abd": 1} gives {"ab": 3, "abc": 2, "bc": 2}. Words must not hold NUL.
    """
    ordered = sorted(words)
    text = "".join(f"{word}\0" for word in ordered)
    points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    ends = np.flatnonzero(points == 0)
    counts = np.array([words[word] for word in ordered])
    seeds = np.zeros(0, _SEED)
    are_shared = None
    if owners:
        listed = RaggedArray.of([list(set(owners.by_word[word])) for word in ordered])
        are_shared = partial(_are_shared, owners=listed, least=owners.least)
    for group in range(_GROUPS):
        starts = np.flatnonzero((points % _GROUPS == group) & (points != 0))
        by_length = _by_length(points, starts, np.searchsorted(ends, starts), counts, longest, rare, are_shared)
        seeds = _best(np.concatenate([seeds, *by_length]), most)
    return {text[start : start + length]: count for start, length, count in seeds.tolist()}


# From the seeds to the model.


def _best_score(text: str, scores: dict[str, float], longest: int) -> float:
    """The score of the best way to spell a text with other pieces."""
    best = [0.0] + [-math.inf] * len(text)
    for end in range(1, len(text) + 1):
        earliest = 1 if end == len(text) else 0  # the whole text is not another piece
        for start in range(max(end - longest, earliest), end):
            score = scores.get(text[start:end])
            if score is not None:
                best[end] = max(best[end], best[start] + score)
    return best[-1]


def make_reachable(scores: dict[str, float], pieces: Iterable[str], protected: Iterable[str] = ()) -> None:
    """Raise each piece just above the best path of others, which would otherwise always win."""
    protected = set(protected)
    longest = max(map(len, scores))
    for piece in sorted({*pieces, *protected}, key=lambda piece: (len(piece), piece)):
        rivals = [_best_score(piece, scores, longest)]
        if piece in protected:  # a piece such as "thy." must not split the term before a full stop
            marks = (mark for mark in ".,;:!?)\"'\n" if mark in scores)
            rivals += [_best_score(piece + mark, scores, longest) - scores[mark] for mark in marks]
        if scores[piece] <= max(rivals) + _MARGIN / 2:
            scores[piece] = max(rivals) + _MARGIN


def _write_table(path: Path, counts: dict[str, int], hide: dict[int, str]) -> str:
    path.write_bytes("".join(f"{text.translate(hide)}\t{counts[text]}\n" for text in sorted(counts)).encode())
    return str(path)


def _seeds(words: dict[str, int], owners: Owners | None, pieces: int, longest: int) -> dict[str, int] | None:
    """The only pieces that SentencePiece may keep.

    None for a plain recipe on a small corpus, where it finds its own.
    """
    if owners is None and sum(len(word.encode()) * occurrences for word, occurrences in words.items()) <= SMALL_BYTES:
        return None
    most = max(8 * pieces, 100_000)  # more seeds are slower, and compress no better
    seeds = seeds_of(words, longest, most, rare_count(words, pieces), owners)
    return {seed: count for seed, count in seeds.items() if owners is None or not _LONG_NUMBER.search(seed)}


def _learn(words: dict[str, int], seeds: dict[str, int] | None, pieces: int, longest: int) -> dict[str, float]:
    """Runs SentencePiece, and returns each piece's score. Private-use characters stand in for the unsafe ones."""
    used = {character for word in words for character in word}
    spare = (chr(point) for point in count(0xF0000) if chr(point) not in used)
    hide = {ord(character): next(spare) for character in _UNSAFE}
    restore = {ord(stand_in): point for point, stand_in in hide.items()}
    model = io.BytesIO()
    seeds = seeds or {}
    with tempfile.TemporaryDirectory() as folder:
        seeding = {
            "seed_sentencepieces_file": _write_table(Path(folder, "seeds.tsv"), seeds, hide),
            "seed_sentencepiece_size": len(seeds) + len(used) + 1,  # it may ignore the file's lines beyond this
        }
        sentencepiece.SentencePieceTrainer.train(
            input=[_write_table(Path(folder, "counts.tsv"), words, hide)],
            **(seeding if seeds else {}),
            input_format="tsv",
            model_writer=model,
            model_type="unigram",
            vocab_size=pieces + 1,
            hard_vocab_limit=False,
            character_coverage=1.0,
            use_all_vocab=False,
            max_sentencepiece_length=longest,
            max_sentence_length=8 * _LONGEST_WORD,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            split_by_unicode_script=False,
            split_by_number=False,
            bos_id=-1,
            eos_id=-1,
            unk_piece=next(spare),
            num_threads=_THREADS,
            minloglevel=2,
        )
    learned = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return {
        learned.id_to_piece(piece_id).translate(restore): learned.get_score(piece_id)
        for piece_id in range(1, len(learned))  # id 0 is UNK
    }


def _words(job: TrainingJob) -> tuple[Counter[str], Owners | None]:
    """The words and their owners, cut into parts that SentencePiece takes: of a bounded length, and with no NUL."""
    words: Counter[str] = Counter()
    owners = job.counts.owners
    of_parts = defaultdict[str, list[int]](list)
    for row, (word, occurrences) in enumerate(zip(job.counts.strings(), job.counts.counts.tolist(), strict=True)):
        if occurrences < job.recipe.min_frequency:
            continue
        for part in _PARTS.findall(word):
            words[part] += occurrences
            if owners:
                of_parts[part] += owners[row].tolist()
    if not owners:
        return words, None
    return words, Owners(of_parts, job.least_owners)


def _scores(job: TrainingJob, words: dict[str, int], owners: Owners | None, pieces: int) -> dict[str, float]:
    longest = min(job.recipe.max_token_length or 16, 512)
    if not words:
        return {}
    seeds = _seeds(words, owners, pieces, longest)
    if seeds is not None and not seeds:
        return {}  # given no seed, SentencePiece would find its own
    return _learn(words, seeds, pieces, longest)


def _model(job: TrainingJob, scores: dict[str, float]) -> Json:
    """The model with the special tokens first, then any byte pieces, then these pieces by falling score."""
    settings = dict(job.blueprint.model)
    specials = job.blueprint.specials
    vocab = dict.fromkeys(specials, 0.0)
    if settings.get("byte_fallback"):
        vocab |= dict.fromkeys(BYTE_PIECES, BYTE_SCORE)
    vocab |= {piece: scores[piece] for piece in sorted(scores, key=lambda piece: (-scores[piece], piece))}
    unk = settings.pop("unk_token", None) or job.blueprint.config.get("unk_token")
    settings["unk_id"] = specials.index(unk) if unk in specials else None
    return {**settings, "vocab": [list(entry) for entry in vocab.items()]}


def train(job: TrainingJob) -> tuple[Json, int]:
    """Trains a Unigram model. Returns it with the size that it aimed for."""
    words, owners = _words(job)
    seen = {character for word in words for character in word}
    needed = {"▁"}
    if job.blueprint.model.get("byte_fallback"):
        # Without these, the path through UNK would lose even to a byte piece's score.
        needed.update(_SPELLS_BYTE_PIECES)
    characters = sorted(seen | needed)
    first = job.first_tokens(characters)
    room = job.room(first)
    wanted = len(seen) + max(room, 1) + len(job.last_tokens(first))  # it may learn those too
    learned = _scores(job, words, owners, wanted)
    ranked = sorted(learned, key=lambda piece: (-learned[piece], piece))
    fixed = {*first, *job.last_tokens(first)}
    pieces = [piece for piece in ranked if piece not in fixed][:room]
    lowest = min(learned.values(), default=-20.0)
    scores = {piece: learned.get(piece, lowest) for piece in [*pieces, *characters, *job.protected.entries]}
    make_reachable(scores, pieces, job.protected.entries)
    return _model(job, scores), job.size(first)
