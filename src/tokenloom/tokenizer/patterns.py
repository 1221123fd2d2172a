"""The split patterns. `kernels/scanners.py` implements GPT2 and DEFAULT, and tests hold it to them."""

import re

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

DEFAULT = "|".join(
    [
        r"['’](?:[sdmt]|ll|ve|re)(?![\p{L}\p{M}])",
        r"[ ._]?[\p{L}\p{M}]+",  # marks stay with their letters; `.attr` and `_name` stay whole
        r" ?\p{N}{1,3}",
        r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*",
        r"\s+(?= \S)",  # a line break and its indentation, less the space that goes with the next word
        r"\s+",
    ]
)
JOINERS = (".", "_")  # what, besides a space, DEFAULT keeps with the word after it

# What superwords may span: a line, numbers and punctuation too. Python and `tokenizers` read it alike.
RUNS = r"[^\r\n]+[\r\n]*|[\r\n]+"

# After Metaspace: words, numbers and punctuation apart, each with the marker before it.
MARKED_WORDS = r"▁?[\p{L}\p{M}]+|▁?\p{N}+|▁?[^▁\p{L}\p{M}\p{N}]+|▁"

_CL100K = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# No match of these has a space after a non-space, and none looks behind: text may be cut there.
CUT_AT_SPACES = frozenset(
    {GPT2, DEFAULT, _CL100K.replace("DIGITS", r"\p{N}{1,3}"), _CL100K.replace("DIGITS", r"\p{N}")}
)


def has_counted_plus(pattern: str) -> bool:
    """Whether it has a quantifier like `{1,3}+`. tiktoken reads that as possessive, and `tokenizers` as repeated."""
    without_escapes = re.sub(r"\\[pPxu]\{[^}]*\}|\\.", "e", pattern)
    return bool(re.search(r"\{\d*,?\d*\}\+", without_escapes))
