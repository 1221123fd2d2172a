"""A corpus in several languages, from its groups to a gated version."""

import gzip
import json
import re
from pathlib import Path

import pytest
import tokenizers
from support import bundle_of, prose, train, write_jsonl, write_parallel

import tokenloom
from tokenloom.training.selection import weights_for

TEXTS = {"en": prose(700), "hi": prose(70, language=1), "fi": prose(100, language=2)}
SOURCES = [{"path": "data", "group_by": "lang"}]
BASE = {"base": "./base", "vocab_size": None}


@pytest.fixture
def run(direct):
    for name, texts in TEXTS.items():
        write_jsonl(f"data/{name}.jsonl", texts, lang=name)
    for seed, folder in enumerate(("dev", "test"), 1):
        write_parallel(folder, {"eng_Latn.dev": prose(80, seed), "hin_Deva.dev": prose(80, seed, language=1)})

    def run(recipe=None, **sections):
        tokenizer = {"vocab_size": 800, **(recipe or {})}
        return direct(**{"sources": SOURCES, "tokenizer": tokenizer, "evaluate": {"parallel": "test"}, **sections})

    return run


def tokens_by_library(reference, file):
    engine = tokenizers.Tokenizer.from_str(
        bundle_of(tokenloom.Tokenizer.load(reference)).files["tokenizer.json"].decode()
    )
    return sum(len(engine.encode(line, add_special_tokens=False)) for line in Path(file).read_text().splitlines())


def test_each_languages_cost_is_shown_and_parity_lowers_the_worst(run, cli):
    plain, fair = run(), run({"parity": "dev"})
    tokens = {name: tokens_by_library(fair.ref, f"test/{name}.dev") for name in ("eng_Latn", "hin_Deva")}
    shown = cli("show", fair.ref, "--json").json
    assert shown["metrics"]["parallel"]["tokens"] == tokens
    assert shown["metrics"]["parallel"]["cost"] == {"eng_Latn": 1, "hin_Deva": tokens["hin_Deva"] / tokens["eng_Latn"]}
    assert shown["comparisons"][0]["metrics"]["parallel"] == plain.to_dict()["metrics"]["parallel"]
    assert max(tokens.values()) < 0.95 * max(plain.metrics.parallel.tokens.values())
    assert cli("evaluate", fair.ref, "--parallel", "test", "--json").json[fair.ref]["parallel"]["tokens"] == tokens
    for command in (["show", fair.ref], ["evaluate", fair.ref, "--parallel", "test"]):
        assert f"{tokens['hin_Deva']:,}" in cli(*command).out
    Path("notes.yaml").write_text(json.dumps({"domain": "notes", "sources": SOURCES, "tokenizer": {"parity": "dev"}}))
    swept = cli("sweep", "notes.yaml", "--sizes", "500,800", "--parallel", "test", "--direct", "--json").json
    assert swept["sizes"][1]["parallel"]["tokens"] == tokens


def test_the_gates_go_by_the_parallel_text(run):
    plain = run()
    cost = max(plain.metrics.parallel.cost.values())
    assert not run(gates={"max_language_cost": cost - 0.01}).gates.passed
    fair = run({"parity": "dev"}, gates={"max_language_cost": cost - 0.01, "max_group_regression": 0, "min_gain": -1})
    [missed] = fair.gates.missed
    english = fair.metrics.parallel.tokens["eng_Latn"] / plain.metrics.parallel.tokens["eng_Latn"] - 1
    assert (missed.name, missed.value) == ("max_group_regression", pytest.approx(english))


def test_parity_extends_a_base_and_keeps_its_ids(run):
    train(TEXTS["en"], vocab_size=600).save("base")
    plain, fair = (run({**BASE, "mode": "extend", "new_tokens": 150, **more}) for more in ({}, {"parity": "dev"}))
    assert tokenloom.diff("./base", fair.ref).compatibility == "append-only"
    assert fair.metrics.parallel.tokens["hin_Deva"] < 0.97 * plain.metrics.parallel.tokens["hin_Deva"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [
        *({"algorithm": name} for name in ("bpe", "superword", "wordpiece", "unigram")),
        {**BASE, "mode": "extend", "new_tokens": 100},
        {**BASE, "mode": "prune", "vocab_size": 500},
    ],
    ids=str,
)
def test_a_groups_weight_counts_as_a_sources_does(run, recipe):
    train([*TEXTS["en"], *TEXTS["hi"]], vocab_size=900).save("base")
    weighed = [{"path": f"data/{name}.jsonl", "weight": 7 if name == "hi" else 1} for name in TEXTS]
    assert run(recipe | {"balance": {"hin": 7}}).digest == run(recipe, sources=weighed).digest != run(recipe).digest


def test_a_power_evens_groups_out_and_a_tiny_one_is_capped():
    weights, [warning] = weights_for(0.5, {"en": 4_000_000, "hi": 40_000, "km": 100, "und": 1, "": 1})
    assert weights == {"en": 1, "hi": 10, "km": 100}
    assert "km (200)" in warning.text


@pytest.mark.slow
def test_counts_are_kept_by_group_and_the_bytes_depend_on_no_file_or_shard(run):
    run({"balance": 0.5})
    first = run(recipe := {"balance": 0.3, "parity": "dev"})
    assert (first.work.files_read, first.work.shards_counted) == (0, 0)
    labelled = [{"path": f"data/{name}.jsonl", "group": name} for name in reversed(TEXTS)]
    assert run(recipe, sources=labelled, execution={"shard_mb": 0.002}).digest == first.digest
    everything = run(recipe, evaluate={"holdout": 0})
    in_memory = tokenloom.train(files="data", group_by="lang", vocab_size=800, **recipe)
    assert bundle_of(in_memory).digest == everything.digest
    write_jsonl("data/new.jsonl", prose(5, seed=9), lang="hi")
    assert (run(recipe).work.files_read, run(recipe).work.shards_counted) == (1, 0)


