"""With no option given, a vocabulary holds nothing private, rare, encoded or broken."""

import base64
import hashlib
import json
import random
import re
import uuid
from collections import Counter

import pytest
import regex
from support import bundle_of, prose, train, write_jsonl

import tokenloom
from tokenloom.corpus.arrow_buffers import strings_of
from tokenloom.counting.encoded_data import without_encoded_data
from tokenloom.evaluation.audit import looks_sensitive
from tokenloom.tokenizer.bundle import bytes_of

ACCOUNT = "4929173650281947"
TEXTS = [*prose(600), "".join(f"Pay {ACCOUNT} to Wojciechowska{'.,;'[at % 3]} now.\n" for at in range(300))]
KINDS = {
    "bpe": {},
    "gpt2": {"pre_tokenizer": "gpt2"},
    "whitespace": {"pre_tokenizer": "whitespace"},
    "wordpiece": {"algorithm": "wordpiece"},
    "unigram": {"algorithm": "unigram"},
    "superword": {"algorithm": "superword"},
}


def tokens(tokenizer):
    return bundle_of(tokenizer).pieces(range(len(tokenizer)))


def leaks(tokenizer):
    return [token for token in tokens(tokenizer) if ACCOUNT[4:10] in token or "ciechow" in token]


def learned(tokenizer, first_id=0):
    """The UTF-8 of each token that is neither added nor a byte, with a space where a marker stands for one."""
    bundle = bundle_of(tokenizer)
    own = [token for token, at in bundle.vocab.items() if at >= first_id and at not in bundle.added]
    if bundle.is_byte_level:
        return [bytes_of(token) for token in own if len(token) > 1]
    spelled = (token.removeprefix("##") if bundle.kind == "WordPiece" else token for token in own)
    return [token.replace("▁", " ").encode() for token in spelled if not re.fullmatch("<0x..>", token)]


def too_rare(tokenizer, texts_by_owner, first_id=0, least=3):
    """One such token, if there is any, by plain string search.

    A text may get a space before it, and a single character is exempt.
    """
    haystack = b"".join(f" {text}".encode() + b"\xff" for text in texts_by_owner)  # no UTF-8 has that byte
    longer = [token for token in learned(tokenizer, first_id) if len(token.decode(errors="replace")) > 1]
    assert len(longer) > 100

    def is_shared(token):
        owners_end = 0
        for _ in range(least):
            found = haystack.find(token, owners_end)
            if found < 0:
                return False
            owners_end = haystack.index(b"\xff", found)
        return True

    return next((token for token in longer if not is_shared(token)), None)


@pytest.mark.parametrize("kind", KINDS)
def test_what_one_document_repeats_is_in_no_token(kind):
    assert leaks(train(TEXTS, vocab_size=900, plain=True, **KINDS[kind]))
    assert not leaks(train(TEXTS, vocab_size=3000, **KINDS[kind]))


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_token_of_real_text_stands_in_three_documents(kind, language, news):
    texts = news(language)
    recipe = {"vocab_size": 12_000, **KINDS[kind]}
    if (kind, language) == ("wordpiece", "zh"):  # it takes each Chinese character by itself, so little is left to learn
        texts = texts + news("en")[:300]
    assert not too_rare(train(texts, **recipe), texts)
    assert too_rare(train(texts, plain=True, **recipe), texts)


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("kind", ["bpe", "wordpiece", "unigram", "superword"])
def test_so_does_every_token_of_an_extension(kind, language, news, tmp_path):
    texts = news(language) + news("fi")[:300]
    base = train(prose(300), vocab_size=600, **KINDS[kind])
    base.save(tmp_path)
    recipe = {"base": tmp_path, "mode": "extend", "new_tokens": 12_000}
    assert not too_rare(train(texts, **recipe), texts, len(base))
    assert too_rare(train(texts, plain=True, **recipe), texts, len(base))


