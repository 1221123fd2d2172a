"""Promote, or keep production? Expected gains are counted with `tokenizers` itself."""

import base64
import json
import random
import shutil
from pathlib import Path

import pytest
from support import prose, train, write_jsonl

import tokenloom


def tokens(reference, texts):
    return sum(map(len, tokenloom.Tokenizer.load(reference).encode_batch(texts)))


def held_out(reference):
    return list(tokenloom.documents(reference, split="held_out"))


def shouted(count, seed):
    """Text that a tokenizer of `prose` has no tokens for."""
    return [text.upper() for text in prose(count, seed)]


def kinds_of_problem(cli):
    return {problem["kind"] for problem in cli("status", "--json").json["domains"][0]["problems"]}


def test_seven_weeks_of_tickets_with_a_default_domain(cli, tickets):
    Path("data").mkdir()
    Path("tickets.yaml").write_text("domain: tickets\nsources: [data]\n")
    weeks = []
    for week in (1, 2, 3, 4, 5, 6, 7, 7):
        if not Path(f"data/week{week}.jsonl").exists():
            shutil.copy(tickets / f"week{week}.jsonl", "data")
        result = cli("run", "tickets.yaml", "--direct", "--strict", "--json")
        advice = result.json["recommendation"]
        assert result.json["vocab_size"] == 5000
        assert "large_vocabulary" not in result.json["advice_kinds"]
        assert ("corpus_outgrown" in result.json["advice_kinds"]) == (week >= 3)
        weeks.append((advice and advice["action"], result.status, kinds_of_problem(cli)))
    assert weeks == [
        (None, 0, set()),
        *[("keep", 0, set())] * 3,
        ("keep", 0, {"drift"}),
        ("promote", 0, {"drift"}),
        *[("keep", 4, {"drift", "held_back"})] * 2,
    ]
    [domain] = cli("status", "--json").json["domains"]
    assert domain["aliases"] == {"latest": 7, "staging": 6, "production": 1}
    assert (domain["candidate"], domain["recommendation"]["action"]) == (6, "promote")


def test_the_automatic_size_stays_that_of_production_and_advises_a_larger_one(direct):
    first = direct(prose(1000), tokenizer={})
    assert (first.vocab_size, direct(tokenizer={}).status) == (2000, "unchanged")
    grown = direct(prose(6000), tokenizer={})
    larger = direct(tokenizer={"vocab_size": 5000})
    texts = held_out(grown.ref)
    saved = 1 - tokens(larger.ref, texts) / tokens(grown.ref, texts)
    assert grown.vocab_size == 2000
    assert grown.advice[0].endswith(f"`vocab_size: 5000` would need {saved:.1%} fewer tokens.")
    tokenloom.Registry().promote(larger.ref, breaking=True)
    again = direct(tokenizer={})
    assert (again.status, again.digest) == ("unchanged", larger.digest)


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece"])
def test_a_changed_size_shows_the_gain_at_the_same_size(direct, algorithm):
    direct(prose(1000), tokenizer={"vocab_size": 500, "algorithm": algorithm})
    same = direct(prose(2000, seed=1, language=1) + prose(1000), tokenizer={"vocab_size": 500, "algorithm": algorithm})
    larger = direct(tokenizer={"vocab_size": 900, "algorithm": algorithm})
    assert same.comparisons[0].gain_at_same_size is None
    texts, rival = held_out(larger.ref), larger.comparisons[0]
    assert rival.gain_at_same_size.value == pytest.approx(1 - tokens(same.ref, texts) / tokens("notes@v1", texts))
    assert rival.gain_at_same_size.value < rival.gain.value
    assert "at the same size" in larger.recommendation.reason


@pytest.mark.parametrize(
    ("sections", "action", "production"),
    [
        ({}, "promote", 1),
        ({"promote": "always"}, "promote", 2),
        ({"promote": "append-only"}, "promote", 1),
        ({"promote": "always", "recommend": {"breaking": 0.9}}, "keep", 1),
        ({"promote": "always", "gates": {"min_gain": 0.9}}, "keep", 1),
    ],
)
def test_a_run_moves_production_only_on_its_recommendation(direct, cli, sections, action, production):
    assert direct(prose(1000)).recommendation is None
    result = direct(prose(1000) + shouted(1000, 1), **sections)
    assert (result.recommendation.action, tokenloom.Registry().resolve("notes").version) == (action, production)
    assert str(result).splitlines()[1].split()[:2] == ["Recommendation", action.capitalize()]
    if production == 1:
        assert cli("show", result.ref, "--json").json["recommendation"] == result.to_dict()["recommendation"]


