"""Every kind of real base, through every mode, judged by AutoTokenizer and by the base's own library."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import sentencepiece
from small_bases import cut_down
from support import BASES, bundle_of, train
from transformers import AutoTokenizer

import tokenloom
from tokenloom.tokenizer.fingerprint import differences

OBSERVER = Path(__file__).with_name("observe.py")
observe, ENGLISH, RUSSIAN = map(runpy.run_path(str(OBSERVER)).get, ("observe", "ENGLISH", "RUSSIAN"))
# Their classes rebuild the pipeline otherwise than their files have it.
LOSE_THEIR_CLASS = ("phi3", "smollm2")
# These go through every mode at their full size. The others are cut down once they are read.
WHOLE = ("phi3", "mistral", "ner", "minilm")


def own_library(name, path):
    """For a base that is one file: the function that encodes, and the number of ids."""
    if name.startswith("mistral"):
        processor = sentencepiece.SentencePieceProcessor(model_file=path)
        return processor.encode, len(processor)
    sys.path.append(os.environ["TOKENLOOM_VENDORS"])
    if name == "tekken":
        from mistral_common.tokens.tokenizers.tekken import Tekkenizer

        theirs = Tekkenizer.from_file(path)
    else:
        from llama_models.llama3.tokenizer import Tokenizer

        theirs = Tokenizer(Path(path))
    return lambda text: theirs.encode(text, bos=False, eos=False), theirs.n_words


@pytest.mark.parametrize("name", BASES)
def test_a_base_comes_through_every_mode(name, real_base, russian, missing, tmp_path):
    base, texts = real_base(name), [*russian[:60], *[ENGLISH, RUSSIAN, "the cat, a dog"] * 20]
    if os.path.isfile(base):
        encode, size = own_library(name, base)
        converted = tokenloom.Tokenizer.load(base)
        assert [converted.encode(text) for text in (ENGLISH, RUSSIAN)] == [encode(ENGLISH), encode(RUSSIAN)]
        assert len(converted) - ("<|pad|>" in converted.get_vocab()) == size
        converted.save(tmp_path / "base")
    folder = str(tmp_path / "base") if os.path.isfile(base) else base
    if name not in WHOLE:
        base = folder = cut_down(folder, tmp_path / "small")
    before = observe(folder)
    sizes = {"extend": {"new_tokens": 200}, "prune": {"vocab_size": before["size"] - 5000}}
    sizes["retrain"] = {"vocab_size": len(before["added"]) + 1500}
    seen = {}
    for mode, size in sizes.items():
        (made := train(texts, base=base, mode=mode, **size)).save(tmp_path / mode)
        after = seen[mode] = observe(tmp_path / mode, tmp_path / f"{mode}-saved-by-5")
        assert after["size"] == len(made)
        assert (after["english"], after["russian"]) == (made.encode(ENGLISH), made.encode(RUSSIAN))
        assert [after[key] for key in ("keys", "limits", "chat")] == [before[key] for key in ("keys", "limits", "chat")]
        assert after["roles"] | {"pad_token": 0} == before["roles"] | {"pad_token": 0}
        assert after["roles"]["pad_token"] in (before["roles"].get("pad_token"), "<|pad|>")
        assert after["class"] == before["class"] or name in LOSE_THEIR_CLASS or mode == "retrain"
        assert {token: after["added"][token][1] for token in before["added"]} == {
            token: is_special for token, (_, is_special) in before["added"].items()
        }
    assert before["added"].items() <= seen["extend"]["added"].items()
    assert seen["extend"]["english"] == before["english"] or len(seen["extend"]["english"]) < len(before["english"])
    assert len(seen["extend"]["russian"]) < len(before["russian"])
    assert seen["prune"]["tokens"] == before["tokens"]
    assert seen["prune"]["pair"] == before["pair"]

    if not (python := os.environ.get("TOKENLOOM_TRANSFORMERS_4")):
        missing("TOKENLOOM_TRANSFORMERS_4 is not set")
    in_version_4 = json.loads(subprocess.check_output([python, OBSERVER, *(tmp_path / mode for mode in seen)]))
    assert in_version_4 == list(seen.values())
    extension, *saved = (
        bundle_of(tokenloom.Tokenizer.load(tmp_path / f"extend{suffix}"))
        for suffix in ("", "-saved-by-4", "-saved-by-5")
    )
    assert [differences(extension, copy) for copy in saved] == [[], []]


@pytest.mark.parametrize("mode", ["extend", "retrain", "prune"])
@pytest.mark.parametrize("name", ["whisper", "nllb"])
def test_an_added_term_does_not_cost_a_class_its_languages(name, mode, real_base, inputs, tmp_path):
    if name == "whisper":
        base, languages, size = real_base(name), {"language": "ru", "task": "translate"}, 2500
    else:
        base, languages, size = str(inputs / "nllb_shaped"), {"src_lang": "deu_Latn"}, 600
    sizes = {"new_tokens": 0} if mode == "extend" else {"vocab_size": size}
    made = train(base=base, mode=mode, add_tokens=["referendums"], **sizes)
    made.save(tmp_path)
    old, new = (AutoTokenizer.from_pretrained(folder, **languages) for folder in (base, tmp_path))
    assert type(new) is type(old)
    assert new.convert_ids_to_tokens(new("")["input_ids"]) == old.convert_ids_to_tokens(old("")["input_ids"])
    assert len(new.tokenize("a referendums")) == len(new.tokenize("a")) + 1
    text = "a referendums, a referendums"
    assert new.decode(new(text)["input_ids"], skip_special_tokens=True) == text
    if mode == "extend":
        assert new(ENGLISH)["input_ids"] == old(ENGLISH)["input_ids"]
    else:
        assert len(made) <= size


def test_a_sentencepiece_model_with_runs_of_spaces_as_symbols(inputs):
    path = inputs / "space_symbols.model"
    theirs, ours = sentencepiece.SentencePieceProcessor(model_file=str(path)), tokenloom.Tokenizer.load(path)
    for spaces in range(12):
        for text in (f"the{' ' * spaces}cat", f"{' ' * spaces}the cat{' ' * spaces}"):
            assert (ours.encode(text), ours.decode(ours.encode(text))) == (theirs.encode(text), text)


def test_whisper_keeps_its_languages_tasks_and_timestamps(real_base, russian, tmp_path):
    with pytest.warns(UserWarning) as warned:
        tokenloom.train(
            texts=russian[:30], base=real_base("whisper"), mode="extend", new_tokens=50, special_tokens="<new>"
        ).save(tmp_path)
    assert any("as a timestamp" in str(warning.message) for warning in warned)
    old, new = (
        AutoTokenizer.from_pretrained(folder, language="ru", task="translate")
        for folder in (BASES["whisper"], tmp_path)
    )
    assert new(ENGLISH)["input_ids"] == old(ENGLISH)["input_ids"]
    timed = [50364, *old.encode(" Hello", add_special_tokens=False), 50414]
    assert new.decode(timed, output_offsets=True) == old.decode(timed, output_offsets=True)
    assert new.normalize("the colour") == old.normalize("the colour") == "the color"


@pytest.mark.parametrize(("name", "example"), [("phi3", "<s>Hello"), ("smollm2", "7671")])
def test_where_class_and_file_disagree_the_file_wins_and_the_run_says_so(name, example, real_base, direct):
    result = direct(sources=[], tokenizer={"base": real_base(name), "mode": "extend", "new_tokens": 0}).to_dict()
    assert example in dict(zip(result["warning_kinds"], result["warnings"], strict=True))["class_differs_from_file"]
    assert "same_as_base" in result["checks"]
