"""The manual's examples run, its links lead somewhere, and its reference is that of the code."""

import csv
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml
from support import ROOT, prose, write_jsonl

from tokenloom.cli import app
from tokenloom.config.spec import Domain

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/guides/*.md"))]
REFERENCE = ROOT / "docs/reference"
SCHEMA = json.loads((REFERENCE / "tokenloom.schema.json").read_text())


@pytest.fixture
def files(cli):
    """Those that the examples name."""
    for name in ("notes.jsonl", "data/a.jsonl"):
        write_jsonl(name, prose(600))
    Path("terms.txt").write_text("banana\n")
    with open("reviews.csv", "w", newline="") as file:
        csv.writer(file).writerows([["Title", "Body"], prose(2)])
    languages = dict(enumerate(["eng_Latn", "deu_Latn", "hin_Deva"]))
    pages = [{"lang": name[:3], "text": text} for number, name in languages.items() for text in prose(300, 1, number)]
    Path("pages.jsonl").write_text("\n".join(map(json.dumps, pages)))
    for seed, split in enumerate(["dev", "devtest"], 2):
        Path("flores", split).mkdir(parents=True)
        for number, name in languages.items():
            Path("flores", split, f"{name}.{split}").write_text("\n".join(prose(40, seed, number)))


def without_figures(line):
    return re.sub(r"[\d.,]+", "0", line).split()[:4]


def examples_in(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text())


def has_something_to_check(page):
    checked = (block for language, block in examples_in(page) if language != "text")
    return any("tokenloom" in block or "domain:" in block for block in checked)


def test_only_these_pages_have_no_example_to_check():
    unchecked = {page.name for page in MANUAL if not has_something_to_check(page)}
    assert unchecked == {"architecture.md", "glossary.md", "performance.md"}


def test_the_readmes_sample_run_is_the_tutorials():
    [sample] = [block for language, block in examples_in(ROOT / "README.md") if language == "text"]
    assert sample in (ROOT / "docs/tutorial.md").read_text()


@pytest.mark.parametrize("page", list(filter(has_something_to_check, MANUAL)), ids=lambda page: page.name)
def test_examples_run(page, cli, hub, files, prefect_server):
    printed = ""
    for language, block in examples_in(page):
        for line in re.findall(r"(?m)^[^#\n].*", block) if language in ("sh", "shell") else ():
            program, *arguments = shlex.split(line, comments=True)
            if language == "shell":
                if program == "tokenloom":
                    typer.main.get_command(app).commands[arguments[0]].make_context(arguments[0], arguments[1:])
            elif program == "tokenloom":
                for name in re.findall(r"(?:openai-community|google-bert|HuggingFaceTB)/\S+", line):
                    hub(name)
                result = cli(*arguments)
                assert result.status == 0, (line, result.err)
                printed = re.sub(r',\s+store="[^"]*"', "", result.out)  # the manual's reader has the default store
            else:
                path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
                subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path})
        if language == "python":
            exec(block, {})
        elif language == "yaml":
            settings = yaml.safe_load(block)
            jsonschema.validate(settings, SCHEMA)
            Domain.parse({key: value for key, value in settings.items() if key != "extends"})
            if named := re.match(r"# (\S+\.yaml)", block):
                Path(named[1]).write_text(block)
        elif language == "text" and page.name == "tutorial.md":
            shown = [line for line in block.splitlines() if not re.match(r" +(…|Example|Warning)", line)]
            found = list(map(without_figures, printed.splitlines()))
            assert [line for line in shown if without_figures(line) not in found] == []


def test_links_lead_to_a_page_and_a_heading():
    pages = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *REFERENCE.glob("*.md")]
    links = [(page, *link) for page in pages for link in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text())]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        heading = rf"(?im)^#+ {anchor.replace('-', '[ -]')}$"
        assert not anchor or re.search(heading, target.read_text()), (page.name, anchor)


def test_the_reference_is_that_of_the_code():
    for name, text in runpy.run_path(str(REFERENCE / "generate.py"))["files"]().items():
        assert (REFERENCE / name).read_text() == text, "Run `make reference`."


def test_the_schema_takes_the_example_domains_and_refuses_a_wrong_key(cli):
    cli("init", "notes")
    assert json.loads(Path("tokenloom.schema.json").read_text()) == SCHEMA
    for path in (Path("notes.yaml"), *ROOT.glob("deployments/domains/*.yaml")):
        jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"domain": "notes", "tokenizer": {"vocabsize": 500}}, SCHEMA)
