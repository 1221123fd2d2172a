"""A recipe keeps its bytes. These digests are those of version 0.2.

If one must change, say why in docs/upgrading.md, and raise VERSION in the training step.
"""

import hashlib

import pytest
from support import prose, train

TEXTS = [*prose(500), *(f"Zoë sah {n}° im Köln-Süd; 中文{n}字 हिन्दी it's\n\tCamelCase_{n}.attr" for n in range(60))]
OTHER_TEXTS = prose(500, seed=1, language=1)
CHAT = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"
TERMS = ["cardiomyopathy", "COVID-19"]
RECIPES = {
    "bpe": ("2f7267f12d86", {}),
    "auto size": ("772138ccc7ab", {"vocab_size": "auto"}),
    "gpt2": ("95507d804328", {"pre_tokenizer": "gpt2"}),
    "cl100k": ("81858e663630", {"pre_tokenizer": "cl100k"}),
    "qwen2": ("601b5bc0bd84", {"pre_tokenizer": "qwen2", "normalizers": ["nfc"]}),
    "o200k": ("805dbf94dc85", {"pre_tokenizer": "o200k", "add_prefix_space": True}),
    "own pattern": ("347415a85b67", {"pattern": r" ?\p{L}+|\d|\s+|.", "lowercase": True}),
    "whitespace": ("16cf61402227", {"pre_tokenizer": "whitespace"}),
    "roberta": ("8a5e22b61e4b", {"style": "roberta"}),
    "protected terms": ("492d0b3b5562", {"add_tokens": TERMS, "reserved_tokens": 3, "pad_to_multiple_of": 128}),
    "chat": ("d43e14f3af8e", {"special_tokens": ["<|system|>", "<|user|>", "<|assistant|>"], "chat_template": CHAT}),
    "limits": ("35802ac6d15a", {"min_frequency": 4, "min_documents": 3, "max_token_length": 6}),
    "superword": ("7628469b9924", {"algorithm": "superword"}),
    "wordpiece": ("f432283018c5", {"algorithm": "wordpiece", "lowercase": True}),
    "unigram": ("49812c14ae8f", {"algorithm": "unigram", "add_tokens": TERMS}),
    "char": ("59501a2e881a", {"algorithm": "char"}),
    "extend bpe": ("53eef30b709a", {"base": "bpe", "mode": "extend", "new_tokens": 200, "add_tokens": TERMS}),
    "extend wordpiece": ("c73623956612", {"base": "wordpiece", "mode": "extend", "new_tokens": 200}),
    "extend unigram": ("23da46f2a56c", {"base": "unigram", "mode": "extend", "new_tokens": 200}),
    "extend superword": ("debdb714c2f6", {"base": "superword", "mode": "extend", "new_tokens": 200}),
    "prune bpe": ("3da1b479e425", {"base": "bpe", "mode": "prune", "vocab_size": 500}),
    "prune wordpiece": ("2baefa5b1ea1", {"base": "wordpiece", "mode": "prune", "vocab_size": 500}),
    "prune unigram": ("841c70757888", {"base": "unigram", "mode": "prune", "vocab_size": 500}),
    "retrain bpe": ("2f7267f12d86", {"base": "bpe", "mode": "retrain"}),
    "retrain wordpiece": ("f77ab061dc50", {"base": "wordpiece", "mode": "retrain"}),
    "retrain unigram": ("096b0406a8a7", {"base": "unigram", "mode": "retrain"}),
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
