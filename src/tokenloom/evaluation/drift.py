"""Measures drift: how much more production pays for new text than it paid when it was registered.

The documents that were added since production also show a broken feed, and the need for new tokens.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial

import pyarrow.compute as pc

from tokenloom.corpus import changes, sample, snapshot
from tokenloom.corpus.arrow_buffers import numbers_in, strings_of
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.counting.encoded_data import without_encoded_data
from tokenloom.errors import DamageError
from tokenloom.evaluation import gains, metrics
from tokenloom.evaluation.gates import EncodedShares
from tokenloom.records.base import Record
from tokenloom.records.manifest import Artifact, Manifest, Run
from tokenloom.records.metrics import Drift, Evaluation, Gain
from tokenloom.storage.result_cache import ResultCache
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle

VERSION = 1  # part of the key of each cached result
_HELD_OUT_BYTES = 2_000_000


def _size(texts: Sequence[str]) -> int:
    return sum(len(text.encode()) for text in texts)


def _tokens_per_byte(bundle: Bundle, texts: Sequence[str]) -> float:
    """What a tokenizer pays for each byte of the texts.

    An UNK counts as the bytes that it hides, or a script that the tokenizer lacks would look cheap.
    """
    return int(metrics.costs_of_texts(bundle, texts).sum()) / _size(texts)


def _as_recorded(evaluation: Evaluation) -> float | None:
    """The tokens per byte by a stored evaluation, with each UNK charged in the same way."""
    if not (evaluation.metrics.tokens and evaluation.metrics.bytes):
        return None
    sources = [part for part in evaluation.slices if part.kind == "source"]
    hidden_by_unk = sum(part.cost - (part.metrics.tokens or 0) for part in sources)
    size = sum(part.metrics.bytes or 0 for part in sources)
    return evaluation.metrics.tokens / evaluation.metrics.bytes + (hidden_by_unk / size if size else 0)


def _at_registration(store: Store, production: Manifest, bundle: Bundle) -> float | None:
    """The tokens per byte that production paid when it was registered.

    Evaluation sources may be text of another kind, so the corpus's own held-out text goes before them.
    """
    if production.evaluation.measured_on == "evaluation_sources" and production.sources:
        with suppress(DamageError):  # its text was erased
            corpus = snapshot.load(store, production.snapshots[0])
            documents = sample.draw(store, corpus, _HELD_OUT_BYTES, held_out=True, longest=sample.LONGEST_MEASURED)
            if documents:
                return _tokens_per_byte(bundle, [document.text for document in documents])
    return _as_recorded(production.evaluation)


def measure(
    store: Store,
    production: Manifest,
    load: Callable[[], Bundle],
    starts: Sequence[str | None],
    texts_since: Callable[[str | None], Sequence[str]],
) -> Drift | None:
    """Measures production's drift on the text that came since the first of `starts`.

    Too little text proves nothing, so then an earlier start is tried. Returns None if there is no text, or production
    has no figure to compare with.
    """
    drift = None
    for since in dict.fromkeys(starts):
        texts = texts_since(since)
        if not texts:
            continue
        before = _at_registration(store, production, load())
        if before is None:
            return None
        drift = Drift(
            value=_tokens_per_byte(load(), texts) / before - 1,
            documents=len(texts),
            bytes=_size(texts),
            version=production.version,
            since=since,
        )
        if drift.is_reliable:
            break
    return drift


class _Found(Record):
    """A result as it is cached, since it may be None."""

    drift: Drift | None = None
    shares: EncodedShares | None = None
    gain: Gain | None = None


def _encoded_bytes(texts: list[str]) -> int:
    """Counts the bytes of keys, hashes and base64. E-mail addresses are ordinary in text, and do not count."""
    removed = without_encoded_data(strings_of(texts)).removed
    encoded = removed.filter(pc.invert(pc.match_substring(removed, "@")))
    return int(numbers_in(pc.binary_length(encoded)).sum()) if len(encoded) else 0


class AddedText:
    """Measures the documents that a corpus has and production's corpus had not. Each result is cached."""

    def __init__(
        self,
        store: Store,
        cache: ResultCache,
        corpus: Snapshot,
        production: Manifest,
        load: Callable[[Artifact], Bundle],
        sample_bytes: int,
    ) -> None:
        self._store = store
        self._cache = cache
        self._corpus = corpus
        self._production = production
        self._load = load
        self._sample_bytes = sample_bytes

    def _cached(self, compute: Callable[[], _Found], *key: object) -> _Found:
        production = (self._production.ref, self._production.artifact.digest, self._production.snapshots)
        return self._cache.get(_Found, compute, self._corpus.key, VERSION, self._sample_bytes, production, *key)

    def _added_since(self, key: str) -> changes.Rows | None:
        """The rows that were added since a snapshot, or None if that snapshot's text is gone."""
        with suppress(DamageError):
            return changes.added_since(self._store, self._corpus, snapshot.load(self._store, key))
        return None

    @cached_property
    def _rows(self) -> changes.Rows:
        """The rows that were added since production. Without its snapshot, the names of its shards tell."""
        exact = self._added_since(self._production.snapshots[0]) if self._production.sources else None
        return exact or changes.outside_of(self._corpus, set(self._production.shards))

    def _draw(self, corpus: Snapshot, *, only_held_out: bool = False) -> list[str]:
        drawn_from = corpus if only_held_out else corpus.all_held_out()
        documents = sample.draw(
            self._store, drawn_from, self._sample_bytes, held_out=True, longest=sample.LONGEST_MEASURED
        )
        return [document.text for document in documents]

    def _added(self, *, only_held_out: bool = False) -> list[str]:
        return self._draw(self._corpus.with_only(self._rows), only_held_out=only_held_out)

    def _of_production(self, *, only_held_out: bool = False) -> list[str]:
        """A sample of production's corpus or, if that was erased, of what this corpus still has of it."""
        if self._production.sources:
            with suppress(DamageError):
                corpus = snapshot.load(self._store, self._production.snapshots[0])
                return self._draw(corpus, only_held_out=only_held_out)
        return self._draw(self._corpus.with_only([~rows for rows in self._rows]), only_held_out=only_held_out)

    def encoded_shares(self) -> EncodedShares | None:
        """How much of the added text, and of production's, is keys, hashes or base64.

        Returns None if nothing was added, or there is nothing to compare with.
        """

        def compute() -> _Found:
            added = self._added()
            before = self._of_production() if added else []
            if not before:
                return _Found()
            encoded = _encoded_bytes(added)
            shares = EncodedShares(
                added=encoded / _size(added), before=_encoded_bytes(before) / _size(before), bytes=encoded
            )
            return _Found(shares=shares)

        return self._cached(compute, "encoded").shares

    def extra_gain(self, candidate: Artifact) -> Gain | None:
        """How much more the candidate saves on added documents than on production's own.

        Only held-out documents are measured.
        """

        def costs(texts: list[str]) -> gains.CostPair:
            ours = metrics.in_blocks(metrics.costs_of_texts(self._load(candidate), texts))
            theirs = metrics.in_blocks(metrics.costs_of_texts(self._load(self._production.artifact), texts))
            return ours, theirs

        def compute() -> _Found:
            added = self._added(only_held_out=True)
            others = self._of_production(only_held_out=True)
            if not (added and others):
                return _Found()
            return _Found(gain=gains.difference(costs(added), costs(others)))

        return self._cached(compute, "extra gain", candidate.digest).gain

    def _texts_since(self, key: str | None) -> list[str]:
        """A sample of the text that was added since a snapshot or, for None, since production.

        It never holds what production was trained on, which would make production look better than it is.
        """
        if key is None:
            return self._added()
        recent = self._added_since(key)
        if recent is None:
            return []
        rows = [is_recent & is_added for is_recent, is_added in zip(recent, self._rows, strict=True)]
        return self._draw(self._corpus.with_only(rows))

    def drift(self, last: Run | None) -> Drift | None:
        """Measures drift on the documents that were added since the last run.

        If none were added, that run's figure stands for as long as it is true.
        """
        starts: list[str | None] = []
        if last and last.snapshots:
            is_same_corpus = last.corpus is not None and last.corpus.digest == self._corpus.corpus.digest
            if is_same_corpus and last.drift and last.drift.version == self._production.version:
                return last.drift
            starts = [last.snapshots[0], last.drift.since if last.drift else None]
        load = partial(self._load, self._production.artifact)

        def compute() -> _Found:
            return _Found(drift=measure(self._store, self._production, load, [*starts, None], self._texts_since))

        return self._cached(compute, "drift", starts).drift
