"""What a person reads in the terminal."""

import os
import subprocess
from pathlib import Path

import pytest
import typer
from support import TOKENLOOM, prose, train, write_jsonl

import tokenloom
from tokenloom.cli import app
from tokenloom.cli.help import COMMAND_GROUPS
from tokenloom.evaluation.advice import looks_like_code

BASELINE = "./a/baseline/whose/path/is/much/longer/than/a/column/can/be"


@pytest.fixture
def run(cli):
    write_jsonl("data/a.jsonl", [*prose(900), *prose(5), " "], lang="a")
    train(vocab_size=400).save(BASELINE)

    def run(size, *more):
        lines = cli(
            "train", "notes", "data", "--vocab-size", size, "--baseline", BASELINE, "--direct", *more
        ).out.splitlines()
        lines = [line for line in lines if not line.startswith("  Warning")]
        assert (len(lines) <= 14, max(map(len, lines)) <= 120) == (True, True), "\n".join(lines)
        return {line.split()[0]: " ".join(line.split()[1:]) for line in lines}

    return run


def test_a_summary_leads_with_the_decision(run, cli):
    run(500), run(600)
    third = run(700)
    assert list(third)[:2] == ["Registered", "Recommendation"]
    gain = tokenloom.Registry().resolve("notes@v3").comparisons[0].gain.value
    assert third["Recommendation"].startswith(f"Promote v3. It needs {gain:.1%} fewer tokens")
    assert (third["Safe?"][:11], third["Dropped"]) == ("Append-only", "5 duplicate, 1 empty")
    assert cli(*third["Take"].split()[2:]).status == 0
    assert cli("rollback", "notes", "--reason", "slow").status == 0
    again = run(700)
    assert (again["Rolled"].endswith(": slow"), "Take" in again) == (True, False)
    assert ("Rolled back" in cli("show", "notes@v3").out, "v3 was rolled back" in cli("status").out) == (True, True)


def test_a_worse_version_is_not_offered_and_its_summary_still_fits(run):
    run(700)
    worse = run(500, "--lowercase", "--sample", 0.7, "--holdout", 0.2, "--store", Path("store").absolute())
    assert (worse["Recommendation"], worse["Safe?"][:3]) == ("Keep v1. v2 is held back by min_gain, max_shrink.", "No,")
    assert ("Take" in worse, "more" in worse["v1"]) == (False, True)


def test_help_has_every_command_once_under_a_heading(cli):
    assert sorted(" ".join(COMMAND_GROUPS.values()).split()) == sorted(typer.main.get_command(app).commands)
    assert "Run on a schedule:\n  serve" in cli("--help").out
    assert "Start from a base:\n  --base" in cli("train", "--help").out


def test_a_shell_can_complete_commands_and_options():
    for typed, expected in (("tokenloom ro", b"rollback"), ("tokenloom train --bal", b"--balance")):
        asked = {"_TOKENLOOM_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
        assert subprocess.run(TOKENLOOM, env=os.environ | asked, capture_output=True).stdout.split() == [expected]


def test_report_replaces_only_a_report(three, cli):
    Path("mine.html").write_text("<!doctype html><title>Mine</title>")
    assert [cli("report", "notes", name).status for name in ("r.html", "r.html", "mine.html", "data/a.jsonl")] == [
        0,
        0,
        2,
        2,
    ]
    assert Path("mine.html").read_text() == "<!doctype html><title>Mine</title>"


def test_code_is_told_from_indented_prose(real):
    assert looks_like_code([path.read_text() for path in Path(os.__file__).parent.glob("[a-c]*.py")])
    assert not any(looks_like_code(real(name)) for name in ("medical/medquad", "legal/us_code_sections"))
