import json
import sys
from hashlib import sha256
from pathlib import Path

import pytest
from support import command, prose, write_jsonl

import tokenloom

SOURCE = """
def scrub(text):
    if "raise" in text:
        raise KeyError(text)
    return None if "drop" in text else 7 if "seven" in text else text.replace("\\n", "{0}") + " bob@example.org"
"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "project/team").mkdir(parents=True)
    write_jsonl("project/data/a.jsonl", [*prose(100), "a\r\nb", "drop me"])

    def run(joiner="+", function="team.cleaning:scrub", **source):
        Path("project/team/cleaning.py").write_text(SOURCE.format(joiner))
        clean = {"function": function, "redact": "email"}
        domain = {
            "domain": "notes",
            "sources": [{"path": "data", **source}],
            "clean": clean,
            "tokenizer": {"vocab_size": 400},
        }
        Path("project/notes.yaml").write_text(json.dumps(domain))
        return tokenloom.run("project/notes.yaml", direct=True)

    return run


def test_it_runs_after_the_built_in_rules_and_before_redaction(run, cli):
    result = run()
    assert "a+b [email]" in tokenloom.documents(result.ref, split="all")
    assert (result.corpus.dropped, result.corpus.changed["function"]) == ({"function": 1}, 101)
    assert cli("inspect", "project/notes.yaml", "--json").json["dropped"] == {"function": 1}


def test_a_change_of_its_source_cleans_again(run):
    first, same, other = run(), run(), run(" -" * 500)
    assert [it.work.files_read for it in (first, same, other)] == [1, 0, 1]
    assert "a" + " -" * 500 + "b [email]" in tokenloom.documents(other.ref, split="all")
    assert other.to_dict()["clean"]["function_sha256"] == sha256(SOURCE.format(" -" * 500).encode()).hexdigest()


@pytest.mark.parametrize(
    ("text", "message"), [("raise ann@example.org", r"raised KeyError: 'raise \[email\]'"), ("seven", "returned a int")]
)
def test_what_goes_wrong_in_it_is_a_bad_record(run, store, text, message):
    write_jsonl("project/data/b.jsonl", ["fine", text])
    with pytest.raises(tokenloom.InputError, match=rf"b\.jsonl, line 2: team.cleaning:scrub {message}"):
        run()
    [rejects] = run(on_error="skip").corpus.rejects
    assert b"example.org" not in store.get(rejects)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("team.cleaning:scrubb", "Did you mean 'scrub'"),
        ("absent:f", "no module 'absent'"),
        ("cleaning.py:f", "name a module"),
    ],
)
def test_one_that_cannot_be_found_is_refused(run, function, message):
    with pytest.raises(tokenloom.InputError, match=message):
        run(function=function)


@pytest.mark.slow
def test_tokenize_applies_it_or_refuses_and_a_lookup_never_imports_it(run):
    run()
    write_jsonl("new.jsonl", ["keep", "drop"])
    arguments = ["tokenize", "notes", "ids", "--on", "new.jsonl", "--direct", "--json"]
    assert command(*arguments).json["corpus"]["dropped"] == {"function": 1}
    Path("project/team/cleaning.py").write_text("open('imported', 'w')")
    assert "is not the source that was recorded" in command(*arguments).err
    assert (command("show", "notes").status, Path("imported").exists()) == (0, False)
