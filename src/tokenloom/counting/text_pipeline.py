"""What decides a text's pre-tokens, and which short cuts to counting them are safe."""

from typing import Literal, Self

from tokenloom.records.base import Record
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import Bundle, Json, steps_of
from tokenloom.tokenizer.steps import ALWAYS_ADD_SPACE, DOTTED_I, ESCAPES, INVISIBLE, PREFIX_SPACE

# These never make white space, and never remove what stands between two spaces.
_KEEP_SPACING = {"NFC", "NFD", "Lowercase"}
# These work within a character and its marks, and leave a space a space.
_LOCAL = _KEEP_SPACING | {"NFKC", "NFKD", "StripAccents", "BertNormalizer", "Precompiled", "Nmt"}
_SINGLE_DIGITS = {"type": "Digits", "individual_digits": True}
_SQUEEZE_SPACES = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
_MARKING = [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]


class TextPipeline(Record):
    """The steps of a tokenizer that turn a text into pre-tokens."""

    normalizer: Json | None
    pre_tokenizer: Json | None
    cut: tuple[str, ...]  # tokens that are matched before the rest, and so are no part of any word

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        return cls(normalizer=bundle.document["normalizer"], pre_tokenizer=bundle.document["pre_tokenizer"], cut=())

    @classmethod
    def splitting_by(cls, pattern: str) -> Self:
        split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        return cls(normalizer=None, pre_tokenizer=split, cut=())

    @property
    def marks_start(self) -> Literal["always", "once"] | None:
        """How a text gets "▁" at its start, if nothing else happens to it but that spaces become "▁", as in Llama 2."""
        normalizers = steps_of(self.normalizer)
        steps = steps_of(self.pre_tokenizer)
        if not steps:
            return "always" if normalizers == _MARKING else None
        is_marker = not self.splits and len(steps) == 1 and steps[0]["replacement"] == "▁"
        if is_marker and not normalizers and steps[0].get("prepend_scheme") != "never":
            return "once"
        return None

    @property
    def splits(self) -> bool:
        """Whether the text is split at all before the model sees it."""
        return any(step["type"] != "Metaspace" or step.get("split", True) for step in steps_of(self.pre_tokenizer))

    @property
    def _steps(self) -> list[Json]:
        """The pre-tokenizer's steps, without one that only puts a space before the text."""
        return [step for step in steps_of(self.pre_tokenizer) if step != PREFIX_SPACE] or [{"type": None}]

    @property
    def always_adds_space(self) -> bool:
        """Whether a space is put before a text even if it starts with one, as SentencePiece does.

        A Unigram of Tokenloom's does that, and so keeps a leading space.
        """
        return steps_of(self.pre_tokenizer)[:3] == ALWAYS_ADD_SPACE

    @property
    def for_chunks(self) -> Self:
        """What each chunk goes through. Only the start of a whole text gets that space."""
        if not self.always_adds_space:
            return self
        steps = {"type": "Sequence", "pretokenizers": steps_of(self.pre_tokenizer)[2:]}
        return self.model_copy(update={"pre_tokenizer": steps})

    @property
    def _normalizers(self) -> list[Json]:
        """The normalizer's steps, without those that only put letters in the place of others."""
        return [step for step in steps_of(self.normalizer) if step not in (DOTTED_I, *ESCAPES)]

    @property
    def adds_space(self) -> bool:
        """Whether a space is put before a text that does not start with one."""
        first = next(iter(steps_of(self.pre_tokenizer)), {})
        return first == PREFIX_SPACE or (first.get("type") == "ByteLevel" and first["add_prefix_space"])

    @property
    def composes(self) -> bool:
        """Whether the normalizer is NFC, and nothing else."""
        return {step["type"] for step in steps_of(self.normalizer)} == {"NFC"}

    @property
    def sole_pattern(self) -> str | None:
        """The split pattern, if nothing else happens to the text but NFC and a space before it."""
        first, *rest = self._steps
        if first == _SINGLE_DIGITS and len(rest) == 1 and _pattern(rest[0]) == patterns.GPT2:
            is_alone = not steps_of(self.normalizer) and not rest[0].get("add_prefix_space")
            return patterns.GPT2_DIGITS if is_alone else None
        if _pattern(first) == patterns.GPT2_DIGITS:  # as a regular expression it knows fewer digits than its scanner
            return None
        if steps_of(self.normalizer) and not self.composes:
            return None
        if not all(map(_only_maps_bytes, rest)):
            return None
        return _pattern(first)

    @property
    def isolates_punctuation(self) -> bool:
        """Whether each ASCII space or punctuation mark is sure to end a word, and the one after it to start one."""
        kinds = {step["type"] for step in self._normalizers if step != INVISIBLE}
        return self.pre_tokenizer == {"type": "BertPreTokenizer"} and kinds <= _LOCAL - {"Precompiled", "Nmt"}

    @property
    def can_be_chunked(self) -> bool:
        """Whether text may be cut before a space, and each chunk be split by itself, with the same result."""
        normalizers = self._normalizers
        kinds = {step["type"] for step in normalizers}
        if self.always_adds_space:
            return kinds <= _KEEP_SPACING | {"NFKC"}
        steps = self._steps
        first = next((step for step in steps if step["type"] != "Digits"), {"type": None})
        if first["type"] in ("Whitespace", "WhitespaceSplit", "BertPreTokenizer"):
            return all(
                step["type"] in _LOCAL | {"Strip"} or step in (_SQUEEZE_SPACES, INVISIBLE) for step in normalizers
            )
        if first["type"] == "Metaspace":
            return bool(first.get("split", True)) and kinds <= _LOCAL and first is steps[0]
        return _pattern(first) in patterns.NAMED.values() and kinds <= _KEEP_SPACING


def _pattern(step: Json) -> str | None:
    """The regular expression whose matches a step isolates, if it is such a step."""
    if step["type"] == "ByteLevel" and step.get("use_regex", True):
        return patterns.GPT2
    if step["type"] != "Split":
        return None
    pattern = str(step["pattern"].get("Regex"))
    # Where every character is part of a match, keeping only the matches is the same as isolating them.
    keeps_matches = step["behavior"] == "Removed" and step["invert"] and pattern in patterns.NAMED.values()
    return pattern if step["behavior"] == "Isolated" or keeps_matches else None


def _only_maps_bytes(step: Json) -> bool:
    return step["type"] == "ByteLevel" and not step.get("use_regex", True) and not step["add_prefix_space"]
