"""What one run after another reads, registers and promotes. None of it depends on Prefect."""

import csv
import os
from functools import partial
from pathlib import Path

import pytest
from support import flip_a_byte, prose, train, write_jsonl

import tokenloom
from tokenloom.maintenance import verify
from tokenloom.registry import promotion


@pytest.fixture(autouse=True)
def data(tmp_path):
    return write_jsonl(tmp_path / "data/a.jsonl", [*prose(400), prose(1)[0], ""])


@pytest.fixture
def retrain(direct):
    """Gives the result as the flow returns it."""
    return lambda **sections: direct(**sections).to_dict()


@pytest.mark.parametrize("algorithm", ["bpe", "superword"])
def test_names_formats_shards_and_stores_do_not_change_the_digest(retrain, tmp_path, algorithm):
    with open(tmp_path / "z.csv", "w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["Text", "n"], *([text, 1] for text in prose(400)[:150:-1])])
    (tmp_path / "y.txt").write_text("\r\n".join(prose(400)[:200]))
    recipe, execution = {"vocab_size": 700, "algorithm": algorithm}, {"shard_mb": 0.001, "workers": 3}
    other = retrain(store="other", sources=["z.csv", "y.txt"], execution=execution, tokenizer=recipe)
    assert other["digest"] == retrain(tokenizer=recipe)["digest"]


def test_one_file_added_to_a_hundred_is_all_that_is_read(retrain, tmp_path):
    for number in range(1, 100):
        write_jsonl(tmp_path / f"data/{number}.jsonl", prose(5, seed=number))
    shards = retrain()["work"]["shards_counted"]
    added = write_jsonl(tmp_path / "data/0.jsonl", prose(5, seed=100) + prose(5, seed=7))
    assert retrain()["work"] == {
        "files_read": 1,
        "bytes_read": os.path.getsize(added),
        "shards_counted": 1,
        "shards_reused": shards,
    }
    assert shards >= 20


@pytest.mark.parametrize(
    ("policy", "expected"), [("manual", [1, 1, 1]), ("append-only", [1, 2, 2]), ("always", [1, 2, 3])]
)
def test_the_policy_says_when_a_run_moves_production(retrain, store, data, policy, expected):
    write_jsonl(data, prose(1000))  # enough to be sure of a gain
    seen = []
    for recipe in ({"vocab_size": 400}, {"vocab_size": 500}, {"vocab_size": 900, "pre_tokenizer": "gpt2"}):
        assert "staging" in retrain(tokenizer=recipe, promote=policy)["aliases"]
        seen.append(tokenloom.Registry(store.url).resolve("notes").version)
    assert seen == expected


def test_a_cut_off_move_is_completed_and_a_rollback_is_never_undone(retrain, store, data, monkeypatch):
    write_jsonl(data, prose(1000))
    retrain(tokenizer={"vocab_size": 400})
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(promotion, "advance", None)
        retrain(promote="always")
    again = retrain(promote="always")
    assert (again["status"], again["aliases"]) == ("unchanged", ["latest", "staging", "production"])
    promotion.rollback(store, "notes", "production", reason="")
    assert retrain(promote="always", force=True)["aliases"] == ["latest", "staging"]


def test_changed_gates_terms_and_evaluation_text_are_measured_again(retrain, store, tmp_path):
    assert retrain(gates={"min_term_coverage": 0.5})["aliases"] == ["latest"]
    (tmp_path / "terms.txt").write_text(f"{prose(1)[0].split()[1]}\n\nxqxqxq\n")
    for language, texts in {"same": prose(30, seed=8) + prose(9), "other": prose(20, seed=9, language=1)}.items():
        write_jsonl(tmp_path / f"test/{language}.jsonl", texts, lang=language)
    evaluate = {"terms": "terms.txt", "sources": {"path": "test", "group_by": "lang"}}
    again = retrain(gates={"max_fertility": 9}, evaluate=evaluate)
    assert (again["status"], again["measured_on"], "production" in again["aliases"]) == (
        "unchanged",
        "evaluation_sources",
        True,
    )
    assert {part["name"]: part["metrics"]["documents"] for part in again["slices"]} == {
        "test": 59,
        "other": 20,
        "same": 39,
    }
    assert any("in the training text too" in line for line in again["advice"])
    assert tokenloom.Registry(store.url).runs("notes")[0].evaluation.metrics.term_coverage is not None
    assert tokenloom.Registry(store.url).resolve("notes").to_dict()["metrics"]["term_coverage"] is None


def test_production_does_not_miss_a_gate_against_itself(retrain):
    assert [retrain(gates={"min_gain": 0.1})["gates"]["passed"] for _ in range(2)] == [True, True]


def test_a_forced_run_mends_the_current_corpus(retrain, store):
    retrain()
    for path in Path(store.url).glob("co*/**/*.*"):
        flip_a_byte(path)
    assert retrain(tokenizer={"vocab_size": 700}, force=True)["version"] == 2
    assert verify.verify(store).ok


def test_a_corpus_too_small_to_hold_anything_out_says_so(retrain, data):
    write_jsonl(data, ["One document only."])
    result = retrain(evaluate={"holdout": 0.999})
    assert (result["measured_on"], result["metrics"]["fertility"], result["corpus"]["held_out"]) == ("nothing", None, 0)
    assert "Nothing was held out" in result["advice"][0]


def test_a_continued_extension_is_append_only_and_then_unchanged(retrain, store, data, tmp_path):
    write_jsonl(data, prose(1000))
    train(prose(300, language=1), vocab_size=500).save(tmp_path / "base")
    recipe = {"base": "./base", "mode": "extend", "new_tokens": 40, "continue_from": "production"}
    again = partial(retrain, tokenizer=recipe, promote="append-only")
    assert [(result["status"], result["vocab_size"]) for result in (again(), again())] == [
        ("registered", 540),
        ("unchanged", 540),
    ]
    write_jsonl(tmp_path / "data/b.jsonl", [text.upper() for text in prose(1000, seed=1)])
    grown = again()
    assert (grown["vocab_size"], grown["compatibility"], grown["base"]["name"]) == (580, "append-only", "notes@v1")
    assert (again()["status"], tokenloom.Registry(store.url).resolve("notes").version) == ("unchanged", 2)
