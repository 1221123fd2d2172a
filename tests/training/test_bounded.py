"""max_distinct_mb, and the sums by ranges of hashes that it rests on."""

import random
from collections import Counter

import numpy as np
import pytest
from support import bundle_of, flip_a_byte, prose, train, write_jsonl, write_parallel

import tokenloom
from tokenloom import machine
from tokenloom.counting import stored_counts
from tokenloom.counting.counts import ALL_HASHES, Counts, ranges_of
from tokenloom.pipeline import sums, train_in_memory
from tokenloom.training import memory, selection

WORDS = Counts.of({f"word {at}".encode(): 1 + 3000 // at for at in range(1, 20_000)})
BOUND = {"vocab_size": 700, "max_distinct_mb": 0.008}
BASE = {"base": "./base", "vocab_size": None}


def test_the_hashes_never_change():
    """By the definition, in Python's own integers."""

    def stirred(value):
        for _ in range(2):
            value = (value ^ value >> 32) * 0x2545F4914F6CDD1D % 2**64
        return value ^ value >> 32

    def hashed(word):
        value = stirred(len(word))
        for at in range(0, len(word), 8):
            value = stirred(value ^ int.from_bytes(word[at : at + 8], "little"))
        return value

    words = [b"a", b"8 bytes!", b"\xff" * 21]
    assert Counts.of(dict.fromkeys(words, 1)).hashes().tolist() == list(map(hashed, words))


def test_the_sample_fills_the_bound_keeps_common_words_and_the_total():
    priorities = selection.priorities_of(WORDS, 1.0)
    threshold = selection.fitting_threshold(priorities, np.array(list(map(len, WORDS.strings()))), 0, 40_000)
    rows = np.flatnonzero(priorities > threshold)
    kept = WORDS.take(rows)
    assert 40_000 - 11 < kept.size <= 40_000
    assert set(np.flatnonzero(WORDS.counts > threshold)) <= set(rows)
    assert selection.raised_counts(kept, 1.0, threshold).sum() == pytest.approx(WORDS.counts.sum(), rel=0.02)


@pytest.mark.parametrize("sliced_above", [0, 10**9])
def test_the_ranges_of_a_stored_table_make_the_whole(store, monkeypatch, sliced_above):
    monkeypatch.setattr(stored_counts, "_SLICED_ABOVE", sliced_above)
    stored_counts.write(store, "table", WORDS)
    for count in (1, 4, 64):
        parts = [stored_counts.read(store, "table", hashes) for hashes in ranges_of(ALL_HASHES, count)]
        whole = Counts.joined(parts)
        assert sorted(zip(whole.strings(), whole.counts, strict=True)) == sorted(
            zip(WORDS.strings(), WORDS.counts, strict=True)
        )
        assert whole.occurrences == WORDS.occurrences
        assert max(part.size for part in parts) < 1.3 * WORDS.size / count
    flip_a_byte(f"{store.url}/table")
    with pytest.raises(tokenloom.DamageError):
        stored_counts.read(store, "table")


@pytest.fixture
def corpus(cli):
    write_jsonl("data/en.jsonl", prose(700), lang="en")
    write_jsonl("data/hi.jsonl", [*prose(100, language=1), "a rare ǯ"], lang="hi")
    write_parallel("dev", {"en": prose(40, 1), "hi": prose(40, 1, language=1)})
    train(vocab_size=900).save("base")
    return {"sources": [{"path": "data", "group_by": "lang"}], "evaluate": {"holdout": 0}}


def in_many_ranges(monkeypatch):
    monkeypatch.setattr(stored_counts, "PIECE_BYTES", 30_000)
    monkeypatch.setattr(stored_counts, "_SLICED_ABOVE", 3000)
    monkeypatch.setattr(sums, "_SMALL_BYTES", 0)
    monkeypatch.setattr(train_in_memory, "_SPILL_BYTES", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [
        {"max_distinct_mb": None},
        *({"algorithm": name} for name in ("bpe", "superword", "wordpiece", "unigram", "char")),
        {"balance": 0.3, "min_documents": 2},
        {"parity": "dev"},
        {**BASE, "mode": "extend", "new_tokens": 50},
        {**BASE, "mode": "prune", "vocab_size": 500},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore")
def test_the_result_depends_on_no_shard_or_range(direct, corpus, monkeypatch, recipe):
    whole = direct(**corpus, tokenizer=BOUND | recipe)
    training = whole.to_dict()["training"]
    assert recipe == {"max_distinct_mb": None} or 7900 < training["kept_bytes"] <= 8000 < training["distinct_bytes"]
    assert "ǯ" in tokenloom.Tokenizer.load("notes").decode(tokenloom.Tokenizer.load("notes").encode("aǯ ǯ"))
    in_many_ranges(monkeypatch)
    domain = {"domain": "notes", **corpus, "tokenizer": BOUND | recipe, "execution": {"shard_mb": 0.008}}
    assert tokenloom.run(domain, store="other", direct=True).digest == whole.digest
    assert bundle_of(tokenloom.train(files="data", group_by="lang", **BOUND | recipe)).digest == whole.digest


def test_no_task_holds_the_whole_table_and_the_run_says_what_it_kept(direct, cli, corpus, monkeypatch):
    chance = random.Random(0)
    words = Counter(" " + "".join(chance.choices("abcdefghij", k=9)) for _ in range(30_000))
    write_jsonl("other/a.jsonl", ["".join(list(words)[at::300]) for at in range(300)])
    in_many_ranges(monkeypatch)
    held, add_up = [], stored_counts.sum_within
    monkeypatch.setattr(stored_counts, "sum_within", lambda *arguments: held.append(add_up(*arguments)) or held[-1])
    result = direct(sources=["other"], tokenizer=BOUND, evaluate={"holdout": 0}, execution={"shard_mb": 0.008})
    assert result.to_dict()["training"]["distinct_bytes"] == 10 * len(words)
    assert max(counts.size for counts in held) < 10 * len(words) / 6
    assert "learned from 8.0 kB of the 300.0 kB of distinct words (3%)" in str(result)
    assert (cli("gc", "--delete").status, cli("verify").status) == (0, 0)


@pytest.mark.slow
def test_dask_gives_the_digest_of_threads(direct, corpus, monkeypatch):
    from distributed import LocalCluster

    recipe = BOUND | {"parity": "dev", "balance": 0.5}
    alone = tokenloom.run({"domain": "notes", **corpus, "tokenizer": recipe}, store="alone", direct=True)
    in_many_ranges(monkeypatch)
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        shared = direct(**corpus, tokenizer=recipe, execution={"shard_mb": 0.008, "dask": cluster.scheduler_address})
    assert shared.digest == alone.digest


@pytest.fixture(scope="module")
def long_words():
    """Documents with 2 MB of distinct words."""
    chance = random.Random(0)
    return [" ".join("".join(chance.choices("abcdefghij", k=40)) for _ in range(100)) for _ in range(500)]


def test_training_that_cannot_fit_is_refused_with_a_value_that_does(direct, long_words, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 420_000_000)
    with pytest.raises(tokenloom.InputError, match=r"container has 420.0 MB. Pass --max-distinct-mb 1 "):
        direct(long_words)
    assert direct(tokenizer={"vocab_size": 600, "max_distinct_mb": 1}).status == "registered"


def test_the_estimate_of_memory_counts_the_owners_of_words(direct, long_words, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 440_000_000)  # at the start 400 MB, and then 20 times 2 MB
    with pytest.raises(tokenloom.InputError, match="needs about 44"):
        direct(long_words)
    assert direct(tokenizer={"vocab_size": 600, "plain": True}).status == "registered"


@pytest.mark.parametrize(
    ("groups", "file"),
    [("0::/pod/run\n", "pod/memory.max"), ("5:cpu:/\n4:memory:/a\n", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, groups, file):
    for name, text in {"own": groups, "pod/run/memory.max": "max\n", file: "5000\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CONTROL_GROUPS", tmp_path)
    assert machine.memory_limit() == 5000


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/pod/run\n", {"pod/cpu.max": "200000 100000\n", "pod/run/cpu.max": "max 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("3:cpu,cpuacct:/\n", {"cpu,cpuacct/cpu.cfs_quota_us": "250", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 3),
        ("3:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_the_workers_follow_a_containers_cpu_limit(tmp_path, monkeypatch, groups, files, expected):
    for name, text in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert machine.cores() == expected


def test_a_fifth_of_the_words_costs_little_on_real_text(real):
    texts = real("medical/medquad")
    exact, bounded = (train(texts[::2], vocab_size=4000, max_distinct_mb=bound) for bound in (None, 0.06))
    tokens = [sum(map(len, tokenizer.encode_batch(texts[1::20]))) for tokenizer in (exact, bounded)]
    assert tokens[0] != tokens[1] < 1.01 * tokens[0]
