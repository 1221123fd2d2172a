"""The split patterns. `kernels/scanners.py` implements those in SCANNED, and tests hold it to them."""

import re

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

# What SmolLM2's two steps come to: each digit by itself, and then GPT2.
GPT2_DIGITS = GPT2.replace(r" ?\p{N}+", r"\p{N}").replace(r"(?!\S)", r"(?![^\s\p{N}])")

# What superwords may span: a line, numbers and punctuation too. Python and `tokenizers` read it alike.
RUNS = r"[^\r\n]+[\r\n]*|[\r\n]+"

# After Metaspace: each word with all the markers before it, so that an indentation can be one token.
SPACED_WORDS = r"▁+[^▁]*"

# After Metaspace: words, numbers and punctuation apart, each with the marker before it.
MARKED_WORDS = r"▁?[\p{L}\p{M}]+|▁?\p{N}+|▁?[^▁\p{L}\p{M}\p{N}]+|▁"

# These are as the models' own tokenizer.json files spell them, since other libraries know them by that.
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CL100K = "|".join([_CONTRACTION, _LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", _SPACES])
QWEN2 = CL100K.replace("{1,3}", "")
QWEN35 = QWEN2.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")  # words keep their marks
O200K = "|".join(
    [
        f"{_LEAD}{UPPER}*{LOWER}+{_CONTRACTION}?",
        f"{_LEAD}{UPPER}+{LOWER}*{_CONTRACTION}?",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
        _SPACES,
    ]
)
TEKKEN = O200K.replace(f"{_CONTRACTION}?", "").replace("{1,3}", "")  # Mistral NeMo's
LEADS = (*"._-/[{<*\t\"'", "“")  # of all that those three keep with the word after it, the most common

# No match of these has a space after a non-space, and none looks behind: text may be cut there.
NAMED = {"gpt2": GPT2, "cl100k": CL100K, "qwen2": QWEN2, "o200k": O200K}
SCANNED = NAMED | {"qwen35": QWEN35, "tekken": TEKKEN, "gpt2_digits": GPT2_DIGITS}


def named(name: str) -> str:
    """The pattern of this name. The default is o200k."""
    return O200K if name == "default" else NAMED[name]


def has_counted_plus(pattern: str) -> bool:
    """Whether it has a quantifier like `{1,3}+`. tiktoken reads that as possessive, and `tokenizers` as repeated."""
    without_escapes = re.sub(r"\\[pPxu]\{[^}]*\}|\\.", "e", pattern)
    return bool(re.search(r"\{\d*,?\d*\}\+", without_escapes))
