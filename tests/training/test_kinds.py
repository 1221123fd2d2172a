"""Every kind of tokenizer from scratch."""

import json
import os
import subprocess
import sys

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from support import bundle_of, prose, train, write_jsonl
from transformers import AutoTokenizer

import tokenloom
from tokenloom.evaluation.checks import check
from tokenloom.training.job import auto_size

KINDS = {
    "gpt": {},
    "roberta": {"style": "roberta", "lowercase": True},
    "classic": {"pre_tokenizer": "whitespace"},
    "wordpiece": {"algorithm": "wordpiece"},
    "uncased": {"algorithm": "wordpiece", "lowercase": True},
    "unigram": {"algorithm": "unigram"},
    "superword": {"algorithm": "superword"},
    "char": {"algorithm": "char"},
}
TEXTS = [*prose(400), "Tabs\tand\nlines, Zoë: 9° ± 2.5 <0x41> (HTTPURL) party art."]
SAMPLES = [*prose(20, seed=1), "Zoë 9°\n\tनमस्ते 中文 🙂", " a  b "]
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="module")
def kinds():
    return {name: train(TEXTS, vocab_size=900, **recipe) for name, recipe in KINDS.items()}


@pytest.fixture(scope="module")
def folders(kinds, tmp_path_factory):
    root = tmp_path_factory.mktemp("kinds")
    for name, tokenizer in kinds.items():
        tokenizer.save(root / name)
    return root


@each_kind
def test_it_has_the_size_asked_for_and_passes_every_check(kinds, kind):
    assert len(kinds[kind]) == (900 if kind != "char" else len(set("".join(TEXTS))) + 4)
    assert len(check(bundle_of(kinds[kind]), TEXTS + SAMPLES).passed) == 6


@each_kind
def test_transformers_gives_the_same_ids_and_knows_every_role(kinds, folders, kind):
    ours, wrapped = kinds[kind], AutoTokenizer.from_pretrained(folders / kind)
    plain = tokenizers.Tokenizer.from_file(str(folders / kind / "tokenizer.json"))
    for text in SAMPLES:
        assert wrapped(text)["input_ids"] == plain.encode(text).ids == ours.encode(text, add_special_tokens=True)
    roles = (wrapped.pad_token_id, wrapped.bos_token_id, wrapped.eos_token_id)
    assert roles == (ours.pad_token_id, ours.bos_token_id, ours.eos_token_id)
    assert None not in roles
    assert wrapped.pad_token_id not in (wrapped.eos_token_id, wrapped.unk_token_id)
    assert len(wrapped) == len(ours) == ours.vocab_size
    assert wrapped.model_max_length <= 2048
    batch = wrapped(["a", TEXTS[0]], ["b", TEXTS[1]], padding=True, truncation=True, max_length=12)
    assert list(map(len, batch["input_ids"])) == [12, 12]
    assert ("token_type_ids" in batch) == (kind in ("wordpiece", "uncased"))


def test_transformers_4_gives_the_same_ids(kinds, folders, missing):
    if not (python := os.environ.get("TOKENLOOM_TRANSFORMERS_4")):
        missing("TOKENLOOM_TRANSFORMERS_4 names no Python with transformers 4.57")
    script = """
import json, sys, transformers
assert transformers.__version__.startswith("4.57")
folder, kinds, texts = json.load(sys.stdin)
loaded = {kind: transformers.AutoTokenizer.from_pretrained(f"{folder}/{kind}") for kind in kinds}
print(json.dumps({kind: [tokenizer.pad_token_id, tokenizer(texts)["input_ids"]] for kind, tokenizer in loaded.items()}))
"""
    output = subprocess.check_output(
        [python, "-c", script], input=json.dumps([str(folders), list(KINDS), SAMPLES]), text=True
    )
    assert json.loads(output) == {
        kind: [tokenizer.pad_token_id, [tokenizer.encode(text, add_special_tokens=True) for text in SAMPLES]]
        for kind, tokenizer in kinds.items()
    }


