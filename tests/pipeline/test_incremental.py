"""The steps, without Prefect, against a model of the corpus."""

import json
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import xxhash
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import bundle_of, prose, train, write_jsonl

from tokenloom.config import domain_file
from tokenloom.config.spec import Execution
from tokenloom.corpus import ingest, sample, shards
from tokenloom.corpus.listing import Files
from tokenloom.pipeline import domains
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.plan import make_plan
from tokenloom.pipeline.run import RunRequest, Services, Workspace
from tokenloom.pipeline.steps import count
from tokenloom.pipeline.steps import ingest as ingest_step
from tokenloom.pipeline.steps import train as train_step
from tokenloom.pipeline.steps.shard import shard
from tokenloom.registry.runs import RunJournal
from tokenloom.storage.store import Store

RECORD = " ".join(prose(8, seed=2))
POOL = [*prose(25), "", " ", *(f"Export {number} of {RECORD}" for number in range(5))]
RULES = """
import pathlib
from marks import MARK
NAME = (pathlib.Path(__file__).parent / "name.txt").read_text()
def clean(text):
    return text.replace(NAME, MARK)
"""


def plan_for(store, folder, **sections):
    domain = domain_file.from_dict({"domain": "d", "tokenizer": {"vocab_size": 330}, **sections}, str(folder))
    return RunRequest("d", store, plan=make_plan(store, domains.resolve(domain)))


def run(request, workers=1):
    plan, executor = request.plan, Executor()
    with executor.working(Execution(workers=workers)):
        workspace = Workspace(request.store, "d", force=False)
        services = Services(workspace, executor, RunJournal(request.store, "d", None))
        corpora = shard(ingest_step.ingest(plan.text, services), services)
        tables = count.count(plan.training.setup, corpora, services)
        return corpora.training, train_step.train(
            plan.training, corpora, tables, services, lambda: None
        ).artifact.digest


names = st.sampled_from([f"{source}/{number}.jsonl" for source in ("light", "heavy") for number in range(3)])
edits = st.one_of(
    st.tuples(st.just("write"), names, st.lists(st.sampled_from(POOL), max_size=12)),
    st.tuples(st.just("rename"), names, names),
    st.tuples(st.just("delete"), names, st.none()),
    st.tuples(st.just("edit"), st.just("name.txt"), st.sampled_from(["é", "ba"])),
    st.tuples(st.just("edit"), st.just("marks.py"), st.sampled_from(["MARK = 'X'", "MARK = 'Y'"])),
)
runs = st.tuples(st.lists(edits, min_size=1, max_size=4), st.sampled_from([0.0001, 0.001, 32]), st.integers(1, 3))


@pytest.mark.slow
@settings(max_examples=15, phases=[Phase.generate])
@given(history=st.lists(runs, min_size=2, max_size=4), weight=st.sampled_from([3, 1.5]))
def test_any_history_of_edits_ends_where_a_cold_run_does(history, weight):
    with tempfile.TemporaryDirectory() as folder:
        root, store = Path(folder), Store.at(f"{folder}/store")
        files = {"light/fixed.jsonl": prose(6, seed=1), "heavy/fixed.jsonl": POOL[:2]}
        for name, texts in files.items():
            write_jsonl(root / name, texts)
        sections = {"sources": ["light", {"path": "heavy", "weight": weight}], "evaluate": {"holdout": 0.2}}
        sections["clean"] = {"function": "rules:clean"}
        for name, content in {"rules.py": RULES, "marks.py": "MARK = 'X'", "name.txt": "é"}.items():
            (root / name).write_text(content)
        for changes, shard_mb, workers in history:
            for action, name, value in changes:
                if action == "write":
                    write_jsonl(root / name, value)
                    files[name] = value
                elif action == "edit":
                    (root / name).write_text(value)
                elif name in files and action == "rename":
                    (root / name).rename(root / value)
                    files[value] = files.pop(name)
                elif name in files:
                    (root / name).unlink()
                    del files[name]
            taken, digest = run(plan_for(store, root, execution={"shard_mb": shard_mb}, **sections), workers)
            corpus, everything = taken.corpus, [text for texts in files.values() for text in texts]
            assert corpus.read == len(everything) == corpus.documents + sum(corpus.dropped.values())
            exports = {text for text in everything if text.startswith("Export")}
            assert corpus.documents == len({text for text in everything if text.strip()} - exports) + bool(exports)
            assert corpus.dropped.get("near_duplicate", 0) == max(len(exports) - 1, 0)

        cold, cold_digest = run(plan_for(Store.at(root / "cold"), root, **sections))
        assert (digest, corpus) == (cold_digest, cold.corpus)


