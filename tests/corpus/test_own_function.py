import json
import sys
from hashlib import sha256
from pathlib import Path

import pytest
from support import command, files_in, prose, write_jsonl

import tokenloom

SOURCE = """
def scrub(text):
    if "raise" in text:
        raise KeyError(text)
    return None if "drop" in text else 7 if "seven" in text else text.replace("\\n", "{0}") + " bob@example.org"
"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "project/team").mkdir(parents=True)
    write_jsonl("project/data/a.jsonl", [*prose(100), "a\r\nb", "drop me"])

    def run(joiner="+", function="team.cleaning:scrub", **source):
        Path("project/team/cleaning.py").write_text(SOURCE.format(joiner))
        clean = {"function": function, "redact": "email"}
        domain = {
            "domain": "notes",
            "sources": [{"path": "data", **source}],
            "clean": clean,
            "tokenizer": {"vocab_size": 400},
        }
        Path("project/notes.yaml").write_text(json.dumps(domain))
        return tokenloom.run("project/notes.yaml", direct=True)

    return run


def test_it_runs_after_the_built_in_rules_and_before_redaction(run, cli):
    result = run()
    assert "a+b [email]" in tokenloom.documents(result.ref, split="all")
    assert (result.corpus.dropped, result.corpus.changed["function"]) == ({"function": 1}, 101)
    assert cli("inspect", "project/notes.yaml", "--json").json["dropped"] == {"function": 1}


def test_a_change_of_its_source_cleans_again(run, cli):
    first, same, other = run(), run(), run(" -" * 500)
    assert [result.work.files_read for result in (first, same, other)] == [1, 0, 1]
    assert "a" + " -" * 500 + "b [email]" in cli("inspect", "project/notes.yaml", "--dump").out
    assert first.to_dict()["clean"]["function_sha256"] == sha256(SOURCE.format("+").encode()).hexdigest()


@pytest.mark.parametrize(
    ("text", "message"),
    [("raise ann@example.org", r"raised KeyError \(cleaning.py, line 4\)"), ("seven", "returned a int")],
)
def test_what_goes_wrong_in_it_is_a_bad_record(run, store, text, message):
    write_jsonl("project/data/b.jsonl", ["fine", text])
    with pytest.raises(tokenloom.InputError, match=rf"b\.jsonl, line 2: team.cleaning:scrub {message}"):
        run()
    [rejects] = run(on_error="skip").corpus.rejects
    assert b"example.org" not in store.get(rejects)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("team.cleaning:scrubb", "Did you mean 'scrub'"),
        ("absent:f", "no module 'absent'"),
        ("cleaning.py:f", "name a module"),
    ],
)
def test_one_that_cannot_be_found_is_refused(run, function, message):
    with pytest.raises(tokenloom.InputError, match=message):
        run(function=function)


@pytest.mark.slow
def test_tokenize_applies_it_or_refuses_and_a_lookup_never_imports_it(run):
    run()
    write_jsonl("new.jsonl", ["keep", "drop"])
    arguments = ["tokenize", "notes", "ids", "--on", "new.jsonl", "--direct", "--json"]
    assert command(*arguments).json["corpus"]["dropped"] == {"function": 1}
    Path("project/team/cleaning.py").write_text("open('imported', 'w')")
    assert "is not the source that was recorded" in command(*arguments).err
    assert (command("show", "notes").status, Path("imported").exists()) == (0, False)


HELPED = """
import functools, pathlib
import helper

@functools.cache
def names():
    return (pathlib.Path(__file__).parent / "names.txt").read_text().split()

def scrub(text):
    print("cleaning")
    for name in names():
        text = text.replace(name, helper.MARK)
    return None if text.startswith(helper.DROPPED) else text