def test_other_steering_text_trains_again(run):
    before = run({"parity": "dev"})
    write_parallel("dev", {"hin_Deva.dev": prose(80, 1, language=2)})
    assert run({"parity": "dev"}).digest != before.digest


def test_a_language_that_runs_out_is_named_and_the_vocabulary_is_filled(run):
    write_jsonl("data/hi.jsonl", ["zzq yyq"] + [f"{'z' * length}q" for length in range(3, 6)], lang="hi")
    result = run({"parity": "dev"})
    [warning] = [notice.text for notice in result.manifest.notices if notice.kind == "language_ran_out"]
    assert ("hin_Deva (after" in warning, result.vocab_size) == (True, 800)


@pytest.mark.parametrize(
    ("recipe", "sections", "message"),
    [
        ({"parity": "other"}, {}, "no text in km. The parallel text has en, km; the corpus's groups are en, fi, hi"),
        ({"balance": {"km": 2}}, {}, "km, which the corpus lacks. Its groups: en, fi, hi"),
        ({"balance": 0.3}, {"sources": ["data"]}, "balance needs each document's language or group"),
        ({"balance": 2}, {}, "a power is from 0"),
        ({"parity": "dev", "algorithm": "unigram"}, {}, "parity is for a new byte-level BPE"),
        ({}, {"gates": {"max_language_cost": 2}, "evaluate": {}}, "set evaluate.parallel"),
        ({}, {"evaluate": {"parallel": "test", "reference": "ru"}}, "no ru to compare with.*eng_Latn, hin_Deva"),
    ],
)
def test_what_cannot_work_is_refused(run, recipe, sections, message):
    write_parallel("other", {"en": ["a"], "km": ["b"]})
    with pytest.raises(tokenloom.InputError, match=message):
        run(recipe, **sections)


def test_parallel_text_that_was_trained_on_or_steered_by_is_warned_of(run):
    assert not {"parallel_text_steered", "parallel_text_trained_on"} & set(
        run({"parity": "dev"}).manifest.warning_kinds
    )
    assert "parallel_text_steered" in run({"parity": "test"}).manifest.warning_kinds
    write_jsonl("data/leak.jsonl", prose(80, 2, language=1), lang="hi")
    [warning] = [notice.text for notice in run().manifest.notices if notice.kind == "parallel_text_trained_on"]
    assert ("hin_Deva" in warning, "eng_Latn" in warning) == (True, False)
    assert tokenloom.evaluate("notes@latest", parallel="test")["notes@latest"].warnings == (warning,)


def test_a_worst_group_is_named_only_within_a_script_and_on_enough_documents(run, cli):
    def worst(version):
        return [line for line in cli("show", version.ref).out.splitlines() if "Worst group" in line]

    write_jsonl("data/few.jsonl", [f"qqq xxx www {number}" for number in range(20)], lang="few")
    [line] = worst(run(evaluate={"holdout": 0.2}))
    assert " few" not in line
    write_jsonl("data/zh.jsonl", [f"今天天气很好{number}" for number in range(200)], lang="zh")
    assert not worst(run(evaluate={"holdout": 0.2}))


def test_languages_are_detected_where_no_field_names_them(cli, corpora):
    with gzip.open(corpora / "multilingual/office_help.jsonl.gz") as lines:
        pages = [page for page in map(json.loads, lines) if len(page["text"]) > 300][::40]
    write_jsonl("data/a.jsonl", [*(page["text"] for page in pages), "ok", "12345 67890 " * 9])
    write_jsonl("data/b.jsonl", ["This is plainly English, whatever its field says."], lang="field")
    groups = cli("inspect", "data", "--group-by", "lang", "--detect-language", "--json").json["groups"]
    assert groups["field"] == {"documents": 1, "bytes": 49}
    assert groups["und"]["documents"] >= 2
    for name in {page["lang"] for page in pages}:
        count = sum(page["lang"] == name for page in pages)
        assert count * 0.8 <= groups[name]["documents"] <= count * 1.1 + 1, name  # some pages are hardly translated
    assert "field" in cli("inspect", "data", "--group-by", "lang", "--detect-language").out.split("Group")[1]


@pytest.mark.parametrize(("name", "detected"), [("kor_Hang", "ko"), ("nob_Latn", "no"), ("cmn_Hant", "zh")])
def test_a_name_of_flores_matches_what_the_detector_says(name, detected):
    from tokenloom.corpus.languages import groups_of

    assert groups_of(name, ["en", "ko", "nn", "no", "zh", "ja"]) == [detected]
    assert groups_of("cmn_Hant", ["cmn_Hans", "cmn_Hant"]) == ["cmn_Hant"]


def test_a_summary_names_the_baseline_and_the_text_of_each_figure(direct, tmp_path):
    train(vocab_size=400).save("baseline")
    for language, name in enumerate(["en", "hi"]):
        write_jsonl(tmp_path / f"data/{name}.jsonl", prose(400, language=language), lang=name)
    parallel = write_parallel("test", {"en": prose(50, 99), "hi": prose(50, 99, language=1)})
    evaluate = {"parallel": parallel, "baselines": ["./baseline"]}
    summary = " ".join(str(direct(sources={"path": "data", "group_by": "lang"}, evaluate=evaluate)).split())
    assert re.search(r"Against \S+baseline, it is worst for en: .*, on \d+ held-out documents", summary)
    assert "on 50 parallel sentences" in summary
