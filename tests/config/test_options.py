"""Reading options reach every command and function that reads, and any key of a recipe can be overridden."""

import json

import pytest
import typer
from support import prose, train, write_jsonl

import tokenloom
from tokenloom.cli import app
from tokenloom.config.recipe import Recipe
from tokenloom.config.sources import Reading
from tokenloom.config.spec import Domain
from tokenloom.pipeline import domains


@pytest.mark.parametrize("name", ["train", "inspect", "evaluate", "tokenize"])
def test_a_command_that_reads_has_every_reading_option(name):
    flags = {flag for option in typer.main.get_command(app).commands[name].params for flag in option.opts}
    assert {"--" + key.replace("_", "-") for key in Reading.model_fields} <= flags


def test_exclude_works_wherever_text_is_read(cli, tmp_path):
    write_jsonl(tmp_path / "data/a.jsonl", prose(30), lang="xx")
    write_jsonl(tmp_path / "data/drafts/b.jsonl", prose(20, seed=1))
    trained = tokenloom.train(files="data", exclude="drafts", group_by="lang", vocab_size=300)
    assert trained.get_vocab() == train(prose(30), vocab_size=300).get_vocab()
    trained.save("made")
    options = ("--exclude", "drafts", "--group-by", "lang", "--json")
    assert cli("inspect", "data", *options).json["documents"] == 30
    assert cli("evaluate", "./made", "--on", "data", *options).json["./made"]["documents"] == 30
    written = cli("tokenize", "./made", "ids", "--on", "data", "--direct", *options).json
    assert written["splits"]["train"]["documents"] == 30
    with pytest.raises(TypeError, match="Did you mean 'exclude'"):
        tokenloom.evaluate("./made", on="data", exlude="drafts")


def test_only_what_was_written_is_stored(store):
    written = {"domain": "notes", "sources": [{"path": "/data", "join": " "}], "clean": {"nfc": True}}
    revision = domains.save(store, domains.resolve(Domain.parse(written)))
    assert json.loads(store.get(f"domains/notes/specs/{revision}.json"))["spec"] == written
    assert domains.load(store, "notes", revision).spec.model_dump(mode="json", exclude_unset=True) == written


@pytest.mark.parametrize("key", Recipe.model_fields)
def test_every_key_of_a_recipe_is_an_override(key):
    domain = Domain.parse({"domain": "notes", "sources": "data"})
    with pytest.raises(tokenloom.InputError, match=f"tokenizer.{key}"):
        domain.overridden(**{key: object()})


def test_a_run_takes_overrides_and_their_paths_start_at_the_current_folder(cli, tmp_path):
    write_jsonl(tmp_path / "project/data/a.jsonl", prose(100, language=1))
    (tmp_path / "project/notes.yaml").write_text("domain: notes\nsources: data\nevaluate: {holdout: 0}")
    (tmp_path / "chat.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    train(vocab_size=400).save("base")
    recipe = dict(base="./base", mode="extend", new_tokens=20, min_documents=3, chat_template="chat.jinja")
    result = tokenloom.run("project/notes.yaml", direct=True, **recipe)
    assert tokenloom.Tokenizer.load(result.ref).get_vocab() == train(prose(100, language=1), **recipe).get_vocab()
    assert result.to_dict()["recipe"]["min_documents"] == 3
    with pytest.raises(tokenloom.InputError, match="Did you mean 'min_documents'"):
        tokenloom.run("project/notes.yaml", min_document=3)
