"""Warnings and advice stay sentences, and their kinds stand beside them."""

import json
import zipfile

from support import ROOT, prose, write_jsonl

import tokenloom


def test_each_sentence_has_its_kind_in_a_run_a_version_and_their_records(direct, cli, tmp_path):
    write_jsonl(tmp_path / "data/b.jsonl", [f"<p>cafÃ© {number}</p>" for number in range(5)])
    result = direct(prose(40), tokenizer={"vocab_size": 5000}).to_dict()
    for shown in (result, cli("show", "notes@v1", "--json").json, cli("runs", "notes", "--json").json[0]):
        warnings = dict(zip(shown["warning_kinds"], shown["warnings"], strict=True))
        assert list(warnings) == ["html_in_fields", "mojibake", "vocabulary_not_filled"]
        assert "5,000" in warnings["vocabulary_not_filled"]
        assert "extend an existing" in dict(zip(shown["advice_kinds"], shown["advice"], strict=True))["small_corpus"]


def test_records_without_kinds_keep_their_sentences(cli, tmp_path):
    zipfile.ZipFile(ROOT / "tests/registry/format-1.zip").extractall(tmp_path / "old")
    path = min(tmp_path.glob("old/store/domains/*/versions/1.json"))
    stored = json.loads(path.read_bytes())["evaluation"]["advice"]
    reference = f"{path.parents[1].name}@v1"
    assert stored
    assert tokenloom.Registry("old/store").resolve(reference).advice == tuple(stored)
    assert stored[0] in cli("show", reference, "--store", "old/store").out


def test_only_a_warning_that_ends_with_a_command_names_the_store(cli, tmp_path):
    write_jsonl(tmp_path / "tokenloom verify.jsonl", [f"<p>{text} 4929173650281947</p>" for text in prose(200)])
    domain = {
        "domain": "notes",
        "sources": "tokenloom verify.jsonl",
        "tokenizer": {"pre_tokenizer": "gpt2", "plain": True},
    }
    shown = str(tokenloom.run(domain, vocab_size=600, store="other", direct=True))
    assert f"See: tokenloom audit notes@v1 --store {tmp_path}/other" in shown.splitlines()[-1]
    assert "tokenloom verify.jsonl has HTML tags" in shown
