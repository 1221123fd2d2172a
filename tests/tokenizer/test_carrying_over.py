"""All of a base comes through, whichever files hold it; and versions that lost something are corrected."""

import json
import shutil
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
from support import bundle_of, edited, prose, train, write_jsonl
from transformers import AutoTokenizer

import tokenloom
from tokenloom.config.recipe import Recipe
from tokenloom.errors import CheckError
from tokenloom.evaluation.checks import check
from tokenloom.evaluation.same_as_base import BaseChange

TEXTS = prose(200, language=1)
EXTEND = {"base": "./base", "mode": "extend", "new_tokens": 30}
TEMPLATE = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"


def save_base(folder, recipe=None, **settings):
    """As another library would: with no card, and with these settings added."""
    train(vocab_size=400, **recipe or {}).save(folder)
    Path(folder, "README.md").unlink()
    path = Path(folder, "tokenizer_config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


LOSSES = {
    "tokens": {"added_tokens_decoder": {"400": {"content": "<think>", "special": False, "normalized": False}}},
    "roles": {"boi_token": "<boi>", "extra_special_tokens": {"boi_token": "<boi>"}},
}


@pytest.mark.parametrize("mode", ["extend", "prune", "retrain"])
def test_tokens_and_roles_that_only_the_settings_name_are_kept(mode, direct, tmp_path):
    save_base("base", **LOSSES["tokens"], **LOSSES["roles"], padding_side="left")
    (tmp_path / "base/additional_chat_templates").mkdir()
    (tmp_path / "base/additional_chat_templates/tool_use.jinja").write_text("tools {{ messages[0].content }}")
    (tmp_path / "base/chat_template.jinja").write_text(TEMPLATE)
    size = {"new_tokens": 30} if mode == "extend" else {"vocab_size": 350}
    direct(TEXTS, tokenizer={"base": "./base", "mode": mode, **size})
    old, new = AutoTokenizer.from_pretrained("base"), tokenloom.load("notes")
    assert (new.boi_token, new.padding_side, new.chat_template) == ("<boi>", "left", old.chat_template)
    assert new.tokenize("<think><boi>") == ["<think>", "<boi>"]
    assert mode != "extend" or new.encode("<think><boi>") == old.encode("<think><boi>") == [400, 401]
    assert tokenloom.Tokenizer.load("./base").encode("<think><boi>") == [400, 401]


@pytest.mark.parametrize(
    ("complaint", "change", "config"),
    [
        ("returns", None, {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}),
        ("bos_token", None, {"bos_token": "<|endoftext|>"}),
        (
            "lacks the base's added token",
            lambda document: document["added_tokens"].pop(),
            {"additional_special_tokens": []},
        ),
        ("pair", lambda document: document["post_processor"]["processors"][1]["pair"].reverse(), {}),
        ("conversation", None, {"chat_template": "{{ messages[0].content }}"}),
        (
            "needs no new token",
            lambda document: document["pre_tokenizer"]["pretokenizers"][0].update(pattern={"Regex": "."}),
            {},
        ),
    ],
)
def test_same_as_base_fails_for_each_kind_of_difference(complaint, change, config):
    recipe = {"special_tokens": "<x>", "template": {"single": "{bos} $A"}, "chat_template": TEMPLATE}
    base = bundle_of(train(vocab_size=400, **recipe))
    against = BaseChange(Recipe.parse(EXTEND), base, base.files)
    assert "same_as_base" in check(base, prose(20), base, against).passed
    with pytest.raises(CheckError, match=f"same_as_base.*{complaint}"):
        check(edited(base, change or (lambda _: None), **config), prose(20), base, against)


def test_a_class_that_would_split_a_protected_term_is_not_kept(cli):
    save_base("base", {"pre_tokenizer": "gpt2"}, tokenizer_class="GPT2Tokenizer", unk_token="<|endoftext|>")
    for terms, name in (([], "GPT2Tokenizer"), (["cardiomyopathy"], "PreTrainedTokenizerFast")):
        (made := train(TEXTS, **EXTEND, add_tokens=terms)).save(name)
        assert json.loads(Path(name, "tokenizer_config.json").read_text())["tokenizer_class"] == name
        assert AutoTokenizer.from_pretrained(name).encode(" cardiomyopathy") == made.encode(" cardiomyopathy")


@pytest.mark.parametrize("given", ["out", "out/{}"])
@pytest.mark.parametrize(
    ("kind", "file", "recipe"),
    [
        ("vocab", "vocab.txt", {"algorithm": "wordpiece"}),
        ("vocab", "vocab.json", {"pre_tokenizer": "gpt2"}),
        ("tiktoken", "tokenizer.tiktoken", {"pre_tokenizer": "o200k", "add_tokens": "COVID-19"}),
        ("sentencepiece", "tokenizer.model", {"algorithm": "unigram"}),
    ],
)
def test_each_export_is_a_base_with_the_same_ids(kind, file, recipe, given, cli):
    tokenloom.export(original := train(vocab_size=600, **recipe), "out", format=kind)
    extended = train(TEXTS, base=f"./{given.format(file)}", mode="extend", new_tokens=20)
    assert original.get_vocab().items() <= extended.get_vocab().items()
    assert tokenloom.Tokenizer.load(f"./{given.format(file)}").encode_batch(prose(30)) == original.encode_batch(
        prose(30)
    )
    assert sum(map(len, extended.encode_batch(TEXTS))) < sum(map(len, original.encode_batch(TEXTS)))


def test_a_rank_file_needs_its_pattern_and_no_other_base_takes_one(cli, tmp_path):
    (original := train(vocab_size=500, pre_tokenizer="cl100k")).save("folder")
    tokenloom.export(original, "out", format="tiktoken")
    (tmp_path / "out/tiktoken.json").unlink()
    with pytest.raises(tokenloom.InputError, match="does not hold its split pattern"):
        train(TEXTS, **EXTEND | {"base": "./out"})
    with pytest.warns(UserWarning, match="No special tokens are known"):
        made = tokenloom.train(texts=TEXTS, **EXTEND | {"base": "./out", "new_tokens": 0}, pre_tokenizer="cl100k")
    assert made.encode_batch(TEXTS) == original.encode_batch(TEXTS)
    with pytest.raises(tokenloom.InputError, match="whose pipeline is kept"):
        train(TEXTS, **EXTEND | {"base": "./folder"}, pre_tokenizer="cl100k")


def test_what_is_unsupported_is_refused_with_its_reason(cli, tmp_path):
    clip = tokenizers.CharBPETokenizer()
    clip.train_from_iterator(TEXTS, vocab_size=300, show_progress=False)
    (tmp_path / "clip").mkdir()
    clip.save_model("clip")
    clip.save("clip.json")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_prefix="words", model_type="word", vocab_size=100, minloglevel=2
    )
    (tmp_path / "noise.model").write_bytes(bytes(range(256)))
    (tmp_path / "empty").mkdir()
    (tmp_path / "lone").mkdir()
    shutil.copy("clip/vocab.json", "lone")
    reasons = {"clip": "CLIP", "clip.json": "CLIP", "words.model": "Unigram and BPE", "lone": "merges.txt"}
    reasons |= {
        "noise.model": "neither a SentencePiece model",
        "empty": "none of tokenizer.json",
        "gone": "no such file",
    }
    for base, reason in reasons.items():
        result = cli("train", "a", "--base", f"./{base}", "--mode", "extend", "--new-tokens", 0, "--direct")
        assert (result.status, reason in result.err) == (2, True), (base, result.err)


def test_terms_come_from_a_file_and_its_name_is_no_term(cli, tmp_path):
    write_jsonl(tmp_path / "project/a.jsonl", TEXTS)
    (tmp_path / "project/terms.txt").write_bytes("\ufeffcardiomyopathy\r\n\r\n  angina \r\n".encode())
    domain = "domain: notes\nsources: a.jsonl\ntokenizer: {vocab_size: 400, %s: terms.txt}"
    (tmp_path / "project/notes.yaml").write_text(domain % "add_tokens")
    assert "--add-tokens-file" in cli("run", "project/notes.yaml", "--direct").err
    (tmp_path / "project/notes.yaml").write_text(domain % "add_tokens_file")
    result = cli("run", "project/notes.yaml", "--direct", "--json").json
    assert result["recipe"]["add_tokens"] == ["cardiomyopathy", "angina"]
    options = ("--vocab-size", 400, "--add-tokens-file", "project/terms.txt", "--direct", "--json")
    assert cli("train", "other", "project/a.jsonl", *options).json["digest"] == result["digest"]
    assert len(train(add_tokens=["and/or"], vocab_size=400).encode("and/or")) == 1
