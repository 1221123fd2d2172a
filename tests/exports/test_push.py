"""push, against a stand-in for the Hub."""

from support import files_in, train


def test_push_is_private_and_refuses_a_public_repository(stand_in, tmp_path):
    train(vocab_size=400).save(tmp_path / "in")
    assert stand_in.run("push", "./in", "team/notes").status == 0
    assert stand_in.private
    assert stand_in.files == files_in(tmp_path / "in")
    stand_in.private, stand_in.files = False, {}
    refused = stand_in.run("push", "./in", "team/notes")
    assert (refused.status, "--public" in refused.err, stand_in.files) == (2, True, {})


def test_push_removes_an_older_tokenizers_files_and_nothing_else(stand_in, tmp_path):
    train(vocab_size=400).save(tmp_path / "in")
    stale = ["vocab.json", "merges.txt", "tokenizer.model", "special_tokens_map.json", "chat_template.jinja"]
    others = dict.fromkeys(["model.safetensors", "config.json", "README.md", "onnx/vocab.json"], b"theirs")
    stand_in.private, stand_in.files = True, dict.fromkeys(stale, b"old") | others
    assert stand_in.run("push", "./in", "team/notes", "--json").json["removed"] == stale
    assert stand_in.files == files_in(tmp_path / "in") | others


def test_push_says_that_a_private_repository_stays_private(stand_in, tmp_path):
    train(vocab_size=400).save(tmp_path / "in")
    stand_in.private = True
    assert stand_in.run("push", "./in", "team/notes", "--public", "--json").json["private"]


def test_someone_who_may_write_and_not_create_can_push_to_what_exists(stand_in, tmp_path):
    train(vocab_size=400).save(tmp_path / "in")
    stand_in.may_create = False
    assert "refused to write" in stand_in.run("push", "./in", "team/notes").err
    stand_in.private = True
    assert stand_in.run("push", "./in", "team/notes").status == 0
    assert stand_in.files == files_in(tmp_path / "in")


def test_a_name_without_an_organisation_works_twice(stand_in, tmp_path):
    for size in (400, 500):
        train(vocab_size=size).save(tmp_path / "in")
        assert stand_in.run("push", "./in", "notes").status == 0
        assert stand_in.files == files_in(tmp_path / "in")
