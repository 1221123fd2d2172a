"""Judges from a sample of records which fields hold the text."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, TypeVar

import regex

from tokenloom.config.sources import Reading
from tokenloom.corpus.documents import BATCH_CHARACTERS, FileError, storable
from tokenloom.corpus.readers import chats
from tokenloom.corpus.readers.field_paths import folded, values_at
from tokenloom.errors import suggestion
from tokenloom.notices import Notice

SAMPLE_RECORDS = 500
_LETTERS_OF_A_LABEL = 15  # a value with no more is a name or a code, and no text
_JUDGED_LENGTH = 2000  # a value's letters are counted in this much of its start
_TEXT_PARTS = ("text", "input_text", "output_text")  # of a chat turn
# Base 64, a digest or an address. Without a digit it may be a protein.
_BLOB = re.compile(r"(data:[^,]*,)?(?=\D*\d)[\w+/=\r\n-]{32,}|\w+://\S+", re.ASCII)
_WITHOUT_SPACES = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
T = TypeVar("T")


def leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each plain value in a record with its dotted path. A chat's text part stands for its text."""
    if isinstance(node, dict):
        for key, inner in node.items():
            yield from leaves(inner, f"{path}.{key}" if path else str(key))
    elif isinstance(node, list):
        for item in node:
            is_part = isinstance(item, dict) and item.get("type") in _TEXT_PARTS and "text" in item
            yield from leaves(item["text"] if is_part else item, path)
    else:
        yield path, node


def names_in(records: list[Any]) -> list[str]:
    """The paths of the records' fields, in the order in which they first appear."""
    paths = (path for record in records for path, _ in leaves(record))
    return list(dict.fromkeys(storable(path) for path in paths if path))


def no_such_field(field: str, names: list[str]) -> FileError:
    """The error for a missing field, with the fields that exist and a hint at what was meant."""
    listed = ", ".join(map(repr, names[:30])) or "none"
    hint = suggestion(field, map(folded, names)).rstrip("?")
    cell = next((name for name in names if folded(field).startswith(f"{folded(name)}.")), None)
    if cell:
        hint = f" {cell!r} holds text, and no fields. If that is a chat as JSON, pass --text {cell} to read its turns"
    return FileError(f"there is no field {field!r}. Its fields: {listed}{'.' if hint else ''}{hint}")


def count_letters(text: Any) -> int:
    """Measures how much prose a value holds, by the letters at its start. Digests and addresses have none."""
    if isinstance(text, bytes) and b"\0" not in text[:_JUDGED_LENGTH]:  # a column of the type binary may well hold text
        decoded = text[:_JUDGED_LENGTH].decode(errors="replace")
        text = "" if "\ufffd" in decoded[:-1] else decoded
    if not isinstance(text, str):
        return 0
    start = text[:_JUDGED_LENGTH]
    return 0 if _BLOB.fullmatch(start) else sum(map(str.isalpha, start))


def dominant(letters: Counter[T]) -> T | None:
    """The key that has nearly all the letters, or None if no key stands out."""
    ranked = letters.most_common(2)
    if not ranked:
        return None
    best, most = ranked[0]
    second_most = ranked[1][1] if len(ranked) > 1 else 0
    if most and most >= max(0.75 * letters.total(), 5 * second_most):
        return best
    return None


def unclear_choice(candidates: list[str]) -> FileError:
    """The error for records in which no field stands out."""
    return FileError(
        f"no field is plainly the text. Candidates: {', '.join(map(repr, candidates[:12])) or 'none'}. "
        "Name one or more with --text (`text:` in a domain file), or read the file as it stands with --format text"
    )


