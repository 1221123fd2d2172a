"""The manual's examples run, and its links lead somewhere."""

import csv
import re
import shlex

import pytest
import typer
import yaml
from support import ROOT, prose, write_jsonl

from tokenloom.cli import app
from tokenloom.config.spec import Domain

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(block):
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines() if line.startswith("tokenloom ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, cli, hub, prefect_server, tmp_path):
    for name in ("notes.jsonl", "data/a.jsonl"):
        write_jsonl(tmp_path / name, prose(600))
    (tmp_path / "terms.txt").write_text("banana\n")
    with open(tmp_path / "reviews.csv", "w", newline="") as file:
        csv.writer(file).writerows([["Title", "Body"], prose(2)])
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text()):
        if language == "sh":
            for name in re.findall(r"(?:openai-community|google-bert)/\S+", block):
                hub(name)
            for arguments in commands(block):
                assert (result := cli(*arguments)).status == 0, (arguments, result.err)
        elif language == "shell":
            for name, *arguments in commands(block):
                typer.main.get_command(app).commands[name].make_context(name, arguments)
        elif language == "python":
            exec(block, {})
        elif language == "yaml":
            Domain.parse(yaml.safe_load(block))


def test_links_lead_to_a_page_and_a_heading():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text())]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', ' ')}$", target.read_text()), (
            page.name,
            anchor,
        )
