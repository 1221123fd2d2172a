"""For each token of a new tokenizer, the ids of an old one that spell it."""

from tokenloom.tokenizer.bundle import Bundle, engine_of


def token_map(old: Bundle, new: Bundle) -> list[list[int]]:
    """A shared token maps to its one old id, and a special token to the old one in its role, or to none."""
    spelling = ("pre_tokenizer", "decoder")
    is_alike = (old.is_byte_level and new.is_byte_level) or all(old.document[it] == new.document[it] for it in spelling)
    by_text = {old.spelling(at): at for at in sorted(old.vocab.values(), reverse=True) if not is_alike}
    by_role = {new.roles[role]: old.role_id(role) for role in new.roles if role in old.roles}
    settings = old.document["model"]
    prefix = settings.get("continuing_subword_prefix") or ""
    # A word's inner pieces are found by a model that takes them for its first.
    inner = {token.removeprefix(prefix): at for token, at in old.vocab.items() if prefix and token.startswith(prefix)}
    ending = None
    if inner and old.kind == "WordPiece":
        vocab = {token: at for token, at in old.vocab.items() if token.startswith(prefix)} | inner
        ending = engine_of(model={**settings, "vocab": vocab | {settings["unk_token"]: old.unk_id}}).model
    model, mapping = old.engine.model, [list[int]() for _ in range(new.size)]
    for token, at in new.vocab.items():
        text = new.spelling(at)
        if token in old.vocab and (is_alike or at in new.added):
            pieces = [old.vocab[token]]
        elif new.added.get(at, {}).get("special"):
            pieces = [found] if (found := by_role.get(token)) is not None else []
        elif text in by_text:
            pieces = [by_text[text]]
        elif is_alike and at not in new.added:
            splitter = ending if ending and token.startswith(prefix) else model
            pieces = [piece.id for piece in splitter.tokenize(token.removeprefix(prefix))]
        else:
            pieces = old.engine.encode(text.decode(errors="ignore"), add_special_tokens=False).ids
        mapping[at] = pieces
    return mapping