def _texts_by_field(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """As `leaves`, but all the text of a chat's turns counts for the chat."""
    if isinstance(node, list) and node and all(map(chats.is_turn, node)):
        yield from ((path, text) for text in chats.texts_in(node))
    elif isinstance(node, dict):
        for key, inner in node.items():
            yield from _texts_by_field(inner, f"{path}.{key}" if path else str(key))
    else:
        yield from leaves(node, path)


def _prose_by_field(sample: list[Any]) -> Counter[str]:
    """Estimates the letters in each field, without those of values as short as a label."""
    letters: Counter[str] = Counter()
    for record in sample:
        for path, value in leaves(record):
            count = count_letters(value)
            if count > _LETTERS_OF_A_LABEL:
                letters[path] += round(count * max(len(value) / _JUDGED_LENGTH, 1))
    return letters


def _is_taken(path: str, taken: tuple[str, ...]) -> bool:
    """Whether a field is one of those that are taken, or lies within one."""
    return any(not field or f"{folded(path)}.".startswith(f"{folded(field)}.") for field in taken)


def notes_on_choice(sample: list[Any], taken: tuple[str, ...], *, is_named: bool) -> list[Notice]:
    """Warns of fields that are left out though each has a fifth of the text.

    If the user named the fields, it warns only of other parts of the same chat.
    """
    paths = {path for record in sample for path, _ in leaves(record)}
    if all(_is_taken(path, taken) for path in paths):  # then no letters need to be counted
        return []
    letters = _prose_by_field(sample)
    chat_paths = {path for record in sample[:20] for path in _chat_paths(record)}
    left_out = []
    for path, count in letters.most_common():
        if 5 * count < letters.total() or _is_taken(path, taken):
            continue
        if not is_named or any(path.startswith(chat) and taken[0].startswith(chat) for chat in chat_paths):
            left_out.append(path)
    if not left_out:
        return []
    share = sum(letters[path] for path in left_out) / letters.total()
    message = (
        f"has {share:.0%} of its text in {', '.join(map(repr, left_out))}, which was left out. "
        "Name the fields that you want with --text (`text:` in a domain file)."
    )
    return [Notice("field_left_out", message)]


def _chat_paths(record: Any) -> Iterator[str]:
    if not isinstance(record, dict):
        return
    for key, value in record.items():
        if isinstance(value, list) and any(map(chats.is_turn, value)):
            yield f"{key}."


def choose(records: list[Any]) -> str:
    """The field that is plainly the text, by its name or its letters."""
    names = names_in(records)
    for name in names:
        if folded(name) == "text":
            return name
    letters: Counter[str] = Counter()
    values: Counter[str] = Counter()
    for record in records:
        for path, value in _texts_by_field(record):
            letters[path] += count_letters(value)
            values[path] += bool(value)
    ranked = [(path, count) for path, count in letters.most_common() if count]
    # "Review Text" or "fullText", and not "context".
    if ranked and re.search(r"(?i:(?<![a-z])text$)|[a-z]Text$", ranked[0][0].strip()):
        return ranked[0][0]
    # Codes such as "en" win only where the real text is missing.
    best = dominant(letters)
    if best is not None and letters[best] > 3 * values[best]:
        return best
    if len(names) == 1:
        return names[0]
    raise unclear_choice([path for path, _ in ranked] or names)


def is_wrong_guess(sample: list[Any], field: str, passed_over: Counter[str], taken: int) -> bool:
    """Whether the records that lack the chosen field hold much prose, or hold some where that field has none."""
    is_prose = any(
        " " in str(value) or not str(value).isascii() for record in sample for value in values_at(record, field)
    )
    return passed_over.total() > (taken / 4 if is_prose else 0)


def join_for(sample: list[Any], field: str) -> str:
    """What joins the items of a field's lists: a space for single words, and else a line break.

    A sentence of Chinese has no space, and is no word.
    """
    parent = field.rpartition(".")[0]
    records = [record for record in sample if not parent or len(values_at(record, parent)) == 1]  # so, no chat's turns
    lists = [[item for item in values_at(record, field) if isinstance(item, str)] for record in records]
    items = list(chain.from_iterable(lists))
    sentences = sum(len(item.split()) > 1 or bool(_WITHOUT_SPACES.search(item)) for item in items)
    return " " if len(items) > 2 * len(lists) and sentences <= len(items) // 1000 else "\n"


def sample_of(records: Iterator[tuple[int, Any]]) -> list[tuple[int, Any]]:
    """Takes the first records, by which a file is judged. It reads further while none of them holds a string."""
    head = []
    size = 0
    for line, record in records:
        head.append((line, record))
        size += sum(len(value) for _, value in leaves(record) if isinstance(value, str))
        most_records = SAMPLE_RECORDS if size else 100 * SAMPLE_RECORDS
        if size > 4 * BATCH_CHARACTERS or len(head) >= most_records:
            break
    return head


def fields_for(sample: list[Any], reading: Reading) -> tuple[str, ...]:
    """The fields that hold the text: those that the user named, or a guess. The field "" is the record itself."""
    names = names_in(sample)
    if not reading.text:
        has_fields = names or any(isinstance(record, dict) for record in sample)
        return (choose(sample),) if has_fields else ("",)
    # A field may first appear further down. Only one that looks misspelt is refused without reading on.
    is_absent = sample and not any(values_at(record, field) for record in sample for field in reading.text)
    if is_absent and suggestion(reading.text[0], map(folded, names)):
        raise no_such_field(reading.text[0], names)
    return reading.text