def test_to_a_plain_recipe_a_whole_weight_is_so_many_copies(store, tmp_path):
    sources = [
        write_jsonl(tmp_path / "a.jsonl", prose(30)),
        {"path": write_jsonl(tmp_path / "b.jsonl", prose(9, 1)), "weight": 3},
    ]
    recipe = {"vocab_size": 330, "plain": True}
    _, digest = run(plan_for(store, tmp_path, sources=sources, tokenizer=recipe, evaluate={"holdout": 0}))
    assert digest == bundle_of(train([*prose(30), *prose(9, 1) * 3], **recipe)).digest


def test_a_file_that_changes_while_it_is_read_is_not_cached(store, tmp_path, monkeypatch):
    path = write_jsonl(tmp_path / "a.jsonl", ["old text"])
    plan, read = plan_for(store, tmp_path, sources=["a.jsonl"]), Files.read

    def read_and_change(files, file):
        yield from read(files, file)
        write_jsonl(path, ["new text"])

    with monkeypatch.context() as patch:
        patch.setattr(Files, "read", read_and_change)
        [work] = plan.plan.text.training.work(store, force=False)
        assert ingest.ingest(store, work) == path
    assert not ingest.read_receipts(store, work.source, work.rules)
    assert [document.text for document in sample.draw(store, run(plan)[0], 99, held_out=False)] == ["new text"]


def test_shards_and_rejects_are_as_documented(store, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "hé", "lang": "fr"}\n{oops a@example.org\n')
    source = {"path": "a.jsonl", "group_by": "lang", "on_error": "skip"}
    taken, _ = run(plan_for(store, tmp_path, sources=[source], clean={"redact": "email"}))
    row = {
        "text": "hé",
        "hash": xxhash.xxh3_128_digest("hé".encode()),
        "bytes": 3,
        "line": 1,
        "group": "fr",
        "input": 0,
        "owner": 0,
        "signature": b"",
    }
    table = pq.read_table(f"{store.url}/{shards.path_of(taken.parts[0].shard)}")
    assert table.to_pylist() == [{**row, "file": str(tmp_path / "a.jsonl")}]
    reject = json.loads(store.get(taken.corpus.rejects[0]))
    assert (reject["line"], reject["record"], taken.corpus.dropped) == (2, "{oops [email]", {"bad_record": 1})


def test_a_sample_is_the_lowest_hashes_and_small_groups_are_topped_up(store, tmp_path):
    texts = prose(600)
    write_jsonl(tmp_path / "data/a.jsonl", texts, lang="common")
    write_jsonl(tmp_path / "data/b.jsonl", rare := prose(6, seed=1), lang="rare")
    sections = {
        "sources": {"path": "data", "group_by": "lang"},
        "evaluate": {"holdout": 0.9},
        "execution": {"shard_mb": 0.001},
    }
    drawn = sample.draw(store, run(plan_for(store, tmp_path, **sections))[0], 1000, held_out=True, top_up=True)
    main = [document.text for document in drawn if not document.is_top_up]
    assert main == sorted(texts + rare, key=lambda text: xxhash.xxh3_128_digest(text.encode()))[: len(main)]
    assert len("".join(main[:-1]).encode()) < 1000 <= len("".join(main).encode())
    assert {document.group for document in drawn} == {"common", "rare"}
    reservoir = sample.Reservoir(1000)
    for text in texts + rare:
        reservoir.add([sample.Document(text)])
    assert [document.text for document in reservoir.documents()] == main
