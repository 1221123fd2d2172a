"""What changes for a model that moves from one tokenizer to another."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tokenloom.records.manifest import Artifact, Compatibility, Manifest
from tokenloom.reporting.changes import Change, Diff
from tokenloom.storage.result_cache import ResultCache
from tokenloom.tokenizer.bundle import Bundle, bytes_of

_EXAMPLES = 20
_PARTS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_MODEL_INPUTS = ("chat_template", "model_input_names", "padding_side", "truncation_side")


def _whole_words_change(old: Bundle) -> bool:
    """Whether taking vocabulary entries whole would change how any of the old ones is encoded."""
    engine = old.engine
    for token, token_id in old.document["model"]["vocab"].items():
        if token_id not in old.added and [piece.id for piece in engine.model.tokenize(token)] != [token_id]:
            text = bytes_of(token).decode(errors="replace") if old.is_byte_level else token.replace("▁", " ")
            pieces = engine.pre_tokenizer.pre_tokenize_str(text) if engine.pre_tokenizer else [(token, None)]
            if token in [piece for piece, _ in pieces]:
                return True
    return False


def _model_breaks(old: Bundle, new: Bundle) -> Iterator[str]:
    """Yields the breaking changes within the `model` section of tokenizer.json."""
    before, after = old.document["model"], new.document["model"]
    for key in sorted({*before, *after} - {"vocab", "merges", "ignore_merges"}):
        if before.get(key) != after.get(key):
            yield f"the model's {key} changed"
    if old.kind != new.kind:
        return
    if old.kind == "BPE":
        old_count = len(before["merges"])
        kept = after["merges"][:old_count]
        appended = after["merges"][old_count:]
        if kept != before["merges"] or any("".join(pair) in old.vocab for pair in appended):
            yield "old tokens are merged differently"
        elif before.get("ignore_merges") != after.get("ignore_merges") and (
            before.get("ignore_merges") or _whole_words_change(old)
        ):
            yield "some old tokens are encoded differently"
    if old.kind == "Unigram":
        pairs = zip(before["vocab"], after["vocab"], strict=False)
        if not all(math.isclose(was[1], now[1], rel_tol=1e-9) for was, now in pairs):  # JSON may cost a last digit
            yield "the scores of old tokens changed"


def _breaks(old: Bundle, new: Bundle) -> Iterator[str]:
    """Yields every breaking change, other than tokens that were removed or moved."""
    for part in _PARTS:
        if old.document[part] != new.document[part]:
            yield f"the {part.replace('_', '-')} changed"
    yield from _model_breaks(old, new)
    # A role given to a new token, where there was none, takes nothing from a model.
    for role in sorted({*old.roles, *new.roles}):
        before, after = old.role_token(role), new.role_token(role)
        if before != after and (before is not None or after in old.vocab):
            yield f"the {role} token changed from {before!r} to {after!r}"
    for role, token in old.named_tokens.items():
        if new.named_tokens.get(role) != token:
            yield f"the {role} changed from {token!r} to {new.named_tokens.get(role)!r}"
    old_ids = (token_id for token_id in {*old.added, *new.added} if token_id < old.size)
    if any(old.added.get(token_id) != new.added.get(token_id) for token_id in old_ids):
        yield "old tokens are matched differently"
    for key in _MODEL_INPUTS:
        if old.config.get(key) != new.config.get(key):
            yield f"{key} changed"


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Change]:
    return {key: Change(old=old.get(key), new=new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)}


def _corpus(manifest: Manifest) -> dict[str, int]:
    corpus = manifest.corpus
    dropped = {f"dropped as {reason}": count for reason, count in corpus.dropped.items()}
    sources = {f"documents from {source.name}": source.documents for source in manifest.sources}
    return {"documents": corpus.documents, "bytes": corpus.bytes, **dropped, **sources}


def _metrics(manifest: Manifest) -> dict[str, Any]:
    metrics = manifest.evaluation.metrics
    costs = metrics.parallel
    worst_cost = costs.cost[costs.worst] if costs else None
    return metrics.model_dump(exclude={"megabytes_per_second"}) | {"parallel": worst_cost}


def _in_order_of_ids(bundle: Bundle, tokens: Iterable[str]) -> list[str]:
    return sorted(tokens, key=bundle.vocab.__getitem__)


def _examples(bundle: Bundle, tokens: list[str]) -> tuple[str, ...]:
    return tuple(bundle.pieces([bundle.vocab[token] for token in tokens[:_EXAMPLES]]))


def compare(old: Bundle, new: Bundle, manifests: tuple[Manifest, Manifest] | None = None) -> Diff:
    """Says how two tokenizers differ, and whether a model that was trained with the old one can use the new one.

    With their `manifests`, the recipes, the corpora and the metrics are compared too.
    """
    added = _in_order_of_ids(new, (token for token in new.vocab if token not in old.vocab))
    removed = _in_order_of_ids(old, (token for token in old.vocab if token not in new.vocab))
    shared = (token for token in old.vocab if token in new.vocab)
    moved = _in_order_of_ids(old, (token for token in shared if new.vocab[token] != old.vocab[token]))

    reasons = []
    if removed:
        reasons.append(f"{len(removed):,} tokens were removed")
    if moved:
        reasons.append(f"{len(moved):,} tokens have other ids")
    reasons += _breaks(old, new)
    compatibility: Compatibility
    if reasons:
        compatibility = "breaking"
    elif added:
        compatibility = "append-only"
        reasons.append(f"every old id stays, but a model needs {new.size - old.size:,} new embedding rows")
    else:
        compatibility = "identical"

    examples = {"added": _examples(new, added), "removed": _examples(old, removed), "moved": _examples(old, moved)}
    sections: dict[str, Any] = {}
    if manifests:
        was, now = manifests
        sections = {
            "recipe": _changes(was.recipe | was.clean, now.recipe | now.clean),
            "corpus": _changes(_corpus(was), _corpus(now)),
            "metrics": _changes(_metrics(was), _metrics(now)),
        }
    return Diff(
        compatibility=compatibility,
        reasons=tuple(reasons),
        vocab_size=Change(old=old.size, new=new.size),
        added=len(added),
        removed=len(removed),
        moved=len(moved),
        examples=examples,
        **sections,
    )


def cached(cache: ResultCache, old: Artifact, new: Artifact, load: Callable[[Artifact], Bundle]) -> Compatibility:
    """The compatibility of two stored tokenizers. They are loaded only if the answer is not cached."""
    if old.identity == new.identity:
        return "identical"
    return cache.get(Diff, lambda: compare(load(old), load(new)), None, old.identity, new.identity).compatibility
