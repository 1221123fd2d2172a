"""Today's split patterns, a chat template, a padded vocabulary and a prefix space."""

import json
import warnings

import pytest
import tokenizers
from support import bundle_of, edited, prose, train
from tiktoken_ext import openai_public

import tokenloom
from tokenloom.counting.counter import scanner_for
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.kernels import ascii_windows
from tokenloom.tokenizer import patterns

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONTROLS = ["<|im_start|>", "<|im_end|>"]
TEXTS = [*prose(300), *["It'S XMLHttp 12345 (x)/\r\n\n  हिन्दी"] * 20]


def test_o200k_is_tiktokens_pattern(monkeypatch):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})
    assert openai_public.o200k_base()["pat_str"] == patterns.O200K


def test_qwen2_is_transformers_pattern():
    from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

    assert PRETOKENIZE_REGEX == patterns.QWEN2


@pytest.mark.parametrize("name", ["cl100k", "qwen2", "o200k"])
def test_a_named_pattern_gives_the_librarys_merges(name):
    ours = bundle_of(train(TEXTS, vocab_size=900, pre_tokenizer=name, plain=True))
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = ours.engine.pre_tokenizer
    options = dict(
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(), special_tokens=["<a>", "<b>", "<c>"]
    )
    theirs.train_from_iterator(TEXTS, tokenizers.trainers.BpeTrainer(vocab_size=900, show_progress=False, **options))
    assert ours.document["model"]["merges"] == json.loads(theirs.to_str())["model"]["merges"]


def test_a_base_is_recognised_as_qwen_and_gpt4_write_their_patterns():
    base = bundle_of(train(vocab_size=400, pre_tokenizer="qwen2"))
    qwen = edited(base, lambda document: document.update(normalizer={"type": "NFC"}))
    inverted = edited(
        base, lambda document: document["pre_tokenizer"]["pretokenizers"][0].update(behavior="Removed", invert=True)
    )
    assert [scanner_for(TextPipeline.of(bundle)) for bundle in (qwen, inverted)] == [ascii_windows.QWEN2] * 2


def test_only_the_slow_path_is_announced():
    with pytest.warns(UserWarning, match="slow path"):
        tokenloom.train(texts=TEXTS, vocab_size=400, pattern=r"\S+|\s")
    with warnings.catch_warnings(action="error"):
        tokenloom.train(texts=TEXTS, vocab_size=400, pattern=patterns.CL100K)


def test_a_term_stays_whole_after_what_cl100k_joins_to_it():
    tokenizer = train(vocab_size=400, pre_tokenizer="cl100k", add_tokens=["barakuda"])
    assert [len(tokenizer.encode(f"{lead}barakuda")) for lead in ("", " ", "(", "-", '"', "\t")] == [1] * 6


def test_a_chat_template_is_read_from_its_file_and_gives_one_id_for_each_control_token(direct, tmp_path):
    (tmp_path / "chat.jinja").write_text(CHATML, encoding="utf-8-sig")
    recipe = {"vocab_size": 600, "special_tokens": CONTROLS, "chat_template": "chat.jinja"}
    direct(TEXTS, tokenizer=recipe)
    tokenizer = tokenloom.load("notes")
    ids = tokenizer.apply_chat_template([{"role": "user", "content": "hi"}], return_dict=True)["input_ids"]
    assert ids == [3, *tokenizer.encode("user\nhi"), 4, *tokenizer.encode("\n")]
    (tmp_path / "chat.jinja").write_text(CHATML.replace("assistant", "model"))
    assert direct(tokenizer=recipe).status == "registered"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (CHATML + "[INST]", r"\[INST\].*special_tokens"),
        ("{% for m in messages %}", "cannot render"),
        ("{{ messages[0].role }}", "leaves out"),
        (CHATML + "{% if tools %}<|tool|>{% endif %}", "tool"),
        (CHATML + "{{ eot_token }}", "eot_token"),
        ("missing.jinja", "Cannot read"),
    ],
)
def test_a_bad_chat_template_is_refused_before_any_text_is_read(template, cause):
    def texts():
        raise AssertionError
        yield

    with pytest.raises(tokenloom.InputError, match=cause):
        train(texts(), special_tokens=CONTROLS, chat_template=template)


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece", "unigram"])
def test_a_vocabulary_is_filled_up_to_a_multiple_and_again_when_it_is_extended(tmp_path, algorithm):
    recipe = dict(vocab_size=700, algorithm=algorithm, reserved_tokens=2)
    (padded := train(pad_to_multiple_of=128, **recipe)).save(tmp_path)
    assert len(padded) == len(padded.to_transformers()) == 768
    assert padded.encode(TEXTS[0]) == train(**recipe).encode(TEXTS[0])
    grown = train(prose(200, language=1), base=tmp_path, mode="extend", new_tokens=10, pad_to_multiple_of=128)
    assert len(grown) == len(grown.get_vocab()) == 896
    assert padded.get_vocab().items() <= grown.get_vocab().items()


@pytest.mark.parametrize(
    "recipe", [{}, {"pre_tokenizer": "gpt2", "style": "roberta"}, {"pre_tokenizer": "cl100k"}], ids=str
)
def test_with_a_prefix_space_split_words_are_encoded_as_in_a_sentence(direct, recipe):
    direct(TEXTS, tokenizer={"vocab_size": 600, "add_prefix_space": True, "add_tokens": ["COVID-19"], **recipe})
    tokenizer, words = tokenloom.load("notes"), TEXTS[0].split()
    tagged = tokenizer(words, is_split_into_words=True, add_special_tokens=False, return_offsets_mapping=True)
    assert tagged["input_ids"] == tokenizer.encode(" ".join(words), add_special_tokens=False)
    assert sorted(set(tagged.word_ids())) == list(range(len(words)))
    assert tagged["offset_mapping"][0][0] == 0
    for text in (TEXTS[0], "a (COVID-19) b"):
        assert tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True) == text


def test_qwen35_is_transformers_pattern():
    from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX

    assert PRETOKENIZE_REGEX == patterns.QWEN35
