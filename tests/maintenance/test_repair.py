"""A damaged cache heals, and a damaged version does not pass in silence."""

from pathlib import Path

import pytest
from support import flip_a_byte, prose, write_jsonl

import tokenloom
from tokenloom.maintenance import repair
from tokenloom.pipeline import sums

HARMS = {
    "deleted": Path.unlink,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "altered": flip_a_byte,
}
KINDS = ["corpus/shards", "corpus/rejects", "corpus/receipts", "corpus/snapshots", "corpus/index", "counts", "results"]
SOURCES = [{"path": "data", "on_error": "skip"}]


@pytest.fixture
def harm(direct, tmp_path):
    for number in range(3):
        with open(write_jsonl(tmp_path / f"data/{number}.jsonl", prose(120, seed=number)), "a") as file:
            file.write("broken\n")
    direct(sources=SOURCES)

    def apply(kind, how):
        files = [path for path in (tmp_path / "store" / kind).rglob("*") if path.is_file()]
        assert files
        for path in files:
            HARMS[how](path)

    return apply


def cold(size):
    domain = {"domain": "notes", "sources": SOURCES}
    return tokenloom.run(domain, vocab_size=size, store="cold", direct=True).digest


@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_with_nothing_new_heals_each_kind_of_file(harm, direct, cli, kind, how):
    harm(kind, how)
    result = direct(sources=SOURCES)
    assert result.status == "unchanged"
    # An index, count or result that is absent cannot be told from one that was never made.
    is_noticed = how != "deleted" or kind not in ("corpus/index", "counts", "results")
    assert any("damaged" in warning for warning in result.warnings) == is_noticed
    assert cli("verify").status == 0
    assert len(list(tokenloom.documents("notes", split="all"))) == 360


@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize("kind", ["corpus/shards", "corpus/receipts", "corpus/index", "counts"])
def test_damage_that_shows_only_when_a_file_is_needed_heals_too(harm, direct, tmp_path, monkeypatch, kind, how):
    monkeypatch.setattr(repair, "CHECKED_BYTES", 0)
    harm(kind, how)
    write_jsonl(tmp_path / "data/new.jsonl", prose(50, seed=9))
    assert direct(sources=SOURCES, tokenizer={"vocab_size": 700}).digest == cold(700)


@pytest.mark.parametrize("how", HARMS)
def test_a_damaged_version_is_restored_only_aloud(harm, direct, cli, how):
    harm("artifacts", how)
    assert cli("train", "notes", "data", "--on-error", "skip", "--vocab-size", 700, "--direct").status == 1
    assert "stored tokenizer was damaged" in " ".join(direct(sources=SOURCES).warnings)
    assert cli("verify").status == 0


def test_the_number_of_a_lost_manifest_is_not_given_out_again(harm, direct, tmp_path):
    assert not direct(sources=SOURCES, tokenizer={"vocab_size": 400}).gates.passed
    (tmp_path / "store/domains/notes/versions/2.json").unlink()
    with pytest.raises(tokenloom.DamageError, match="versions/2"):
        direct(sources=SOURCES, tokenizer={"vocab_size": 700})


@pytest.mark.parametrize("pattern", ["counts/sum-*", "results/{sample}/*"])
def test_sums_and_shared_measurements_outlast_gc_and_heal(direct, cli, tmp_path, monkeypatch, pattern):
    monkeypatch.setattr(sums, "_SMALL_BYTES", 0)
    write_jsonl(tmp_path / "data/a.jsonl", prose(600))
    settings = {"sources": ["data"], "execution": {"shard_mb": 0.002}}
    direct(**settings)
    pattern = pattern.format(sample=tokenloom.Registry().runs("notes")[0].sample)
    files = set((tmp_path / "store").glob(pattern))
    assert cli("gc", "--delete").status == 0
    assert set((tmp_path / "store").glob(pattern)) == files
    flip_a_byte(min(files))
    assert cli("verify").status == 3
    assert any("damaged" in warning for warning in direct(**settings).warnings)
    assert cli("verify").status == 0