def test_another_process_and_order_give_the_same_bytes(kinds, tmp_path):
    source = write_jsonl(tmp_path / "reversed.jsonl", TEXTS[::-1])
    script = f"""
import tokenloom
for kind, recipe in {KINDS}.items():
    tokenloom.train(files={source!r}, vocab_size=900, **recipe).save({str(tmp_path)!r} + "/" + kind)
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    for kind, tokenizer in kinds.items():
        assert (tmp_path / kind / "tokenizer.json").read_bytes() == bundle_of(tokenizer).files["tokenizer.json"], kind


@pytest.mark.parametrize("kind", ["gpt", "superword"])
@given(text=st.text())
def test_every_string_comes_back_whole(kinds, kind, text):
    assert kinds[kind].decode(kinds[kind].encode(text)) == text


@pytest.mark.parametrize("text", ["Zoë 9°\tand\nमें 🙂", "the text <0x41> stays", "a<s>b"])
def test_unigram_loses_nothing(text):
    tokenizer = train(prose(200), algorithm="unigram", vocab_size=600)
    assert tokenizer.decode(tokenizer.encode(text)) == text
    assert bundle_of(tokenizer).unk_id == tokenizer.get_vocab()["<unk>"]
    assert len(bundle_of(tokenizer).added) == 4


def test_unigram_fills_its_size_when_it_learns_a_protected_term_too():
    assert (
        len(
            train([f"{text} banana" for text in prose(400)], algorithm="unigram", vocab_size=600, add_tokens=["banana"])
        )
        == 600
    )


def test_classic_bpe_decodes_with_its_spaces_and_has_unk(kinds):
    assert kinds["classic"].decode(kinds["classic"].encode(TEXTS[0])) == TEXTS[0]
    assert "[UNK]" in kinds["classic"].tokenize("中")


def test_templates_are_those_of_bert_and_roberta(kinds):
    pair = kinds["wordpiece"].to_transformers()("a", "b")
    assert kinds["wordpiece"].decode(pair["input_ids"]) == "[CLS] a [SEP] b [SEP]"
    assert pair["token_type_ids"] == [0, 0, 0, 1, 1]
    roberta = kinds["roberta"]
    assert roberta.decode(range(5)) == "<s><pad></s><unk><mask>"
    assert roberta.decode(roberta.to_transformers()("A", "B")["input_ids"]) == "<s>a</s></s>b</s>"


def test_lowercasing_keeps_accents_and_symbols(kinds):
    assert kinds["uncased"].decode(kinds["uncased"].encode("ZOË")) == "zoë"
    assert kinds["gpt"].decode(kinds["gpt"].encode("10⁶ ≠")) == "10⁶ ≠"


def test_a_recipe_sets_roles_templates_and_limits():
    tokenizer = train(
        vocab_size=700,
        roles={"pad": "<blank>", "eos": "<end>"},
        template={"single": "<|user|> $A {eos}"},
        special_tokens=["<|user|>"],
        reserved_tokens=3,
        max_token_length=3,
        model_max_length=99,
        pattern=r"\S+|\s+",
    )
    assert tokenizer.decode(tokenizer.encode("hi", add_special_tokens=True)) == "<|user|>hi<end>"
    assert (tokenizer.pad_token_id, tokenizer.decode([0])) == (0, "<blank>")
    assert tokenizer.tokenize("<|reserved_2|>") == ["<|reserved_2|>"]
    learned = [token for token in tokenizer.get_vocab() if not token.startswith("<")]
    assert max(map(len, learned)) == 3
    assert [token for token in learned if "Ġ" in token] == ["Ġ"]
    assert tokenizer.to_transformers().model_max_length == 99


@each_kind
def test_protected_tokens_stay_whole_and_only_specials_are_skipped(kind):
    terms = ["HTTPURL", "@USER", "cardiomyopathy", "COVID-19"]
    tokenizer = train(TEXTS, vocab_size=900, add_tokens=terms, special_tokens=["[NOTE]"], **KINDS[kind])
    assert len(tokenizer) == 900 or kind == "char"
    for term in [*terms, "[NOTE]"]:
        for text in (term, f"a {term} b", f"a {term}.", f"a ({term})"):
            assert any(term in tokenizer.decode([at]) for at in tokenizer.encode(text)), (
                text,
                tokenizer.tokenize(text),
            )
    decoded = tokenizer.decode(tokenizer.encode("[NOTE] a @USER HTTPURL"), skip_special_tokens=True)
    assert decoded.split() == ["a", "@USER", "HTTPURL"]
    check(bundle_of(tokenizer), [f"a {' '.join(terms)}, b"])


def test_a_token_that_can_match_inside_words_is_warned_of_or_refused():
    with pytest.warns(UserWarning, match="'COVID-19' can also match inside"):
        tokenloom.train(texts=TEXTS, vocab_size=500, add_tokens=["COVID-19"])
    with pytest.raises(tokenloom.InputError, match="would decode as"):
        train(add_tokens=["Sjögren-Larsson"])


def test_a_special_token_in_the_text_is_not_learned_from():
    with pytest.warns(UserWarning, match="400 special tokens in the text"):
        tokenizer = tokenloom.train(texts=[f"{text}<|endoftext|>" for text in prose(400)], vocab_size=900)
    assert [token for token in tokenizer.get_vocab() if "ftext" in token and "<|" not in token] == []


def test_sizes_that_cannot_be_met():
    with pytest.warns(UserWarning, match="fills only 260 of the 5,000"):
        tokenloom.train(texts=["ab"], vocab_size=5000)
    for recipe in (
        {"vocab_size": 258},
        {"algorithm": "wordpiece", "vocab_size": 30},
        {"algorithm": "char", "vocab_size": 9},
    ):
        with pytest.raises(tokenloom.InputError, match="too small"):
            train(**recipe)


def test_the_automatic_size_follows_the_corpus_in_wide_steps():
    for words, size in {10**6: 10_000, 10**7: 30_000, 10**8: 50_000}.items():
        assert {auto_size(round(words * factor)) for factor in (0.8, 1, 1.3, 2)} == {size}
    assert auto_size(10**6, least=9000) == 20_000


@pytest.mark.parametrize("algorithm", ["wordpiece", "unigram"])
def test_it_needs_at_most_one_per_cent_more_tokens_than_tokenizers(real, algorithm):
    texts = real("medical/medquad")
    training, held_out = texts[::5], texts[1::40]
    ours = train(training, algorithm=algorithm, vocab_size=12_000)
    theirs = bundle_of(ours).copy()
    options = {"vocab_size": 12_000, "show_progress": False, "special_tokens": ["[UNK]"]}
    trainers = tokenizers.trainers
    trainer = (
        trainers.WordPieceTrainer(**options)
        if algorithm == "wordpiece"
        else trainers.UnigramTrainer(unk_token="[UNK]", **options)
    )
    theirs.train_from_iterator(training, trainer)
    expected = sum(len(theirs.encode(text, add_special_tokens=False)) for text in held_out)
    assert sum(len(ours.encode(text)) for text in held_out) <= 1.01 * expected


@pytest.mark.parametrize(("corpus", "saving"), [("medical/medquad", 0.35), ("legal/us_code_sections", 0.25)])
def test_superwords_save_tokens_on_held_out_text(real, corpus, saving):
    texts = list(dict.fromkeys(real(corpus)))
    held_out, training = texts[::40], [text for at, text in enumerate(texts) if at % 40]
    plain, spanning = (train(training, vocab_size=32_000, algorithm=algorithm) for algorithm in ("bpe", "superword"))
    encoded = [spanning.encode(text) for text in held_out]
    assert sum(map(len, encoded)) <= (1 - saving) * sum(len(plain.encode(text)) for text in held_out)
    assert [spanning.decode(ids) for ids in encoded] == held_out
    assert spanning.to_transformers()(held_out, verbose=False)["input_ids"] == encoded
