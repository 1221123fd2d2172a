"""A model's folder tells its version, and no other version loads for it."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import bundle_of, edited, files_in, prose, train
from tiny_models import DECODER, EXTEND, edit_json

import tokenloom
from tokenloom.tokenizer.fingerprint import differences, fingerprint_of


@pytest.fixture
def of_one_size(direct):
    """v1 is in production."""
    return [direct(prose(300, language=language), gates={"min_gain": -1}) for language in range(3)]


@pytest.fixture
def fine_tuned(of_one_size, torch):
    """A model that was trained with v2, and saved with it in ./tuned."""
    import transformers

    tokenizer = tokenloom.load("notes@v2")
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **DECODER))
    batch = tokenizer(prose(4, language=1), padding=True, truncation=True, max_length=30, return_tensors="pt")
    with torch.enable_grad():
        model(**batch, labels=batch["input_ids"]).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    model.save_pretrained("tuned")
    tokenizer.save_pretrained("tuned")
    return transformers.AutoModelForCausalLM.from_pretrained("tuned")


def test_a_fine_tuned_model_gives_its_version_and_refuses_the_others(of_one_size, fine_tuned, cli):
    assert [version.vocab_size for version in of_one_size] == [600] * 3
    assert cli("show", "./tuned", "--json").json["ref"] == "notes@v2"
    assert tokenloom.Registry().resolve(Path("tuned")).ref == "notes@v2"
    for model in ("./tuned", "tuned", Path("tuned"), fine_tuned):
        assert len(tokenloom.load("notes@v2", model=model)) == 600
        for other in ("notes", "notes@v3"):
            with pytest.raises(tokenloom.InputError, match=r"other ids .* Load notes@v2, which fits it"):
                tokenloom.load(other, model=model)
    with pytest.raises(tokenloom.InputError, match="Load notes@v2"):
        tokenloom.Tokenizer.load("notes@v3", model="./tuned")


def test_another_chat_template_is_named_and_still_fits(fine_tuned, cli):
    Path("tuned/chat_template.jinja").write_text("{{ messages }}")
    shown = cli("show", "./tuned")
    assert (shown.status, "The nearest is notes@v2, which differs in: chat template." in shown.err) == (2, True)
    assert len(tokenloom.load("notes@v2", model="./tuned")) == 600


def test_a_token_that_was_added_later_is_named(fine_tuned):
    tokenizer = tokenloom.load("notes@v2")
    tokenizer.add_tokens(["<tool>"])
    tokenizer.save_pretrained("tuned")
    with pytest.raises(
        tokenloom.InputError, match=r"No version fits .* notes@v2, .* vocabulary \(1 id\), added tokens"
    ):
        tokenloom.load("notes@v2", model="./tuned")


def test_ids_beyond_the_embeddings_are_refused_and_a_size_alone_is_not_trusted(direct, fine_tuned):
    direct(tokenizer={"base": "notes@v2", "mode": "extend", "new_tokens": 10})
    with pytest.raises(tokenloom.InputError, match=r"610 tokens, and the model has embeddings for 600\. Load notes@v2"):
        tokenloom.load("notes@v4", model=fine_tuned)
    os.mkdir("bare")
    shutil.copy("tuned/config.json", "bare")
    with pytest.raises(tokenloom.InputError, match="These have its size: notes@v1, notes@v2, notes@v3"):
        tokenloom.load("notes@v4", model="bare")
    with pytest.warns(UserWarning, match="only the sizes were compared"):
        tokenloom.load("notes@v1", model="bare")


@pytest.mark.parametrize(("model", "reason"), [("gone", "no folder"), ("data", "holds neither"), (7, "not this int")])
def test_what_is_no_model_is_refused(direct, model, reason):
    direct(prose(200))
    with pytest.raises(tokenloom.InputError, match=reason):
        tokenloom.Tokenizer.load("notes", model=model)


def test_what_was_written_is_listed_and_named_when_it_is_left_behind(tiny, direct, cli, tmp_path):
    tiny("qwen2")  # its folder gets the term as an added token, and is that version all the same
    direct(prose(100, language=1), tokenizer=EXTEND | {"add_tokens": ["Pneumonoultramicroscopic"]})
    direct(prose(300, language=2))
    tokenloom.adapt_model("notes", "./model", "adapted")
    tokenloom.tokenize("notes", "ids", direct=True)
    shown = cli("show", "notes", "--json").json
    model, ids = str(tmp_path / "adapted"), str(tmp_path / "ids")
    assert [(use["kind"], use["path"], len(use)) for use in shown["used_by"]] == [("model", model, 3), ("ids", ids, 3)]
    assert f"the model in {model}" in " ".join(cli("show", "notes").out.split())
    for folder, label in (("./adapted", "tokenloom.json"), ("./ids", "tokenize.json")):
        named = json.loads(Path(folder, label).read_text())
        assert (named["ref"], named["fingerprint"]) == ("notes@v1", shown["fingerprint"])
        assert cli("show", folder, "--json").json["ref"] == "notes@v1"
    tokenloom.load("notes@v1", model="./adapted")

    assert model in cli("promote", "notes@v2").err
    assert cli("promote", "notes@v2", "--breaking", "--json").json["left_behind"] == [model]
    assert cli("mirror", "notes", "--to", tmp_path / "mirror").status == 0
    assert not any(str(tmp_path).encode() in data for data in files_in(tmp_path / "mirror").values())

    tokenloom.adapt_model("notes@v2", "./model", "other")
    assert cli("rollback", "notes", "--json").json["left_behind"] == [str(tmp_path / "other")]
    assert f"The model in {tmp_path / 'other'}" in cli("withdraw", "notes@v2", "--reason", "a test").out
    assert cli("verify").status == 0


def test_a_folder_that_is_written_again_has_only_its_new_version(of_one_size):
    for version in ("notes@v1", "notes@v2"):
        tokenloom.tokenize(version, "ids", direct=True)
    assert [len(version.used_by) for version in tokenloom.Registry().versions("notes")] == [0, 1, 0]
    train().save("unregistered")
    tokenloom.tokenize("./unregistered", "ids", on="data", direct=True)
    assert [len(version.used_by) for version in tokenloom.Registry().versions("notes")] == [0, 0, 0]


def test_a_changed_length_limit_is_the_same_version(of_one_size, cli):
    cli("pull", "notes@v3", "pulled")
    edit_json(Path("pulled/tokenizer_config.json"), model_max_length=77)
    assert tokenloom.Registry().resolve("./pulled").ref == "notes@v3"


def _swap_merges(document):
    merges = document["model"]["merges"]
    merges[-1], merges[-2] = merges[-2], merges[-1]


def _swap_ids(document):
    vocab = document["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]


@pytest.mark.parametrize(
    ("change", "part"),
    [
        (lambda document: document["model"]["merges"].pop(), "model"),
        (_swap_merges, "model"),
        (_swap_ids, "vocabulary"),
        (lambda document: document["added_tokens"][0].update(lstrip=True), "added tokens"),
        (lambda document: document["added_tokens"][0].update(special=False), "added tokens"),
        (lambda document: document.update(normalizer={"type": "NFC"}), "normalizer"),
        (lambda document: document["pre_tokenizer"]["pretokenizers"].pop(0), "pre-tokenizer"),
        (lambda document: document["pre_tokenizer"]["pretokenizers"][1].update(use_regex=True), "pre-tokenizer"),
        (lambda document: document.update(post_processor=None), "template"),
        (lambda document: document.update(decoder=None), "decoder"),
    ],
)
def test_any_change_of_behaviour_changes_the_fingerprint(change, part):
    original = bundle_of(train(vocab_size=400, template={"single": "{bos} $A"}))
    assert fingerprint_of(edited(original)) == fingerprint_of(original)
    changed = edited(original, change)
    assert (fingerprint_of(changed) != fingerprint_of(original), differences(original, changed)) == (True, [part])
