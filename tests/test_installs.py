"""The light client and the full package, installed from a git URL as users do, with no versions pinned."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, prose, train, write_jsonl

import tokenloom

pytestmark = pytest.mark.slow
UV = [sys.executable, "-m", "uv", "-q"]
TEXTS = ["  led by spaces", *prose(5), "Zoë, 9° 中文 <|endoftext|>\n"]
LOOKUP = """
import json, sys, tokenloom
texts, found = json.loads(sys.argv[1]), {}
for name in sys.argv[2:]:
    tokenizer = tokenloom.Tokenizer.load(name)
    ids = tokenizer.encode_batch(texts, add_special_tokens=True)
    decoded = [tokenizer.decode(tokenizer.encode(text)) for text in texts[:2]]
    found[name] = [ids, tokenizer.tokenize(texts[0]), decoded, len(tokenizer), tokenizer.pad_token_id]
    tokenizer.save(f"saved-{len(found)}")
registry = tokenloom.Registry()
found["registry"] = [str(lookup("notes")) for lookup in (registry.resolve, registry.runs, registry.history)]
found["model"] = [registry.resolve("./model").ref, len(tokenloom.Tokenizer.load("notes", model="./model"))]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("git") / "source"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "data", "__pycache__"))
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm test"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return f"git+{folder.as_uri()}"


def install(folder, *requirements, python=sys.executable):
    subprocess.run([*UV, "venv", "--allow-existing", "--python", python, folder], check=True)
    subprocess.run([*UV, "pip", "install", "--python", folder / "bin/python", *requirements], check=True)
    return folder / "bin/python"


def output(python, *arguments):
    isolated = [] if python == sys.executable else ["-I"]
    done = subprocess.run([python, *isolated, *arguments], capture_output=True, text=True)
    return done.stdout or done.stderr


def digest_of_a_flow(python, folder, *arguments):
    """With the embedded Prefect server, and a store of its own."""
    command = [Path(python).with_name("tokenloom"), "train", "notes", *arguments, "--vocab-size", "500", "--json"]
    settings = {name: value for name, value in os.environ.items() if name not in ("PREFECT_API_URL", "PYTHONPATH")}
    settings |= {"PREFECT_HOME": str(folder / "prefect"), "TOKENLOOM_STORE": str(folder / "other")}
    return json.loads(subprocess.check_output(command, env=settings))["digest"]


@pytest.fixture
def version(cli, tmp_path):
    source = write_jsonl(tmp_path / "notes.jsonl", prose(400))
    return tokenloom.run({"domain": "notes", "sources": source}, vocab_size=500, direct=True)


@pytest.mark.parametrize("tokenizers", ["tokenizers>=1", "tokenizers<1"])
def test_the_client_is_small_and_gives_the_same_ids(repository, version, hub, tmp_path, tokenizers):
    python = install(tmp_path / "venv", f"{repository}#subdirectory=client", tokenizers)
    assert sum(path.stat().st_size for path in (tmp_path / "venv/lib").rglob("*")) < 80e6
    names = ["notes", hub("openai-community/gpt2")]
    for algorithm in ("superword", "wordpiece", "unigram", "char"):
        train(vocab_size=500, algorithm=algorithm).save(algorithm)
        names.append(f"./{algorithm}")
    train(vocab_size=500, add_prefix_space=True).save("spaced")
    names.append("./spaced")
    tokenloom.load("notes").save_pretrained("model")
    expected = json.loads(output(sys.executable, "-c", LOOKUP, json.dumps(TEXTS), *names))
    assert output(python, "-c", LOOKUP, json.dumps(TEXTS), *names).strip() == json.dumps(expected)
    assert (expected["model"], expected["./spaced"][2][1]) == (["notes@v1", 500], TEXTS[1])
    assert tokenloom.load("./saved-2")(TEXTS)["input_ids"] == expected[names[1]][0]

    for call in ("train(texts=['a'])", "run('a.yaml')", "load('notes')", "Registry().promote('notes')"):
        assert 'pip install "git+URL"' in output(python, "-c", f"import tokenloom; tokenloom.{call}"), call
    assert 'pip install "git+URL"' in output(python, "-m", "tokenloom", "list")
    assert "tokenloom-client[s3]" in output(python, "-c", "import tokenloom; tokenloom.Registry('s3://a/b').domains()")


def test_the_full_package_runs_on_the_newest_python_and_beside_the_client(repository, version, tmp_path, missing):
    if not (newest := os.environ.get("TOKENLOOM_NEWEST_PYTHON")):
        missing("TOKENLOOM_NEWEST_PYTHON is not set")
    python = install(tmp_path / "venv", repository, f"{repository}#subdirectory=client", python=newest)
    claimed = (ROOT / "pyproject.toml").read_text().rpartition("Python :: ")[2].partition('"')[0]
    assert output(python, "--version").startswith(f"Python {claimed}.")
    assert digest_of_a_flow(python, tmp_path, "notes.jsonl") == version.digest
    for name in ("tokenloom", "tokenloom-client"):
        assert (
            output(python, "-c", f"import importlib.metadata as m; print(m.version('{name}'))")
            == f"{tokenloom.__version__}\n"
        )

    subprocess.run([*UV, "pip", "uninstall", "--python", python, "tokenloom-client"], check=True)
    assert "notes@v1" in output(python, "-m", "tokenloom", "list", "notes")
    shutil.rmtree(tmp_path / "venv")


def test_a_whole_flow_runs_on_the_lowest_declared_versions(second_build, repository, version, tmp_path):
    lowest = ["--resolution", "lowest-direct", "--requirements", ROOT / "pyproject.toml"]
    python = install(tmp_path / "venv", *lowest)
    install(tmp_path / "venv", "--no-deps", repository)
    with open(tmp_path / "notes.warc", "wb") as file:
        for text in map(str.encode, prose(400)):
            header = b"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: urn:a\r\nContent-Length: %d\r\n" % len(
                text
            )
            file.write(b"%s\r\n%s\r\n\r\n" % (header, text))
    assert digest_of_a_flow(python, tmp_path, "notes.warc") == version.digest
    shutil.rmtree(tmp_path / "venv")