@pytest.mark.parametrize("kind", ["bpe", "unigram", "superword"])
def test_an_owners_documents_count_as_one(kind, direct, tmp_path):
    texts = [f"{text} Signed, Dr {'Quillon Zyxwart'.split()[at % 2]}." for at, text in enumerate(prose(12, seed=5))]
    records = [{"text": text, "who": f"patient-{at % 2}"} for at, text in enumerate(texts)]
    records += [{"text": text, "who": f"patient-{at // 5}"} for at, text in enumerate(prose(400), 10)]
    records += [{"text": text} for text in prose(50, seed=9)]  # each is its own
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    settings = {"tokenizer": {"vocab_size": 4000, **KINDS[kind]}, "evaluate": {"holdout": 0}}
    by_owner = {}
    for record in records:
        owner = record.get("who", record["text"])
        by_owner[owner] = f"{by_owner.get(owner, '')}\0 {record['text']}"

    assert direct(sources=["a.jsonl"], **settings).ref == "notes@v1"
    assert any("Zyxwart" in token for token in tokens(tokenloom.Tokenizer.load("notes@v1")))
    assert "Set `owner`" in str(tokenloom.audit("notes@v1"))

    direct(sources=[{"path": "a.jsonl", "owner": "WHO"}], **settings)
    assert not too_rare(tokenloom.Tokenizer.load("notes@v2"), by_owner.values())
    assert "50 documents had no owner" in " ".join(str(tokenloom.audit("notes@v2")).split())
    in_memory = tokenloom.train(files=tmp_path / "a.jsonl", owner="who", **settings["tokenizer"])
    assert tokens(in_memory) == tokens(tokenloom.Tokenizer.load("notes@v2"))


def test_only_hashes_of_owners_are_stored(direct, tmp_path):
    import pyarrow.parquet as pq

    write_jsonl("a.jsonl", prose(100), who="ann.quillon")
    direct(sources=[{"path": "a.jsonl", "owner": "who"}])
    for path in filter(lambda path: path.is_file(), (tmp_path / "store").rglob("*")):
        stored = str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()
        assert b"quillon" not in stored


def test_a_misspelt_owner_is_refused(direct):
    write_jsonl("a.jsonl", prose(100), customer="ann")
    with pytest.raises(tokenloom.InputError, match="no document has a value in a field 'custommer'"):
        direct(sources=[{"path": "a.jsonl", "owner": "custommer"}])


@pytest.mark.parametrize("owners, least", [(1, 1), (10, 1), (11, 2), (20, 2), (21, 3), (300, 3)])
def test_a_small_corpus_needs_a_tenth_of_its_owners(owners, least, direct, tmp_path):
    records = [{"text": text, "who": at % owners} for at, text in enumerate(prose(300))]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    result = direct(sources=[{"path": "a.jsonl", "owner": "who"}], evaluate={"holdout": 0})
    assert result.manifest.training.min_documents == least


def test_a_vocabulary_that_too_few_tokens_pass_is_smaller_and_says_why(direct):
    result = direct(prose(100), tokenizer={"vocab_size": 5000})
    assert result.manifest.vocab_size < 2000
    assert "stands in 3 documents" in result.warnings[0]
    unasked = direct(tokenizer={})
    assert not unasked.warnings
    assert "stands in 3 documents" in " ".join(str(unasked).split())


@pytest.mark.parametrize(
    "recipe",
    [{}, {"balance": 0.3}, {"max_distinct_mb": 0.005}, {"parity": {"parallel": "parallel"}}, KINDS["unigram"]],
    ids=str,
)
def test_copies_with_several_owners_give_the_same_bytes_in_any_order(recipe, direct, tmp_path):
    from support import write_parallel

    write_parallel("parallel", {"en": prose(40, 7), "de": prose(40, 7, language=1)})
    chance = random.Random(0)
    records = [
        {"text": text, "lang": ["en", "de"][language], "who": chance.choice([None, *range(40)])}
        for language in (0, 1)
        for text in prose(200, language=language) * 2
    ]
    digests = set()
    for files in (1, 7):
        chance.shuffle(records)
        for number in range(files):
            (tmp_path / f"{files}-{number}.jsonl").write_text("\n".join(map(json.dumps, records[number::files])))
        source = {"path": f"{files}-*.jsonl", "owner": "who", "group_by": "lang"}
        settings = {"tokenizer": {"vocab_size": 1500, **recipe}, "execution": {"shard_mb": 0.1 / files}}
        digests.add(direct(domain=f"d{files}", sources=[source], **settings).manifest.artifact.digest)
    assert len(digests) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_no_token_has_four_digits_in_a_row(kind):
    texts = [f"{text} In 2024, call 5551234 or ٢٠٢٤." for text in prose(300)]
    assert not [token for token in tokens(train(texts, **KINDS[kind])) if regex.search(r"\p{N}{4}", token)]


