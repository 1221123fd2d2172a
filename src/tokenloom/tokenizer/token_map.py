"""For each token of a new tokenizer, the ids of an old one that spell it."""

from typing import Any

from tokenloom.tokenizer.bundle import Bundle, engine_of


def _spell_alike(old: Bundle, new: Bundle) -> bool:
    """Whether the same token stands for the same text in both."""
    if old.is_byte_level and new.is_byte_level:
        return True
    return all(old.document[part] == new.document[part] for part in ("pre_tokenizer", "decoder"))


def _inner_piece_model(old: Bundle, prefix: str) -> Any:
    """A WordPiece model that finds a word's inner pieces, by taking them for its first. Other kinds have none."""
    if not prefix or old.kind != "WordPiece":
        return None
    prefixed = {token: old_id for token, old_id in old.vocab.items() if token.startswith(prefix)}
    if not prefixed:
        return None
    bare = {token.removeprefix(prefix): old_id for token, old_id in prefixed.items()}
    settings = old.document["model"]
    vocab = prefixed | bare | {settings["unk_token"]: old.unk_id}
    return engine_of(model={**settings, "vocab": vocab}).model


def token_map(old: Bundle, new: Bundle) -> list[list[int]]:
    """For each new id, the old ids that spell its token.

    A shared token maps to its one old id, and a special token to the old one in its role, or to none.
    """
    is_alike = _spell_alike(old, new)
    by_text = {}
    if not is_alike:  # of tokens with the same text, the lowest id wins
        by_text = {old.spelling(old_id): old_id for old_id in sorted(old.vocab.values(), reverse=True)}
    by_role = {new.roles[role]: old.role_id(role) for role in new.roles if role in old.roles}
    prefix = old.document["model"].get("continuing_subword_prefix") or ""
    inner_model = _inner_piece_model(old, prefix)
    model = old.engine.model

    mapping: list[list[int]] = [[] for _ in range(new.size)]
    for token, new_id in new.vocab.items():
        text = new.spelling(new_id)
        if token in old.vocab and (is_alike or new_id in new.added):
            pieces = [old.vocab[token]]
        elif new.added.get(new_id, {}).get("special"):
            old_id = by_role.get(token)
            pieces = [] if old_id is None else [old_id]
        elif text in by_text:
            pieces = [by_text[text]]
        elif is_alike and new_id not in new.added:
            splitter = inner_model if inner_model and token.startswith(prefix) else model
            pieces = [piece.id for piece in splitter.tokenize(token.removeprefix(prefix))]
        else:
            pieces = old.engine.encode(text.decode(errors="ignore"), add_special_tokens=False).ids
        mapping[new_id] = pieces
    return mapping
