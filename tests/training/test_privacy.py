"""What one document repeats must not ship in a vocabulary unseen."""

from collections import Counter

import pytest
from support import bundle_of, prose, train, write_jsonl

import tokenloom
from tokenloom.evaluation.audit import looks_sensitive

ACCOUNT = "4929173650281947"
TEXTS = [*prose(600), "".join(f"Pay {ACCOUNT} to Wojciechowska{'.,;'[at % 3]} now.\n" for at in range(300))]


def tokens(tokenizer):
    return bundle_of(tokenizer).pieces(range(len(tokenizer)))


def leaks(tokenizer):
    return [it for it in tokens(tokenizer) if ACCOUNT[4:10] in it or "ciechow" in it]


@pytest.mark.parametrize(
    "recipe",
    [
        {"pre_tokenizer": "gpt2"},
        {"pre_tokenizer": "whitespace"},
        {"algorithm": "wordpiece"},
        {"algorithm": "unigram"},
        {"algorithm": "superword"},
    ],
    ids=str,
)
def test_with_three_documents_it_is_in_no_token(recipe):
    assert leaks(train(TEXTS, vocab_size=900, **recipe))
    assert not leaks(train(TEXTS, vocab_size=900, min_documents=3, **recipe))


def test_a_superword_stands_in_three_documents_unless_told_otherwise(tmp_path):
    spanning = train(TEXTS, algorithm="superword", vocab_size=2000)
    spans = [it for it in tokens(spanning) if " " in it.strip()]
    assert len(spans) > 100
    assert min(sum(it in text for text in TEXTS) for it in spans if "\\" not in it) >= 3
    assert not any(ACCOUNT[:6] in it for it in tokens(spanning))
    assert any(ACCOUNT in it for it in tokens(train(TEXTS, algorithm="superword", vocab_size=2000, min_documents=1)))
    spanning.save(tmp_path)
    for recipe in ({"mode": "extend", "new_tokens": 300}, {"mode": "retrain", "vocab_size": 2000}):
        assert not any(ACCOUNT[:6] in it for it in tokens(train(TEXTS, base=tmp_path, **recipe)))


def test_documents_add_up_across_shards_and_a_weight_makes_none(direct):
    for number in range(3):
        write_jsonl(f"data/{number}.jsonl", [*prose(200, seed=number), f"{number} " + " Kleinschmidt" * 100])
    write_jsonl("heavy.jsonl", [TEXTS[-1].replace(".", "<|endoftext|>")])
    sources = ["data", {"path": "heavy.jsonl", "weight": 10}]
    recipe = {"vocab_size": 900, "pre_tokenizer": "gpt2", "min_documents": 3}
    direct(sources=sources, tokenizer=recipe, evaluate={"holdout": 0}, execution={"shard_mb": 0.01})
    learned = tokenloom.Tokenizer.load("notes")
    assert " Kleinschmidt" in tokens(learned)
    assert not leaks(learned)


def test_a_corpus_with_no_word_in_enough_documents_is_refused():
    with pytest.raises(tokenloom.InputError, match="Lower min_documents"):
        train(["one book"], min_documents=2)


def test_the_audit_agrees_with_a_naive_count_and_the_run_points_to_it(direct, cli):
    result = direct(TEXTS, tokenizer={"vocab_size": 2500, "pre_tokenizer": "gpt2"}, evaluate={"holdout": 0})
    assert "tokenloom audit notes@v1" in result.warnings[-1]
    assert ACCOUNT not in str(result)
    tokenizer, found = tokenloom.Tokenizer.load("notes"), cli("audit", "notes", "--json").json
    encoded = tokenizer.encode_batch(TEXTS)
    counts, documents = Counter(at for ids in encoded for at in ids), Counter(at for ids in encoded for at in set(ids))
    expected = {
        "unused": set(range(3, 2500)) - set(counts),
        "rare": {at for at in counts if counts[at] < 10},
        "few_documents": {at for at in counts if documents[at] < 3},
    }
    assert {kind: {it["id"] for it in found[kind]} for kind in expected} == expected
    assert all(
        (it["count"], it["documents"]) == (counts[it["id"]], documents[it["id"]])
        for kind in found
        for it in found[kind]
    )
    assert found["sensitive"][0] == {
        "id": tokenizer.encode(f" {ACCOUNT}")[0],
        "token": f" {ACCOUNT}",
        "count": 300,
        "documents": 1,
    }
    assert ACCOUNT in cli("audit", "notes").out


def test_a_run_with_nothing_to_see_does_not_mention_the_audit_and_a_base_is_not_audited(direct):
    assert "audit" not in str(direct(prose(600)))
    train(TEXTS, vocab_size=900, pre_tokenizer="gpt2").save("base")
    direct(tokenizer={"base": "./base", "mode": "extend", "new_tokens": 50})
    found = tokenloom.audit("notes@v2")
    assert not found.sensitive
    assert all(entry.id >= 900 for entry in found.unused)


@pytest.mark.parametrize(
    "text", [" jane.roe@example", " 4111 1111 1111", "AKIAIOSFODNN7", " ghp_a8Xk29dLq", "xK9fLq2mZpR7", "555-867-5309"]
)
def test_what_looks_sensitive(text):
    assert looks_sensitive(text)


@pytest.mark.parametrize(
    "text", [" 2024", "00000001", " 1995-2004", "getElementsByTagName", " @param", " sk_buff_head", "________"]
)
def test_what_does_not(text):
    assert not looks_sensitive(text)
