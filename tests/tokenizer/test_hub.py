"""Pinned bases and the offline cache, against a stand-in for the Hub."""

import pytest
from stand_in_hub import NEW, OLD
from support import files_in, prose, write_jsonl


def test_a_base_can_be_pinned_and_the_manifest_has_its_commit(stand_in, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", prose(100, language=1))
    for base, commit, size in (("team/notes@v1.0", OLD, 410), ("team/notes", NEW, 510)):
        options = ("--base", base, "--mode", "extend", "--new-tokens", 10, "--direct", "--json")
        result = stand_in.run("train", "notes", "a.jsonl", *options).json
        assert (result["base"]["commit"], result["vocab_size"]) == (commit, size)
    assert "revision" in stand_in.run("encode", "team/notes@v9", "a").err


@pytest.mark.parametrize("name", ["team/notes", f"team/notes@{OLD}", "team/notes@v1.0"])
def test_a_whole_cache_gives_the_same_files_offline(stand_in, tmp_path, name):
    assert stand_in.run("pull", name, "online").status == 0
    assert stand_in.run("pull", name, "offline", HF_HUB_OFFLINE="1").status == 0
    assert files_in(tmp_path / "offline") == files_in(tmp_path / "online")


@pytest.mark.parametrize("lost", ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"])
def test_a_partial_cache_is_an_error_offline(stand_in, tmp_path, lost):
    stand_in.run("pull", "team/notes", "online")
    next(tmp_path.glob(f"hf/hub/*/snapshots/*/{lost}")).unlink()
    result = stand_in.run("pull", "team/notes", "offline", "--json", HF_HUB_OFFLINE="1")
    assert result.json["error"]["code"] == "storage"
    assert lost == "tokenizer.json" or f"has no {lost}" in result.err


def test_a_hub_that_is_down_leaves_the_cache(stand_in):
    expected = stand_in.run("encode", "team/notes", "hello", "--json").json
    stand_in.shutdown()
    stand_in.server_close()
    assert stand_in.run("encode", "team/notes", "hello", "--json").json == expected
