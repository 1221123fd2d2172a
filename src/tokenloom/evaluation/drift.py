"""How much more production pays for new text than it paid at its registration, and what else the added text shows."""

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

# How much more production pays for new text than it paid when it was registered.


_HELD_OUT_BYTES = 2_000_000


def _tokens_per_byte(bundle: Bundle, texts: Sequence[str]) -> float:
    """An UNK counts as the bytes that it hides, or a script that the tokenizer lacks would look cheap."""
    return int(metrics.costs_of_texts(bundle, texts).sum()) / sum(len(text.encode()) for text in texts)


def _as_recorded(evaluation: Evaluation) -> float | None:
    if not (evaluation.metrics.tokens and evaluation.metrics.bytes):
        return None
    sources = [part for part in evaluation.slices if part.kind == "source"]
    hidden_by_unk = sum(part.cost - (part.metrics.tokens or 0) for part in sources)
    size = sum(part.metrics.bytes or 0 for part in sources)
    return evaluation.metrics.tokens / evaluation.metrics.bytes + (hidden_by_unk / size if size else 0)


def _at_registration(store: Store, production: Manifest, bundle: Bundle) -> float | None:
    """Evaluation sources may be text of another kind, so the corpus's own held-out text goes before them."""
    if production.evaluation.measured_on == "evaluation_sources" and production.sources:
        with suppress(DamageError):  # its text was erased
            corpus = snapshot.load(store, production.snapshots[0])
            if documents := sample.draw(store, corpus, _HELD_OUT_BYTES, held_out=True, longest=sample.LONGEST_MEASURED):
                return _tokens_per_byte(bundle, [document.text for document in documents])
    return _as_recorded(production.evaluation)


def measure(
    store: Store,
    production: Manifest,
    load: Callable[[], Bundle],
    starts: Sequence[str | None],
    texts_since: Callable[[str | None], Sequence[str]],
) -> Drift | None:
    """On the text since the first of `starts`. Too little text proves nothing, so then an earlier start is tried.

    None if there is no text, or production has no figure to compare with.
    """
    found = None
    for since in dict.fromkeys(starts):
        texts = texts_since(since)
        if not texts:
            continue
        before = _at_registration(store, production, load())
        if before is None:
            return None
        found = Drift(
            value=_tokens_per_byte(load(), texts) / before - 1,
            documents=len(texts),
            bytes=sum(len(text.encode()) for text in texts),
            version=production.version,
            since=since,
        )
        if found.is_reliable:
            break
    return found


# What the documents that were added since production say: about drift, a broken feed, and the need for new tokens.


VERSION = 1


class _Found(Record):
    """A result as it is cached, since it may be None."""

    drift: Drift | None = None
    shares: EncodedShares | None = None
    gain: Gain | None = None


def _encoded_bytes(texts: list[str]) -> int:
    """Keys, hashes and base64. E-mail addresses are ordinary in text, and do not count."""
    removed = without_encoded_data(strings_of(texts)).removed
    encoded = removed.filter(pc.invert(pc.match_substring(removed, "@")))
    return int(numbers_in(pc.binary_length(encoded)).sum()) if len(encoded) else 0


def _size(texts: list[str]) -> int:
    return sum(len(text.encode()) for text in texts)


class AddedText:
    def __init__(
        self,
        store: Store,
        cache: ResultCache,
        corpus: Snapshot,
        production: Manifest,
        load: Callable[[Artifact], Bundle],
        sample_bytes: int,
    ) -> None:
        self._store, self._cache, self._load = store, cache, load
        self._corpus, self._production, self._sample_bytes = corpus, production, sample_bytes

    def _cached(self, compute: Callable[[], _Found], *key: object) -> _Found:
        production = (self._production.ref, self._production.artifact.digest, self._production.snapshots)
        return self._cache.get(_Found, compute, self._corpus.key, VERSION, self._sample_bytes, production, *key)

    def _added_since(self, key: str) -> changes.Rows | None:
        """None if that snapshot's text is gone."""
        with suppress(DamageError):
            return changes.added_since(self._store, self._corpus, snapshot.load(self._store, key))
        return None

    @cached_property
    def _rows(self) -> changes.Rows:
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
        """None if nothing was added, or there is nothing to compare with."""

        def compute() -> _Found:
            added = self._added()
            before = self._of_production() if added else []
            if not before:
                return _Found()
            size = _encoded_bytes(added)
            return _Found(
                shares=EncodedShares(
                    added=size / _size(added), before=_encoded_bytes(before) / _size(before), bytes=size
                )
            )

        return self._cached(compute, "encoded").shares

    def extra_gain(self, candidate: Artifact) -> Gain | None:
        """How much more it saves on added documents than on production's own. Only held-out ones are measured."""

        def costs(texts: list[str]) -> gains.CostPair:
            ours, theirs = (
                metrics.in_blocks(metrics.costs_of_texts(self._load(artifact), texts))
                for artifact in (candidate, self._production.artifact)
            )
            return ours, theirs

        def compute() -> _Found:
            added, others = self._added(only_held_out=True), self._of_production(only_held_out=True)
            return _Found(gain=gains.difference(costs(added), costs(others)) if added and others else None)

        return self._cached(compute, "extra gain", candidate.digest).gain

    def _texts_since(self, key: str | None) -> list[str]:
        """Never what production was trained on, which would flatter it."""
        if key is None:
            return self._added()
        recent = self._added_since(key)
        if recent is None:
            return []
        return self._draw(self._corpus.with_only([one & other for one, other in zip(recent, self._rows, strict=True)]))

    def drift(self, last: Run | None) -> Drift | None:
        """On the documents that were added since the last run. With none, its figure stands while it is true."""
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
