"""Copies of versions in another store."""

import re

from support import files_in, prose, train, write_jsonl

import tokenloom


def test_a_mirror_has_the_tokenizer_and_nothing_of_the_sources(direct, cli, tmp_path):
    write_jsonl(tmp_path / "ward_seven/smith.jsonl", prose(300), unit="oncology")
    (tmp_path / "ward_seven/page.html").write_text("<html><body><p>hello</p></body></html>")
    train(vocab_size=300).save(tmp_path / "ward_seven_base")
    sections = dict(sources=[{"path": "ward_seven", "group_by": "unit"}], clean={"redact_patterns": ["smith"]})
    for count in (50, 60, 70):
        recipe = {"base": "./ward_seven_base", "mode": "extend", "new_tokens": count}
        last = direct(tokenizer=recipe, evaluate={"baselines": ["./ward_seven_base"]}, **sections)
    cli("promote", "notes@v3")
    assert cli("mirror", "notes", "notes@v1", "--to", "other", "--json").json["copied"] == ["notes@v3", "notes@v1"]
    copied = files_in(tmp_path / "other")
    assert {name.partition("/")[0] for name in copied} == {"format.json", "domains", "artifacts"}
    assert re.findall(rb"ward_seven|smith|oncology|page.html", b"".join(copied.values())) == []
    assert cli("verify", "--store", "other").status == cli("gc", "--delete", "--store", "other").status == 0
    there = tokenloom.Registry("other").resolve("notes")
    assert (there.digest, there.metrics) == (last.digest, last.metrics)
    assert cli("mirror", "notes", "notes@v1", "--to", "other", "--json").json["files"] == 0
    assert files_in(tmp_path / "other") == copied
    assert cli("show", "notes@v2", "--store", "other", "--json").json["error"]["code"] == "not_found"
    assert "mirror" in cli("audit", "notes", "--store", "other").err
    tokenloom.Registry().withdraw("notes@v1", reason="bad")
    cli("mirror", "notes", "--to", "other")
    assert "withdrawn" in cli("pull", "notes@v1", "out", "--store", "other").err


def test_a_mirror_never_replaces_a_version(three, cli):
    cli("train", "notes", "data", "--vocab-size", 300, "--direct", "--store", "own")
    assert "of its own" in cli("mirror", "notes@v2", "--to", "own").err
    cli("mirror", "notes@v1", "--to", "other")
    assert "never replaced" in cli("mirror", "notes@v1", "--store", "own", "--to", "other").err
    assert "is a mirror" in cli("train", "notes", "data", "--direct", "--store", "other").err
