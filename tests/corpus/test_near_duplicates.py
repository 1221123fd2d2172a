"""An exact Jaccard of the runs of five words is the judge."""

import json
import random
import re

import pytest
from support import files_in, prose, write_jsonl

import tokenloom
from tokenloom.corpus import near_duplicates

WORDS = {"en": [f"w{number}" for number in range(20_000)], "zh": [chr(0x4E00 + number) for number in range(5000)]}
RECORD = " ".join(prose(10, seed=2))
EXPORTS = [f"Export {number}: {RECORD} Seen by Zyxwart Quillon." for number in range(12)]


def jaccard(one, other):
    runs = [set(zip(*(words[at:] for at in range(5)), strict=False)) for words in (one, other)]
    return len(runs[0] & runs[1]) / len(runs[0] | runs[1])


def kept(read, texts):
    return read("a.jsonl", "\n".join(json.dumps({"text": text}) for text in texts))


@pytest.mark.parametrize("language", WORDS)
@pytest.mark.parametrize(("alike", "least", "most"), [(0.9, 0.97, 1), (0.5, 0, 0.002)])
def test_pairs_are_found_by_how_alike_they_are(read, language, alike, least, most):
    chance, texts = random.Random(0), []
    for _ in range(500):
        one = chance.choices(WORDS[language], k=chance.choice([60, 150, 400]))
        other = edited = one
        while jaccard(one, edited) >= alike:
            other, edited = edited, list(edited)
            edited[chance.choice([0, -1, chance.randrange(len(one))])] = chance.choice(WORDS[language])
        assert alike <= jaccard(one, other) <= alike + 0.12 or other == one
        texts += [(" " if language == "en" else "").join(words) for words in (one, other)]
    texts = list(dict.fromkeys(texts))
    assert least <= (len(texts) - len(kept(read, texts))) / (len(texts) - 500) <= most


def test_distinct_documents_that_are_half_one_header_stay(read):
    chance = random.Random(1)
    header = chance.choices(WORDS["en"], k=100)
    assert len(kept(read, [" ".join(header + chance.choices(WORDS["en"], k=100)) for _ in range(2000)])) == 2000


def test_short_texts_stay(read):
    start = " ".join(WORDS["en"][:28])
    assert len(kept(read, [f"{start} {number}" for number in range(50)])) == 50


def test_twelve_exports_of_a_record_are_one_document(direct):
    result = direct([*prose(200), *EXPORTS, EXPORTS[0]], tokenizer={"vocab_size": 3000}, evaluate={"holdout": 0})
    assert result.corpus.dropped == {"duplicate": 1, "near_duplicate": 11}
    assert len(tokenloom.load("notes").tokenize(" Zyxwart")) > 2
    assert direct(clean={"near_duplicates": "keep"}).corpus.dropped == {"duplicate": 1}


def test_the_copy_of_the_heaviest_source_stays(direct):
    sources = [
        write_jsonl("a.jsonl", [*prose(50), *EXPORTS]),
        {"path": write_jsonl("b.jsonl", EXPORTS[5:6]), "weight": 2},
    ]
    direct(sources=sources)
    assert set(tokenloom.documents("notes", split="all")) & set(EXPORTS) == {EXPORTS[5]}


def test_the_result_is_the_same_in_any_order_and_in_any_number_of_ranges(direct, cli, monkeypatch):
    chance = random.Random(0)
    originals = [chance.choices(WORDS["en"], k=80) for _ in range(60)]
    texts = [
        " ".join(chance.choice(WORDS["en"]) if chance.random() < 0.015 else word for word in words)
        for words in originals * 6
    ]
    direct(texts)
    expected = set(tokenloom.documents("notes", split="all"))
    assert 60 < len(expected) < 300
    assert {json.loads(line)["text"] for line in cli("inspect", "data", "--dump").out.splitlines()} == expected
    monkeypatch.setattr(near_duplicates, "SIGNED_AT_ONCE", 50)
    chance.shuffle(texts)
    for number in range(4):
        write_jsonl(f"grown/{number}.jsonl", texts[number::4])
        result = direct(domain="grown", sources=["grown"], execution={"shard_mb": 0.01})
        assert result.work.files_read == 1
    assert set(tokenloom.documents(result.ref, split="all")) == expected


def test_inspect_shows_a_pair(cli):
    write_jsonl("a.jsonl", [*prose(5), *EXPORTS[:2]])
    pair = cli("inspect", "a.jsonl", "--json").json["near_duplicate"]
    assert {pair["dropped"]["line"], pair["like"]["line"]} == {6, 7}
    shown = cli("inspect", "a.jsonl").out
    assert re.search(r"Near-duplicate .*Export [01].*… of .*Export [01]", shown, re.S)


def test_text_to_measure_or_to_tokenize_keeps_them(direct):
    exports = write_jsonl("exports.jsonl", EXPORTS)
    assert direct(prose(200), evaluate={"sources": exports}).metrics.documents == 12
    assert tokenloom.evaluate("notes", on=exports)["notes"].documents == 12
    assert tokenloom.tokenize("notes", "ids", on=exports, direct=True).splits["train"].documents == 12


@pytest.fixture
def copies(direct):
    """Two near-duplicates: the one that stays, and the one that gives way."""
    direct([*prose(200), *EXPORTS[:2]], domain="trial")
    return sorted(EXPORTS[:2], key=lambda text: text not in set(tokenloom.documents("trial", split="all")))


@pytest.mark.parametrize("is_in_a_version", [True, False])
def test_the_deletion_of_a_dropped_copy_is_noticed_and_erases_it(direct, cli, copies, is_in_a_version, tmp_path):
    import pyarrow.parquet as pq

    def run():
        return tokenloom.run({"domain": "notes", "sources": "texts"}, vocab_size=600, store="own", direct=True)

    write_jsonl("texts/a.jsonl", [*prose(200), copies[0]])
    if not is_in_a_version:
        run()
    write_jsonl("texts/b.jsonl", [copies[1]])
    run()
    (tmp_path / "texts/b.jsonl").unlink()
    [warning] = run().warnings
    assert "keeps 1 document" in warning
    assert cli(*re.search("tokenloom (gc .*)", warning)[1].split(), "--store", "own").status == 0
    shards = [name for name in files_in("own") if name.startswith("corpus/shards")]
    assert all(copies[1] not in pq.read_table(f"own/{name}")["text"].to_pylist() for name in shards)


def test_a_copy_that_gave_way_is_no_deletion_request(direct, copies):
    direct([*prose(200), copies[1]])
    write_jsonl("data/b.jsonl", [copies[0]])
    result = direct()
    assert (result.corpus.dropped, result.warnings) == ({"near_duplicate": 1}, ())