"""


def project(folder, mark="[name]", names="Ann", dropped="no such start"):
    """Writes only the files that differ. Returns its domain file."""
    domain = {"domain": folder, "sources": "../data", "clean": {"function": "rules:scrub"}}
    files = {"rules.py": HELPED, "helper.py": f"MARK, DROPPED = {mark!r}, {dropped!r}", "names.txt": names}
    Path(folder).mkdir(exist_ok=True)
    for name, content in {**files, "domain.yaml": json.dumps(domain)}.items():
        if not Path(folder, name).exists() or Path(folder, name).read_text() != content:
            Path(folder, name).write_text(content)
    return f"{folder}/domain.yaml"


def endings(reference):
    return {text.partition("|")[2] for text in tokenloom.documents(reference, split="all")}


@pytest.fixture
def signed(cli):
    write_jsonl("data/a.jsonl", [f"{'Even' if at % 2 else 'Odd'} {text}|Ann Bob" for at, text in enumerate(prose(200))])


def test_an_edit_to_a_module_that_it_imports_or_a_list_that_it_reads_cleans_again(signed):
    assert endings(tokenloom.run(project("a"), direct=True).ref) == {"[name] Bob"}
    Path("a/unrelated.txt").write_text("This is not read.")
    assert tokenloom.run(project("a"), direct=True).work.files_read == 0
    assert endings(tokenloom.run(project("a", names="Ann Bob"), direct=True).ref) == {"[name] [name]"}
    result = tokenloom.run(project("a", names="Ann Bob", mark="[gone]"), direct=True)
    assert endings(result.ref) == {"[gone] [gone]"}
    assert set(result.corpus.function_files) == {"rules.py", "helper.py", "names.txt"}
    project("a", names="Ann", mark="[gone]")
    with pytest.raises(tokenloom.InputError, match=r"names\.txt is not the source that was recorded"):
        tokenloom.tokenize(result.ref, "ids", on="data", direct=True)


def test_force_never_changes_an_older_versions_corpus(signed, monkeypatch):
    Path(project("a")).with_name("helper.py").write_text("import os\nMARK, DROPPED = '', os.environ['DROPPED']")
    for dropped in ("nothing", "Even"):  # no file says that it does otherwise now
        monkeypatch.setenv("DROPPED", dropped)
        tokenloom.run("a/domain.yaml", direct=True, force=True)
    assert [len(list(tokenloom.documents(f"a@v{number}", split="all"))) for number in (1, 2)] == [200, 100]


@pytest.mark.slow
def test_a_dask_worker_takes_each_domains_own_helper(signed):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster:
        for folder, mark in (("a", "[one]"), ("b", "[two]"), ("a", "[six]")):
            result = tokenloom.run(project(folder, mark), direct=True, dask=cluster.scheduler_address)
            assert endings(result.ref) == {f"{mark} Bob"}


def test_a_childs_function_is_looked_for_beside_the_child(signed):
    project("parent", mark="[parent]")
    child = {"extends": "../parent/domain.yaml", "domain": "child", "clean": {"function": "rules:scrub"}}
    Path(project("child", mark="[child]")).write_text(json.dumps(child))
    assert endings(tokenloom.run("child/domain.yaml", direct=True).ref) == {"[child] Bob"}


def test_what_it_prints_does_not_spoil_json(signed):
    result = command("run", project("a"), "--direct", "--json")
    assert (result.json["status"], "cleaning" in result.err) == ("registered", True)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("raise ValueError(text.upper())", "raised ValueError (rules.py"),
        ("raise ValueError('too odd')", "raised ValueError: too odd"),
        ("__import__('sys').exit(0)", "raised SystemExit"),
        ("__import__('os')._exit(0)", "ended its process"),
    ],
)
def test_whatever_it_raises_fails_the_run_and_quotes_no_text(signed, cli, store, body, said):
    Path(project("a")).with_name("rules.py").write_text(f"def scrub(text):\n    {body}")
    result = cli("run", "a/domain.yaml", "--direct")
    assert (result.status, said in result.err) == (2, True)
    assert "ann bob" not in (result.err + str(files_in(store.url))).lower()
