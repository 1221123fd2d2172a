"""A recipe keeps its bytes. If one must change, say why in CHANGELOG.md, and raise VERSION in the training step."""

import hashlib

import pytest
from support import prose, train

TEXTS = [*prose(500), *(f"Zoë sah {n}° im Köln-Süd; 中文{n}字 हिन्दी it's\n\tCamelCase_{n}.attr" for n in range(60))]
OTHER_TEXTS = prose(500, seed=1, language=1)
CHAT = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"
TERMS = ["cardiomyopathy", "COVID-19"]
RECIPES = {
    "bpe": ("234e914bd494", {}),
    "auto size": ("05f93646146b", {"vocab_size": "auto"}),
    # These four are the bytes that 0.2 gave.
    "gpt2": ("95507d804328", {"pre_tokenizer": "gpt2", "plain": True}),
    "cl100k": ("81858e663630", {"pre_tokenizer": "cl100k", "plain": True}),
    "qwen2": ("601b5bc0bd84", {"pre_tokenizer": "qwen2", "normalizers": ["nfc"], "plain": True}),
    "o200k": ("805dbf94dc85", {"pre_tokenizer": "o200k", "add_prefix_space": True, "plain": True}),
    "own pattern": ("95efe61c61b5", {"pattern": r" ?\p{L}+|\d|\s+|.", "lowercase": True}),
    "whitespace": ("3f4a69c810f9", {"pre_tokenizer": "whitespace"}),
    "roberta": ("9cd2e7af9da0", {"style": "roberta"}),
    "protected terms": ("fbda5ab6c677", {"add_tokens": TERMS, "reserved_tokens": 3, "pad_to_multiple_of": 128}),
    "chat": ("1975f234b5f5", {"special_tokens": ["<|system|>", "<|user|>", "<|assistant|>"], "chat_template": CHAT}),
    "limits": ("be52b665108d", {"min_frequency": 4, "min_documents": 3, "max_token_length": 6}),
    "superword": ("bd97f86e1e80", {"algorithm": "superword"}),
    "wordpiece": ("62d0774a8bc3", {"algorithm": "wordpiece", "lowercase": True}),
    "unigram": ("f81053379233", {"algorithm": "unigram", "add_tokens": TERMS}),
    "char": ("59501a2e881a", {"algorithm": "char"}),
    "extend bpe": ("3b54433f8c73", {"base": "bpe", "mode": "extend", "new_tokens": 200, "add_tokens": TERMS}),
    "extend wordpiece": ("4a624c20bd43", {"base": "wordpiece", "mode": "extend", "new_tokens": 200}),
    "extend unigram": ("d7f9736ebcb9", {"base": "unigram", "mode": "extend", "new_tokens": 200}),
    "extend superword": ("4d53890190a7", {"base": "superword", "mode": "extend", "new_tokens": 200}),
    "prune bpe": ("309c961b6610", {"base": "bpe", "mode": "prune", "vocab_size": 500}),
    "prune wordpiece": ("9842a66e1291", {"base": "wordpiece", "mode": "prune", "vocab_size": 500}),
    "prune unigram": ("5bd9835a6903", {"base": "unigram", "mode": "prune", "vocab_size": 500}),
    "retrain bpe": ("234e914bd494", {"base": "bpe", "mode": "retrain"}),
    "retrain wordpiece": ("3b07a595f62a", {"base": "wordpiece", "mode": "retrain"}),
    "retrain unigram": ("766882b8588a", {"base": "unigram", "mode": "retrain"}),
}


def digest_of(recipe, folder):
    if "base" in recipe:
        train(OTHER_TEXTS, algorithm=recipe["base"], vocab_size=700).save(folder / "base")
        recipe = recipe | {"base": folder / "base"}
    size = {} if recipe.get("mode") == "extend" else {"vocab_size": 700}
    train(TEXTS, **size | recipe).save(folder / "result")
    files = [(folder / "result" / name).read_bytes() for name in ("tokenizer.json", "tokenizer_config.json")]
    return hashlib.sha256(b"".join(files)).hexdigest()[:12]


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_keeps_its_bytes(name, tmp_path):
    expected, recipe = RECIPES[name]
    assert digest_of(recipe, tmp_path) == expected