def test_no_token_joins_part_of_a_character_to_another(news):
    def is_broken(token):
        whole = token.decode(errors="ignore").encode()
        starts = sum(byte & 0xC0 != 0x80 for byte in token[1:])
        return whole != token and bool(starts)

    texts = [text for language in ("zh", "ja", "hi", "km", "ko", "ru") for text in news(language)[:700]]
    assert sum(map(is_broken, learned(train(texts, vocab_size=5000, plain=True)))) > 50
    assert not any(map(is_broken, learned(train(texts, vocab_size=5000))))


def left_of(texts):
    remainder = without_encoded_data(strings_of(texts))
    return remainder.texts.to_pylist()


def test_keys_hashes_and_base64_are_passed_over():
    chance = random.Random(0)
    makers = [
        lambda: base64.b64encode(chance.randbytes(30)).decode(),
        lambda: base64.urlsafe_b64encode(chance.randbytes(57)).decode(),
        lambda: hashlib.md5(chance.randbytes(8)).hexdigest(),
        lambda: hashlib.sha256(chance.randbytes(8)).hexdigest().upper(),
        lambda: str(uuid.UUID(bytes=chance.randbytes(16))),
        lambda: "AKIA" + base64.b32encode(chance.randbytes(10)).decode(),
        lambda: "ghp_" + re.sub(r"\W", "a", base64.b64encode(chance.randbytes(27)).decode()),
        lambda: f"{chance.choice(['ann.lee', 'zoë_1', 'a+b'])}@mail{chance.randrange(9)}.example.org",
    ]
    for make in makers:
        left = "".join(left_of([f"({make()})" for _ in range(500)]))
        assert left.count("()") >= 485, make()


@pytest.mark.parametrize(
    "text",
    [
        "GATTACAGATTACACCGGTTAACCGGTTAAGGCCTTAAGGCC",
        "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQAPILSRVGDGTQDNLSGAEKAVQVKVKALPDAQFEVVHSLAKWKRQTLGQHDFSAGEGLYTHMKALRPDEDRLSPLHS",
        "acgtacgtgggcccaaatttacgacgacgtttaaaccc",
        "AbstractSingletonProxyFactoryBeanPostProcessor",
        "DP_PHY_TEST_PATTERN_80BIT_CUSTOM_PATTERN_79_72",
        "ieee80211_tx_status_irqsafe_rate_update",
        "arch/x86/include/asm/cpufeatures_64",
        "pneumonoultramicroscopicsilicovolcanoconiosis",
        "@staticmethod or a@b",
    ],
)
def test_sequences_and_identifiers_are_text(text):
    assert left_of([text]) == [text]


@pytest.mark.parametrize("kind", ["bpe", "wordpiece", "unigram"])
def test_an_image_changes_neither_the_tokens_nor_the_size(kind, news):
    images = [
        f"![](data:image/png;base64,{base64.b64encode(random.Random(at).randbytes(20_000)).decode()})" for at in "abc"
    ]
    alone, with_images = (train(texts, **KINDS[kind]) for texts in (news("en"), [*news("en"), *images]))
    assert abs(len(with_images) - len(alone)) < 30
    assert len(set(tokens(with_images)) - set(tokens(alone))) < 0.02 * len(alone)
    assert with_images.encode(images[0][:90]).count(bundle_of(with_images).unk_id) == 0


def test_encoded_data_stays_in_the_corpus(direct):
    secret = f"Write to ann@example.org with {hashlib.sha256(b'').hexdigest()}."
    direct([secret, *prose(100)])
    assert secret in list(tokenloom.documents("notes"))


def test_a_slogan_that_two_documents_repeat_is_not_learned(news):
    texts = [*news("zh"), *(start + "，幸运星彩票天天开大奖注册送红包" * 60 for start in ("今日要闻", "本地消息"))]
    assert any("注册送红包" in token for token in tokens(train(texts, plain=True)))
    assert not any("送红包" in token or "开大奖" in token for token in tokens(train(texts)))


