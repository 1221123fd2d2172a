"""Duplicates, found a range of hashes at a time; and what a retrain does not do again."""

import random
from collections import Counter

import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from support import prose, write_jsonl

import tokenloom
from tokenloom.corpus import duplicates, index_files, sample, snapshot
from tokenloom.corpus.listing import Files
from tokenloom.counting import stored_counts
from tokenloom.evaluation import metrics
from tokenloom.pipeline import sums
from tokenloom.registry import runs
from tokenloom.storage.stable_groups import stable_groups

TINY_SHARDS = {"shard_mb": 0.002}
SOURCES = [{"path": "light", "group_by": "lang"}, {"path": "heavy", "group_by": "lang", "weight": 2}]


@pytest.fixture
def calls(monkeypatch):
    """Notes the arguments of each call of a function."""

    def watch(owner, name):
        noted, function = [], getattr(owner, name)

        def noting(*arguments, **keywords):
            noted.append(arguments)
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, name, noting)
        return noted

    return watch


@pytest.fixture
def copies(tmp_path):
    """Writes files that repeat each other. Returns each text's places, the one that should stay first."""
    chance, pool, places = random.Random(0), prose(500), {}
    for source in ("light", "heavy"):
        for number, lang in enumerate(["fr", "de", None, "en"]):
            write_jsonl(tmp_path / source / f"{number}.jsonl", texts := chance.choices(pool, k=150), lang=lang)
            for text in texts:
                places.setdefault(text, []).append((source, lang))
    return {
        text: sorted(found, key=lambda copy: (copy[0], copy[1] is None, copy[1] or ""))
        for text, found in places.items()
    }


def last_snapshot(store):
    return snapshot.load(store, runs.last_success(store, "notes", "retrain").snapshots[0])


@pytest.mark.parametrize("rows_at_once", [37, 500_000])
def test_one_copy_stays_in_the_heaviest_source_and_its_first_group(
    direct, store, copies, monkeypatch, calls, rows_at_once
):
    monkeypatch.setattr(duplicates, "ROWS_AT_ONCE", rows_at_once)
    monkeypatch.setattr(index_files, "_BLOCK", 8)
    monkeypatch.setattr(sample, "_WAITING_ROWS", 10)
    ranges = calls(duplicates, "deduplicate")
    direct(sources=SOURCES, execution=TINY_SHARDS, evaluate={"holdout": 0.3})
    assert len(ranges) > 25 if rows_at_once == 37 else len(ranges) == 1

    taken = last_snapshot(store)
    held_out, trained = (sample.draw(store, taken, 10**9, held_out=is_held_out) for is_held_out in (True, False))
    by_hash = sorted(copies, key=lambda text: xxhash.xxh3_128_digest(text.encode()))
    assert [document.text for document in held_out + trained] == by_hash
    assert {document.text: (document.source, document.group) for document in held_out + trained} == {
        text: copies[text][0] for text in copies
    }
    assert len(held_out) == sum(xxhash.xxh3_128_intdigest(text.encode()) < 0.3 * 2**128 for text in copies)
    assert taken.corpus.dropped == {"duplicate": 1200 - len(copies)}
    assert {source.name: source.documents for source in taken.sources} == Counter(
        found[0][0] for found in copies.values()
    )
    few = [document.text for document in sample.draw(store, taken, 2000, held_out=True)]
    assert few == by_hash[: len(few)]


def test_no_task_holds_more_than_its_share_of_the_index(direct, copies, monkeypatch):
    monkeypatch.setattr(duplicates, "ROWS_AT_ONCE", 100)
    sizes, settle = [], duplicates.deduplicate

    def measured(*arguments):
        settled = settle(*arguments)
        sizes.append(len(settled.kept) + settled.duplicates)
        return settled

    monkeypatch.setattr(duplicates, "deduplicate", measured)
    direct(sources=SOURCES, execution=TINY_SHARDS)
    assert sum(sizes) == 1200
    assert max(sizes) < 200


