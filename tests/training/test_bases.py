"""Retraining and extending a base."""

import json

import pytest
from support import bundle_of, edited, from_hub, prose, train

import tokenloom
from tokenloom.evaluation.checks import check
from tokenloom.evaluation.compatibility import compare

BERT, GPT2, T5 = (
    "google-bert/bert-base-uncased",
    "openai-community/gpt2",
    "google-t5/t5-small",
)
BASES = [BERT, GPT2, "FacebookAI/roberta-base", T5]


@pytest.fixture(scope="module")
def medical(real):
    texts = real("medical/medquad")
    return texts[::25], texts[7::200]


def length(bundle, texts):
    return sum(len(bundle.encode(text)) for text in texts)


def add(base, *terms):
    return train([], base=base, mode="extend", new_tokens=0, add_tokens=terms)


@pytest.mark.parametrize("name", BASES)
def test_an_extension_keeps_every_id_and_shortens_medical_text(hub, medical, name):
    base, (training, held_out) = from_hub(hub(name)), medical
    new = bundle_of(train(training, base=name, mode="extend", new_tokens=300))
    assert {token: new.vocab[token] for token in base.vocab} == base.vocab
    assert new.size == base.with_pad().size + 300
    assert length(new, held_out) < 0.98 * length(base, held_out)
    assert "reachable" in check(new, held_out, base).passed
    assert (found := compare(base.with_pad(), new)).compatibility == "append-only", found.reasons
    old_ids = json.loads(new.files["token_map.json"])["old_ids"]
    assert old_ids[: base.size] == [[at] for at in range(base.size)]
    assert len(old_ids) == new.size


@pytest.mark.parametrize("name", BASES)
def test_a_retrained_base_keeps_its_pipeline_and_specials(hub, medical, name):
    base, (training, held_out) = from_hub(hub(name)).with_pad(), medical
    new = bundle_of(train(training, base=name, mode="retrain", vocab_size=2000))
    assert new.size == 2000
    assert [new.document[part] for part in ("normalizer", "pre_tokenizer", "decoder")] == [
        base.document[part] for part in ("normalizer", "pre_tokenizer", "decoder")
    ]
    assert (new.roles, new.config.get("chat_template")) == (base.roles, base.config.get("chat_template"))
    assert [{**token, "id": 0} for token in new.added.values()] == [{**token, "id": 0} for token in base.added.values()]
    assert new.engine.encode("", "").tokens == base.engine.encode("", "").tokens
    check(new, held_out, base)


@pytest.mark.parametrize(
    "recipe", [{"style": "roberta"}, {"algorithm": "wordpiece"}, {"algorithm": "unigram"}], ids=str
)
def test_a_tokenizer_of_our_own_can_be_retrained_and_extended_twice(tmp_path, recipe):
    train(vocab_size=700, add_tokens=["@USER"], **recipe).save(tmp_path / "0")
    for step in (1, 2):
        old = tokenloom.Tokenizer.load(tmp_path / str(step - 1))
        texts = [*prose(200, language=step), "ç" * step + " ñandú"]
        new = train(texts, base=tmp_path / str(step - 1), mode="extend", new_tokens=50, add_tokens=[f"#tag{step}"])
        assert (found := compare(bundle_of(old), bundle_of(new))).compatibility == "append-only", found.reasons
        assert length(bundle_of(new), texts) < length(bundle_of(old), texts)
        assert new.decode(new.encode("ñandú")) == "ñandú"
        check(bundle_of(new), texts, bundle_of(old))
        new.save(tmp_path / str(step))
    again = train(prose(200, language=3), base=tmp_path / "2", mode="retrain", vocab_size=600)
    assert len(again) == 600
    assert again.decode(again.encode("@USER"), skip_special_tokens=True) == "@USER"
    check(bundle_of(again), ["中 🙂"])


def test_ids_in_a_nested_post_processor_are_renumbered(tmp_path):
    base = bundle_of(train(vocab_size=700))
    base = type(base).of((engine := base.copy()).to_str().encode(), base.config)
    engine.add_special_tokens(["<late>"])
    single = [{"SpecialToken": {"id": "<late>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    tokens = {"<late>": {"id": "<late>", "ids": [700], "tokens": ["<late>"]}}
    template = {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": tokens}
    nested = {"type": "Sequence", "processors": [{"type": "Sequence", "processors": [template]}]}
    edited(
        type(base).of(engine.to_str().encode(), base.config), lambda document: document.update(post_processor=nested)
    ).save(tmp_path)
    new = train(base=tmp_path, mode="retrain", vocab_size=400)
    assert new.encode("", add_special_tokens=True) == [new.get_vocab()["<late>"]] == [3]


def test_a_term_for_bert_is_one_token_and_other_words_do_not_change(hub):
    old, new = tokenloom.Tokenizer.load(hub(BERT)), add(BERT, "electroencephalography", "art", "encephal", "Sjögren")
    assert (len(old.encode("electroencephalography")), len(new.encode("Electroencephalography"))) == (5, 1)
    assert len(new.encode("sjogren")) == 1
    assert new.encode("party encephalitis art") == old.encode("party encephalitis art")
    assert len(new) == len(old) + 3


def test_a_term_for_gpt2_is_two_entries_and_decodes_whole(hub):
    old, new = tokenloom.Tokenizer.load(hub(GPT2)), add(GPT2, "Sjögren", "COVID-19")
    text = "Sjögren and Sjögren, COVID-19 (COVID-19)"
    assert [new.decode([at]) for at in new.encode(text)] == [
        "Sjögren",
        " and",
        " Sjögren",
        ",",
        " COVID-19",
        " (",
        "COVID-19",
        ")",
    ]
    assert new.encode("Sjögrens") == old.encode("Sjögrens")
    assert compare(from_hub(GPT2), bundle_of(new)).compatibility == "append-only"


def test_a_term_for_xlm_r_leaves_longer_words_whole(small_base):
    new = add(small_base("xlm-r"), "Deniz", "cardiomyopathy")
    assert new.decode(new.encode("met Denizli")) == "met Denizli"
    with pytest.raises(tokenloom.InputError, match="would decode as"):
        add(small_base("xlm-r"), "heart failure")
    assert new.tokenize("cardiomyopathy.") == ["▁cardiomyopathy", "."]


def test_a_foreign_tokenizer_without_a_pad_token_gets_one(hub):
    tokenizer = tokenloom.Tokenizer.load(hub(GPT2))
    assert (tokenizer.pad_token_id, len(tokenizer), tokenizer.eos_token_id) == (50257, 50258, 50256)


def test_truncation_and_padding_in_a_file_are_cleared(tmp_path):
    engine = bundle_of(original := train(vocab_size=400)).copy()
    engine.enable_truncation(3)
    engine.enable_padding(length=500)
    engine.save(str(tmp_path / "baked.json"))
    assert tokenloom.Tokenizer.load(str(tmp_path / "baked.json")).encode(prose(1)[0]) == original.encode(prose(1)[0])


@pytest.mark.parametrize("name", ["t5", "xlm-r"])
def test_an_extension_of_a_metaspace_base_glues_no_punctuation_to_words(small_base, medical, name):
    new = bundle_of(train(medical[0], base=small_base(name), mode="extend", new_tokens=300))
    first_new = from_hub(small_base(name)).size
    tokens = [token.strip("▁") for token, token_id in new.vocab.items() if token_id >= first_new]
    assert [token for token in tokens if any(map(str.isalnum, token)) and not token.isalnum()] == []
    assert sum(map(str.isalnum, tokens)) > 270
