"""Texts on which two programs that should give the same ids often do not."""

from tokenloom.tokenizer.bundle import Bundle

PROBES = (
    "Zoë paid 9° ± 2.5, or 10⁶ €.",
    "  indented\n\tline \r\n\n",
    "हिन्दी 中文 العربية 🙂",
    "the byte <0x41>",
)
PLAIN_PROBES = (
    "The results of the study were shown to the people who had asked for them.",
    "It's 12345 km, or  7671 miles; WE'LL see.",
    "def f(x):\n        return x    # Привет, мир",
)


def around_added_tokens(bundle: Bundle) -> list[str]:
    """Texts that have each added token right before a word, and between spaces."""
    tokens = [token["content"] for token_id, token in bundle.added.items() if token_id != bundle.unk_id]
    return [text for token in tokens for text in (f"{token}Hello", f"a {token} b")]


def own_words(bundle: Bundle, first_id: int = 0) -> list[str]:
    """The text of each token from `first_id` on, but for added tokens and parts of characters."""
    ids = (token_id for token_id in range(first_id, bundle.size) if token_id not in bundle.added)
    words = (bundle.spelling(token_id).decode(errors="ignore") for token_id in ids)
    return [word for word in words if word.strip() and word.isprintable()]