@pytest.mark.slow
def test_a_cluster_settles_the_ranges_as_one_process_does(direct, copies, monkeypatch, calls):
    from distributed import LocalCluster

    domain = {"domain": "notes", "sources": SOURCES, "tokenizer": {"vocab_size": 600}}
    alone = tokenloom.run(domain, store="alone", direct=True)
    monkeypatch.setattr(duplicates, "ROWS_AT_ONCE", 200)
    monkeypatch.setattr(index_files, "slices", None)  # so only the workers can
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        shared = direct(sources=SOURCES, execution={**TINY_SHARDS, "dask": cluster.scheduler_address})
    assert shared.digest == alone.digest
    assert shared.to_dict()["corpus"] == alone.to_dict()["corpus"]


def test_a_retrain_indexes_and_sums_only_around_what_is_new(direct, cli, store, tmp_path, monkeypatch, calls):
    monkeypatch.setattr(sums, "_SMALL_BYTES", 0)
    direct(prose(1500), execution=TINY_SHARDS)
    before = last_snapshot(store)
    old = {part.shard for part in before.parts}
    assert cli("gc", "--delete").status == 0
    write_jsonl(tmp_path / "data/new.jsonl", prose(5, seed=1))
    written, summed, listed = calls(duplicates, "write"), calls(stored_counts, "add_up"), calls(Files, "listed")
    again = direct(execution=TINY_SHARDS)

    assert len(old) > 50
    [(_, (*again_indexed, new))] = written
    assert new.shard not in old
    # The new shard's name, which depends on the folder's, may close the last group. That is then written as one file.
    assert not again_indexed or duplicates.name_of(again_indexed) == before.index[-1]
    assert len(summed) <= 2
    assert len(listed) == 1
    assert (
        again.digest
        == tokenloom.run({"domain": "notes", "sources": ["data"]}, vocab_size=600, store="cold", direct=True).digest
    )


def test_rivals_are_not_measured_again_on_the_same_sample(direct, tmp_path, calls):
    direct(prose(600))
    tokenloom.load("notes").save_pretrained("baseline")
    sections = {"evaluate": {"baselines": ["./baseline"]}}
    direct(**sections)
    trained_on = [text for text in prose(300, seed=1, language=1) if xxhash.xxh3_128_intdigest(text.encode()) > 2**127]
    write_jsonl(tmp_path / "data/new.jsonl", trained_on)
    measured = calls(metrics, "measure")
    result = direct(**sections)
    assert [bundle.digest for bundle, *_ in measured] == [result.digest]


def test_as_a_list_grows_each_item_is_worked_on_at_most_twice():
    cached = set()
    for length in range(1, 300):
        cached |= set(stable_groups(range(length), str, lambda _: 1 / 8, cached.__contains__))
    assert set(Counter(item for group in cached for item in group).values()) == {1, 2}


@given(st.integers(0, 300), st.integers(0, 300))
def test_groups_cover_a_list_and_few_change_when_an_item_leaves(length, leaving):
    def groups(items):
        return [tuple(group) for group in stable_groups(items, str, lambda _: 1 / 8, lambda _: False)]

    before = groups(list(range(length)))
    assert [item for group in before for item in group] == list(range(length))
    assert all(len(group) <= 16 for group in before)
    assert len(set(groups([place for place in range(length) if place != leaving])) - set(before)) <= 4


def test_inspect_keeps_the_copy_that_a_run_keeps(cli):
    write_jsonl("data/a.jsonl", prose(60), lang="sv")
    write_jsonl("data/b.jsonl", prose(40), lang="da")
    groups = cli("inspect", "data", "--group-by", "lang", "--json").json["groups"]
    assert {name: group["documents"] for name, group in groups.items()} == {"da": 40, "sv": 20}
    run = cli("train", "notes", "data", "--group-by", "lang", "--holdout", 0.99, "--direct", "--json").json
    measured = {part["name"]: part["metrics"]["documents"] for part in run["slices"] if part["kind"] == "group"}
    assert measured["da"] > measured["sv"]