def test_a_gain_on_too_little_text_is_not_recommended_and_a_changed_recipe_is_named(direct):
    direct(prose(200), tokenizer={"vocab_size": 300})
    result = direct(tokenizer={"vocab_size": 900}, promote="always")
    assert result.comparisons[0].gain.value > 0.2
    assert (result.recommendation.action, result.moved) == ("keep", ("staging",))
    assert "too little text" in result.recommendation.reason
    assert "The recipe changed (vocab_size), so there may be other reasons" in result.recommendation.reason


def test_a_gain_that_comes_only_from_text_that_training_held_is_not_recommended(direct):
    footer = " ".join(shouted(3, 9))
    direct(prose(1000), clean={"near_duplicates": "keep"})
    result = direct([f"{text} {footer}" for text in prose(1000)], clean={"near_duplicates": "keep"})
    rival = result.comparisons[0]
    assert rival.gain.low > 0.05 > rival.gain_on_new_text.value
    assert (result.recommendation.action, "on new text" in result.recommendation.reason) == ("keep", True)


def test_a_continued_extension_moves_production_only_for_text_that_needs_it(direct, cli):
    train(vocab_size=300).save("base")
    recipe = {"base": "./base", "mode": "extend", "new_tokens": 100, "continue_from": "production"}

    def week(name, texts):
        write_jsonl(f"data/{name}.jsonl", texts)
        return direct(tokenizer=recipe, promote="append-only")

    week("a", prose(2000))
    for name, texts in {"one": prose(1, seed=1), "more of the same": prose(1500, seed=2)}.items():
        result = week(name, texts)
        assert result.comparisons[0].gain.low > 0.01
        assert (result.recommendation.action, result.moved) == ("keep", ("staging",))
        assert "more tokens always gain" in cli("show", result.ref).out
    result = week("new", shouted(3000, 3))
    assert (result.recommendation.action, result.moved) == ("promote", ("staging", "production"))


def test_two_versions_are_judged_on_the_newer_ones_text(direct, cli):
    direct(prose(1000))
    direct(shouted(1000, 1))
    forward = cli("show", "notes@v2", "--json").json
    cli("promote", "notes@v2", "--breaking")
    backward, texts = cli("show", "notes@v1", "--json").json, held_out("notes@v2")
    assert (forward["verdict"]["outcome"], backward["verdict"]["outcome"]) == ("better", "worse")
    assert backward["verdict"]["gain"]["value"] == pytest.approx(1 - tokens("notes@v1", texts) / tokens("notes", texts))
    assert (forward["recommendation"]["action"], backward["recommendation"]["action"]) == ("promote", "keep")


def encoded(count, seed):
    chance = random.Random(seed)
    return [f"Attachment: {base64.b64encode(chance.randbytes(300)).decode()}" for _ in range(count)]


def missed(result):
    return [gate.name for gate in result.gates.missed if gate.guard]


@pytest.mark.parametrize("is_erased", [False, True])
def test_a_broken_feed_is_held_back_until_it_is_removed(direct, cli, is_erased):
    direct(prose(1000))
    if is_erased:  # production's corpus is then known only by the names of its shards
        cli("gc", "--keep-text", 0, "--delete")
        direct()
    write_jsonl("data/b.jsonl", prose(300, seed=1, language=1))
    write_jsonl("data/feed.jsonl", encoded(100, 0))
    lenient = {"min_gain": -1}
    assert [missed(direct(gates=lenient, promote="always")) for _ in range(2)] == [["max_encoded_share"]] * 2
    assert missed(direct(gates=lenient | {"max_encoded_share": 1})) == []
    Path("data/feed.jsonl").unlink()
    assert missed(direct(gates=lenient)) == []


def test_the_guard_passes_a_corpus_that_always_had_encoded_data_and_a_single_key(direct):
    direct(prose(1000) + encoded(100, 0))
    assert missed(direct(prose(2000) + encoded(100, 0) + encoded(100, 1))) == []
    direct(prose(1000), domain="clean")
    assert missed(direct([*prose(1000), *encoded(1, 0)], domain="clean", tokenizer={"vocab_size": 601})) == []


def test_strict_gives_an_exit_status(cli):
    write_jsonl("data/a.jsonl", [f"{text} 4929173650281947" for text in prose(300)])
    for size, more in ((400, []), (600, ["--plain", "--pre-tokenizer", "gpt2"])):
        assert cli("train", "notes", "data", "--vocab-size", size, "--direct", "--strict", *more).status == 0
    Path("notes.yaml").write_text(json.dumps({"domain": "notes", "sources": "data", "gates": {"min_gain": 0.99}}))
    for command, status in [
        (["run", "notes.yaml", "--direct"], 4),
        (["diff", "notes@v1", "notes@v2"], 4),
        (["diff", "notes@v1", "notes@v1"], 0),
        (["audit", "notes@v2"], 4),
        (["audit", "notes@v1"], 0),
    ]:
        assert (cli(*command).status, cli(*command, "--strict").status) == (0, status), command
