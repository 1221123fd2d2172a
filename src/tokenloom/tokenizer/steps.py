"""Steps of a tokenizer.json that Tokenloom's own pipelines have, and that its counter knows again."""

from typing import Any

Json = dict[str, Any]


def _replace(old: str, new: str, kind: str = "String") -> Json:
    return {"type": "Replace", "pattern": {kind: old}, "content": new}


# ByteLevel's own add_prefix_space would, after a Split, put a space before every word.
PREFIX_SPACE = {"type": "Metaspace", "replacement": " ", "prepend_scheme": "first", "split": False}
MARK_SPACES = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": False}
# Metaspace alone adds no space to a text that starts with one, which is then lost. So spaces are marked before that.
ALWAYS_ADD_SPACE = [MARK_SPACES, PREFIX_SPACE, MARK_SPACES]

# Lowercase alone would give "i" and a second dot.
DOTTED_I = _replace("İ|I\u0307", "i", "Regex")

# What BERT's normalizer deletes, but for U+200C and U+200D, which are part of the spelling in Persian and Sinhala.
INVISIBLE = _replace(r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}&&[^\t\n\r\x{200C}\x{200D}]]", "", "Regex")

# Where "▁" stands for a space, that character itself is spelled with code points that Unicode keeps for such uses.
ESCAPES = (_replace("\ufdd0", "\ufdd0\ufdd1"), _replace("▁", "\ufdd0\ufdd2"))
UNESCAPES = tuple(_replace(step["content"], step["pattern"]["String"]) for step in reversed(ESCAPES))
