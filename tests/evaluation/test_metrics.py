import math

import pytest
from support import bundle_of, prose, train, write_jsonl
from transformers import AutoTokenizer

from tokenloom.config.spec import Gates
from tokenloom.corpus.sample import Document
from tokenloom.evaluation import advice, gates
from tokenloom.evaluation.gains import Costs, Measurement, gain
from tokenloom.evaluation.metrics import Sample, measure
from tokenloom.pipeline.steps.sweep import knee
from tokenloom.records.metrics import Comparison, Corpus, Evaluation, Gain, GateReport, Metrics, Slice


def test_each_metric_on_a_case_worked_by_hand():
    # Nine tokens: five specials, "a", "b", "##b" and "ab".
    bundle = bundle_of(train(["ab ab a b"], algorithm="wordpiece", vocab_size=9))
    documents = [Document("ab abb", "x", "one"), Document("a ééé", "x", "two")]  # ab ab ##b; a [UNK]
    measured = measure(bundle, Sample(documents), ["ab", "a b", "abbb", "é"])
    assert measured.metrics.model_dump(exclude={"megabytes_per_second", "round_trip", "parallel"}) == pytest.approx(
        {
            **{"documents": 2, "tokens": 5, "words": 4, "bytes": 14, "fertility": 5 / 4, "bytes_per_token": 14 / 5},
            **{"unk_rate": 1 / 5, "term_coverage": 2 / 4, "single_token_words": 2 / 4, "vocab_used": 4 / 9},
            "renyi_efficiency": math.log(0.4**2.5 + 3 * 0.2**2.5) / -1.5 / math.log(9),
            **{"length_p50": 2.5, "length_p90": 2.9, "length_p99": 2.99, "seen_share": None, "pre_tokens": 4},
        }
    )
    assert [(part.name, part.metrics.tokens, part.cost) for part in measured.slices] == [
        ("x", 5, 10),
        ("one", 3, 3),
        ("two", 2, 7),
    ]
    assert [(term.term, term.tokens) for term in measured.worst_terms] == [
        ("abbb", (" ab", "b", "b")),
        ("é", ("[UNK]",)),
    ]


def test_figures_equal_those_of_transformers_and_split(cli, hub, real, tmp_path):
    texts = list(dict.fromkeys(real("medical/medquad")[::12]))
    names = [hub("google-bert/bert-base-uncased"), hub("openai-community/gpt2")]
    files = [write_jsonl(tmp_path / f"{half}.jsonl", texts[half::2]) for half in (0, 1)]
    found = cli("evaluate", *names, "--on", *files, "--json").json
    for name in names:
        encoded = AutoTokenizer.from_pretrained(name)(texts, add_special_tokens=False, verbose=False)["input_ids"]
        tokens, words, size = sum(map(len, encoded)), len(" ".join(texts).split()), len("".join(texts).encode())
        unknown = sum(ids.count(100) for ids in encoded) if "bert" in name else 0
        expected = {"tokens": tokens, "words": words, "bytes": size, "fertility": tokens / words}
        expected |= {"bytes_per_token": size / tokens, "unk_rate": unknown / tokens, "term_coverage": None}
        assert {key: found[name][key] for key in expected} == expected


def costing(*costs):
    return Costs(blocks=costs, documents=len(costs))


UNMEASURED = Measurement(vocab_size=1, metrics=Metrics())


def test_the_interval_is_paired_seeded_and_about_two_standard_errors_wide():
    assert gain(costing(*[9, 90, 900] * 10), costing(*[10, 100, 1000] * 10)).model_dump() == pytest.approx(
        {"value": 0.1, "low": 0.1, "high": 0.1, "documents": 30}
    )
    assert gain(costing(*[9] * 29), costing(*[10] * 29)).low is None
    ours, theirs = costing(*[80, 100] * 200), costing(*[100] * 400)
    found = gain(ours, theirs)
    assert found == gain(ours, theirs)
    assert (found.low, found.high) == pytest.approx((0.1 - 1.96 * 0.005, 0.1 + 1.96 * 0.005), abs=0.001)


