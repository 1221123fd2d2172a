"""How much more production pays for new text than it paid when it was registered."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from tokenloom.corpus import sample, snapshot
from tokenloom.errors import DamageError
from tokenloom.evaluation import metrics
from tokenloom.storage.manifest import Manifest
from tokenloom.storage.store import Store
from tokenloom.storage.summaries import Drift, Evaluation
from tokenloom.tokenizer.bundle import Bundle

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
