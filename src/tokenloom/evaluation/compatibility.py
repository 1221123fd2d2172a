"""What changes for a model that moves from one tokenizer to another."""

import math
from collections.abc import Callable, Iterator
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
    for token, at in old.document["model"]["vocab"].items():
        if at not in old.added and [piece.id for piece in engine.model.tokenize(token)] != [at]:
            text = bytes_of(token).decode(errors="replace") if old.is_byte_level else token.replace("▁", " ")
            pieces = engine.pre_tokenizer.pre_tokenize_str(text) if engine.pre_tokenizer else [(token, None)]
            if token in [piece for piece, _ in pieces]:
                return True
    return False


def _model_breaks(old: Bundle, new: Bundle) -> Iterator[str]:
    before, after = old.document["model"], new.document["model"]
    for key in sorted({*before, *after} - {"vocab", "merges", "ignore_merges"}):
        if before.get(key) != after.get(key):
            yield f"the model's {key} changed"
    if old.kind != new.kind:
        return
    if old.kind == "BPE":
        kept, appended = after["merges"][: len(before["merges"])], after["merges"][len(before["merges"]) :]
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
    yield from (f"the {part.replace('_', '-')} changed" for part in _PARTS if old.document[part] != new.document[part])
    yield from _model_breaks(old, new)
    # A role given to a new token, where there was none, takes nothing from a model.
    for role in sorted({*old.roles, *new.roles}):
        before, after = old.role_token(role), new.role_token(role)
        if before != after and (before is not None or after in old.vocab):
            yield f"the {role} token changed from {before!r} to {after!r}"
    for role, token in old.named_tokens.items():
        if new.named_tokens.get(role) != token:
            yield f"the {role} changed from {token!r} to {new.named_tokens.get(role)!r}"
    if any(old.added.get(at) != new.added.get(at) for at in {*old.added, *new.added} if at < old.size):
        yield "old tokens are matched differently"
    yield from (f"{key} changed" for key in _MODEL_INPUTS if old.config.get(key) != new.config.get(key))


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Change]:
    return {key: Change(old=old.get(key), new=new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)}


def _corpus(manifest: Manifest) -> dict[str, int]:
    corpus = manifest.corpus
    dropped = {f"dropped as {reason}": count for reason, count in corpus.dropped.items()}
    sources = {f"documents from {source.name}": source.documents for source in manifest.sources}
    return {"documents": corpus.documents, "bytes": corpus.bytes, **dropped, **sources}


def _metrics(manifest: Manifest) -> dict[str, Any]:
    metrics, costs = manifest.evaluation.metrics, manifest.evaluation.metrics.parallel
    return metrics.model_dump(exclude={"megabytes_per_second"}) | {"parallel": costs and costs.cost[costs.worst]}


def compare(old: Bundle, new: Bundle, manifests: tuple[Manifest, Manifest] | None = None) -> Diff:
    tokens = {
        "added": sorted((token for token in new.vocab if token not in old.vocab), key=new.vocab.__getitem__),
        "removed": sorted((token for token in old.vocab if token not in new.vocab), key=old.vocab.__getitem__),
        "moved": sorted((t for t, at in old.vocab.items() if new.vocab.get(t, at) != at), key=old.vocab.__getitem__),
    }
    counted = {"removed": "were removed", "moved": "have other ids"}
    reasons = [f"{len(tokens[kind]):,} tokens {what}" for kind, what in counted.items() if tokens[kind]]
    reasons += _breaks(old, new)
    compatibility: Compatibility = "breaking" if reasons else "append-only" if tokens["added"] else "identical"
    if compatibility == "append-only":
        reasons.append(f"every old id stays, but a model needs {new.size - old.size:,} new embedding rows")
    sides = {"added": new, "removed": old, "moved": old}
    examples = {
        kind: tuple(it.pieces(map(it.vocab.__getitem__, tokens[kind][:_EXAMPLES]))) for kind, it in sides.items()
    }
    sections: dict[str, Any] = {}
    if manifests:
        was, now = manifests
        sections = {
            "recipe": _changes(was.recipe | was.clean, now.recipe | now.clean),
            "corpus": _changes(_corpus(was), _corpus(now)),
            "metrics": _changes(*map(_metrics, manifests)),
        }
    return Diff(
        compatibility=compatibility,
        reasons=tuple(reasons),
        vocab_size=Change(old=old.size, new=new.size),
        added=len(tokens["added"]),
        removed=len(tokens["removed"]),
        moved=len(tokens["moved"]),
        examples=examples,
        **sections,
    )


def cached(cache: ResultCache, old: Artifact, new: Artifact, load: Callable[[Artifact], Bundle]) -> Compatibility:
    if old.identity == new.identity:
        return "identical"
    return cache.get(Diff, lambda: compare(load(old), load(new)), None, old.identity, new.identity).compatibility