def test_turning_text_into_unk_is_no_gain():
    sample = Sample([Document(text) for text in prose(50)])
    blind, sighted = (
        measure(bundle_of(train(texts, algorithm="wordpiece", vocab_size=400)), sample, []) for texts in (["x"], None)
    )
    assert blind.metrics.tokens < sighted.metrics.tokens
    assert gain(blind.costs, sighted.costs).value < 0


def groups(*costs):
    return tuple(Slice(kind="group", name=f"g{at}", metrics=Metrics(), cost=cost) for at, cost in enumerate(costs))


def rival(role="production", value=0.02, **metrics):
    found = None if value is None else Gain(value=value, low=None, high=None)
    return Comparison(
        name="d@v1", roles=(role,), vocab_size=1, metrics=Metrics(**metrics), slices=groups(100, 100), gain=found
    )


@pytest.mark.parametrize(
    ("gate", "met", "missed"),
    [
        ("min_gain", 0.02, 0.03),
        ("max_unk_rate", 0.01, 0.009),
        ("max_fertility", 1.5, 1.4),
        ("min_term_coverage", 0.5, 0.6),
        ("max_group_regression", 0.11, 0.09),
    ],
)
def test_each_gate_passes_fails_and_fails_unmeasured(gate, met, missed):
    ours = Measurement(
        vocab_size=1, metrics=Metrics(unk_rate=0.01, fertility=1.5, term_coverage=0.5), slices=groups(50, 110)
    )
    assert gates.judge(Gates(**{gate: met}), ours, rival()).passed
    report = gates.judge(Gates(**{gate: missed}), ours, rival())
    assert (report.passed, [result.name for result in report.results if result.status == "failed"]) == (False, [gate])
    unmeasured = gates.judge(Gates(**{gate: met}), UNMEASURED, rival(value=None).model_copy(update={"slices": ()}))
    assert [(result.status, result.value) for result in unmeasured.results if result.name == gate] == [("failed", None)]


def test_relative_gates_are_skipped_while_there_is_no_production():
    report = gates.judge(Gates(min_gain=0.5, max_group_regression=0), UNMEASURED, None)
    assert (report.passed, {result.status for result in report.results}) == (True, {"skipped"})


@pytest.mark.parametrize(
    ("rivals", "situation", "expected"),
    [
        ([rival("baseline", 0.2), rival(bytes_per_token=4)], {}, None),
        ([rival("baseline", 0.09)], {}, "may not be worth"),
        ([], {"corpus": Corpus(documents=4000, bytes=10**6), "vocab_size": 1000}, "extend an existing"),
        ([], {"corpus": Corpus(documents=400, bytes=10**8)}, None),
        ([], {"vocab_size": 900_000}, "too large"),
        ([], {"destroyed": "⁶≠"}, "destroyed these characters: ⁶ ≠"),
        ([], {"leaked": 3}, "in the training text too"),
        ([], {"vocab_size": 10**6, "names_a_size": False}, None),
    ],
)
def test_advice_is_given_when_it_applies(rivals, situation, expected):
    empty = dict.fromkeys(["slices", "worst_terms", "checks", "advice"], ())
    report = GateReport(passed=True, results=())
    evaluation = Evaluation(
        measured_on="held_out", metrics=Metrics(documents=500), comparisons=rivals, gates=report, **empty
    )
    usual = {"corpus": Corpus(documents=10**5, bytes=10**8), "vocab_size": 30_000, "mode": None}
    given = list(advice.advise(evaluation, advice.Situation(**usual | situation)))
    assert [expected in line.text for line in given] == ([True] if expected else [])


def test_the_knee_is_where_the_curve_bends():
    assert knee([(1, 100), (2, 50), (3, 20), (4, 18), (5, 17)]) == 3
    assert knee([(1, 100), (2, 50)]) is None
