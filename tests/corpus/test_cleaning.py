import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenloom.config.sources import Clean
from tokenloom.corpus import cleaning
from tokenloom.corpus.cleaning import Cleaner
from tokenloom.corpus.documents import Dropped


@pytest.mark.parametrize(
    ("rules", "text", "expected", "rule"),
    [
        ({}, "a\r\nb\rc", "a\nb\nc", "line_ends"),
        ({"nfc": True}, "e\u0301", "é", "nfc"),
        ({}, "a\0b\x1b[32m\ufeffc\x0cd", "abc\nd", "control_characters"),
        ({"strip_html": True}, "<p>A &amp; <b>B</b></p><script>x()</script><p>1 < 2</p>", "A & B\n1 < 2", "strip_html"),
        ({"fix_mojibake": True}, "cafÃ© â€” ok", "café — ok", "fix_mojibake"),
        ({"redact": "email"}, "to a.b+c@example.org.", "to [email].", "redact_email"),
        (
            {"redact": "phone"},
            "(555) 010-4477, +49 30 5550123 or 555-010-4477.",
            "[phone], [phone] or [phone].",
            "redact_phone",
        ),
        ({"redact_patterns": r"MRN\d+"}, "see MRN0042", "see [redacted]", "redact_patterns"),
    ],
)
def test_a_rule_changes_and_counts(rules, text, expected, rule):
    cleaner = Cleaner(Clean.parse(rules))
    assert (cleaner.clean(text), cleaner.changed) == (expected, {rule: 1})


@pytest.mark.parametrize(
    "text",
    [
        "\tif x:\n    y  \n",
        "± 9° §1 10⁶ ﬁ 👩‍👧",
        "if a<b and c",
        "2019-2021, 2024-01-15, 1,234,567, ISBN 0-306-40615-2, @user",
    ],
)
def test_indentation_symbols_and_numbers_survive(text):
    cleaner = Cleaner(Clean.parse({"strip_html": True, "fix_mojibake": True, "redact": ["email", "phone"]}))
    assert (cleaner.clean(text), cleaner.changed) == (text, {})


def test_a_dropped_document_has_a_reason():
    cleaner = Cleaner(Clean(min_chars=3, max_chars=4))
    assert list(map(cleaner.clean, [" \0\n", "ab", "abc", "abcde"])) == [
        Dropped("empty"),
        Dropped("too_short"),
        "abc",
        Dropped("too_long"),
    ]


def test_collapsing_white_space_keeps_line_breaks_and_one_blank_line():
    cleaner, text = Cleaner(Clean(collapse_whitespace=True)), "  a \t b\tc \r\n \n\n\t\n  d\ne"
    assert cleaner.clean(text) == "a b c\n\nd\ne"
    assert cleaner.changed["collapse_whitespace"] == 1
    assert Cleaner(Clean()).clean(text) == text.replace("\r", "")


@given(
    st.lists(st.text(" \t\n\rab\x00\x7f\x85e\u0301\ufeff", max_size=6), min_size=1),
    st.integers(0, 3),
    st.integers(3, 7),
)
def test_cleaning_gives_back_every_document_that_is_no_suspect(texts, least, most):
    cleaner = Cleaner(Clean.parse({"min_chars": least, "max_chars": most}))
    changed = {row for row, text in enumerate(texts) if cleaner.clean(text) != text}
    assert changed <= set(cleaner.suspects(pa.array(texts, pa.large_string())))
    assert cleaner.suspects(pa.array(["a b"], pa.large_string())) == []


def test_a_new_rule_sees_plain_ascii_too(read, monkeypatch):
    def rule(text):
        return Dropped("shouting") if text.isupper() else text.replace("colour", "color")

    built_in = cleaning.rules_for
    monkeypatch.setattr(cleaning, "rules_for", lambda *given: [*built_in(*given), cleaning.Rule("spelling", rule)])
    assert read("a.txt", "red colour\nblue\nSTOP\ngreen\n") == ["red color", "blue", "green"]
    assert (read.preview.stats.changed, read.preview.stats.dropped) == ({"spelling": 1}, {"shouting": 1})
