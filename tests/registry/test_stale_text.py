import re
from functools import partial
from pathlib import Path

import pytest
from support import files_in, prose, write_jsonl

import tokenloom

CHANGES = {
    "a redaction": {"clean": {"redact_patterns": ["XQ7\\d+"]}},
    "a length": {"clean": {"min_chars": 20}},
    "a condition": {"sources": [{"path": "data", "where": "ok = 1"}]},
    "an exclusion": {"sources": [{"path": "data", "exclude": "b.jsonl"}]},
}


def warned(result):
    return [warning for warning in result.warnings if "keeps 1 document" in warning]


@pytest.mark.parametrize("change", CHANGES)
def test_text_that_a_version_keeps_is_named_with_a_command_that_removes_it(direct, cli, store, change):
    write_jsonl("data/a.jsonl", prose(300), ok=1)
    write_jsonl("data/b.jsonl", ["XQ7123456"], ok=0)
    direct = partial(direct, tokenizer={"vocab_size": 270})  # so that one document changes no token
    direct()
    direct(domain="other", sources=["data/a.jsonl"])
    result = direct(**CHANGES[change])
    assert result.status == "unchanged"
    [warning] = warned(result)
    assert warning in cli("gc", "--keep-text", 1, "--delete", "--json").json["warnings"]
    assert warning in cli("gc", "--json").json["warnings"]
    assert warned(tokenloom.tokenize("notes", "ids", direct=True)) == [warning]
    with pytest.warns(UserWarning, match="keeps 1 document"):
        assert "XQ7123456" in tokenloom.documents("notes", split="all")
    assert cli(*re.search("tokenloom (gc .*)", warning)[1].split()).status == 0
    assert not [name for name, data in files_in(store.url).items() if b"XQ7123456" in data]
    assert (warned(direct(**CHANGES[change])), len(list(tokenloom.documents("other", split="all")))) == ([], 300)


def test_the_same_text_in_other_files_is_no_cause(direct, cli):
    direct(prose(300))
    Path("data/a.jsonl").rename("data/b.jsonl")
    write_jsonl("data/c.jsonl", prose(50, seed=1))
    assert (direct().warnings, cli("gc", "--json").json["warnings"]) == ((), [])


def test_a_bad_record_that_a_new_rule_redacts_counts(direct):
    write_jsonl("data/a.jsonl", prose(300))
    Path("data/b.jsonl").write_text('{"text": "fine"}\n{"text": "XQ7123456\n')
    sources = [{"path": "data", "on_error": "skip"}]
    direct(sources=sources)
    assert "keeps 1 bad record" in " ".join(direct(sources=sources, **CHANGES["a redaction"]).warnings)