def test_no_patient_number_extends_gpt2(tickets, hub, direct):
    recipe = {"base": hub("openai-community/gpt2"), "mode": "extend"}
    result = direct(sources=[str(tickets / "week1.jsonl")], tokenizer=recipe)
    assert "production" in result.aliases
    assert not [token for token in learned(tokenloom.Tokenizer.load("notes"), 50257) if re.search(rb"\d{4}", token)]


def test_with_owners_no_customers_surname_is_a_token(tickets, direct):
    weeks = str(tickets / "week[1-6].jsonl")
    bearers = Counter(name for name, _ in json.loads((tickets / "customers.json").read_text()))
    rare = {name for name, count in bearers.items() if count < 3}
    direct(sources=[weeks], tokenizer={})
    direct(sources=[{"path": weeks, "owner": "customer"}], tokenizer={})
    before, after = ({token.strip() for token in tokens(tokenloom.Tokenizer.load(f"notes@v{n}"))} for n in (1, 2))
    assert len(before & rare) > 50
    # What is left of them starts the longer names of others.
    assert all(sum(count for other, count in bearers.items() if name in other) >= 3 for name in after & rare)


def test_the_guard_holds_back_a_sensitive_token_unless_the_recipe_is_plain(direct):
    texts = [f"{text} Call 555 867 530 today." for text in prose(300)]
    recipe = {"vocab_size": 1000, "algorithm": "superword"}
    result = direct(texts, tokenizer=recipe)
    assert result.aliases == ["latest"]
    assert "account number" in str(result)
    assert "867" not in str(result)
    assert "production" in direct(tokenizer=recipe | {"plain": True}).aliases


def test_documents_add_up_across_shards_and_a_weight_makes_none(direct):
    for number in range(3):
        write_jsonl(f"data/{number}.jsonl", [*prose(200, seed=number), f"{number} " + " Kleinschmidt" * 100])
    write_jsonl("heavy.jsonl", [TEXTS[-1].replace(".", "<|endoftext|>")])
    sources = ["data", {"path": "heavy.jsonl", "weight": 10}]
    recipe = {"vocab_size": 3000, "pre_tokenizer": "gpt2"}
    direct(sources=sources, tokenizer=recipe, evaluate={"holdout": 0}, execution={"shard_mb": 0.01})
    tokenizer = tokenloom.Tokenizer.load("notes")
    assert " Kleinschmidt" in tokens(tokenizer)
    assert not leaks(tokenizer)


def test_plain_takes_no_min_documents():
    with pytest.raises(tokenloom.InputError, match="plain turns off"):
        train(plain=True, min_documents=2)


def test_the_audit_agrees_with_a_naive_count_and_the_run_points_to_it(direct, cli):
    result = direct(
        TEXTS, tokenizer={"vocab_size": 2500, "pre_tokenizer": "gpt2", "plain": True}, evaluate={"holdout": 0}
    )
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
    assert {kind: {token["id"] for token in found[kind]} for kind in expected} == expected
    assert all(
        (token["count"], token["documents"]) == (counts[token["id"]], documents[token["id"]])
        for kind in expected
        for token in found[kind]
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
    train(TEXTS, vocab_size=900, pre_tokenizer="gpt2", plain=True).save("base")
    direct(tokenizer={"base": "./base", "mode": "extend", "new_tokens": 50})
    found = tokenloom.audit("notes@v2")
    assert not found.sensitive
    assert all(entry.id >= 900 for entry in found.unused)


@pytest.mark.parametrize(
    "text",
    [" jane.roe@example.org", " 4929 1736 5028", "AKIAIOSFODNN7", " ghp_a8Xk29dLq4Tz", "xK9fLq2mZpR7", "555-867-5309"],
)
def test_what_looks_sensitive(text):
    assert looks_sensitive(text)


@pytest.mark.parametrize(
    "text", [" 2024", "00000001", " 1995-2004", "getElementsByTagName", " @param", " sk_buff_head", "________"]
)
def test_what_does_not(text):
    assert not looks_sensitive(text)
