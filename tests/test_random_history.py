"""A random history against a simple model of the store. After each step, all that reports on it must agree."""

import json
import random
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from support import prose, write_jsonl

import tokenloom
from tokenloom.dashboard.app import create_app

STEPS = ["retrain"] * 3 + [
    "again",
    "fail",
    "sweep",
    "bad sweep",
    "promote",
    "promote",
    "rollback",
    "withdraw",
    "rule",
    "gc",
]
# Each is one pre-token in one document, and a redaction leaves one document for all, so no rule changes a tokenizer.
SECRETS = ["XQ" + letter * 5 for letter in "ABCDEFGH"]


@dataclass
class Model:
    secrets: list = field(default_factory=list)  # for each version, how many had been redacted
    production: list = field(default_factory=list)  # the last is in use; a rollback takes it off
    staging: int = 0
    withdrawn: set = field(default_factory=set)
    failed: set = field(default_factory=set)
    erased: int = 0
    rules: int = 0  # in the domain file
    rules_in_last_run: int = 0

    @property
    def usable(self):
        return [number for number in range(1, len(self.secrets) + 1) if number not in self.withdrawn]

    @property
    def aliases(self):
        found = {"latest": max(self.usable), "production": self.production[-1], "staging": self.staging}
        return {alias: number for alias, number in found.items() if number not in self.withdrawn}


class History:
    def __init__(self, cli, chance):
        self.cli, self.chance, self.model = cli, chance, Model()

    def _flow(self, command, kind, source="data", *options):
        model = self.model
        domain = {
            **{"domain": "notes", "sources": source, "gates": {"min_gain": -1}},
            "tokenizer": {"vocab_size": 300 + len(model.secrets), "min_documents": 2},
            "clean": {"redact_patterns": SECRETS[: model.rules]},
        }
        Path("notes.yaml").write_text(json.dumps(domain))
        result = self.cli(command, "notes.yaml", "--direct", "--json", *options)
        assert result.status == (0 if source == "data" else 2)
        (model.failed.discard if source == "data" else model.failed.add)(kind)
        model.rules_in_last_run = model.rules if source == "data" else model.rules_in_last_run
        return result.json

    def retrain(self):
        model = self.model
        model.secrets.append(model.rules)
        assert self._flow("run", "run")["version"] == len(model.secrets)
        model.staging, model.production = len(model.secrets), model.production or [1]

    def again(self):
        assert self._flow("run", "run")["status"] == "unchanged"

    def fail(self):
        self._flow("run", "run", "nowhere")

    def sweep(self):
        self._flow("sweep", "sweep", "data", "--sizes", "300")

    def bad_sweep(self):
        self._flow("sweep", "sweep", "nowhere")

    def promote(self):
        model, number = self.model, self.chance.randint(1, len(self.model.secrets))
        assert self.cli("promote", f"notes@v{number}", "--breaking").status == (2 if number in model.withdrawn else 0)
        if number not in (*model.withdrawn, model.production[-1]):
            model.production.append(number)

    def rollback(self):
        *earlier, current = self.model.production
        while earlier and earlier[-1] in (current, *self.model.withdrawn):
            earlier.pop()
        assert self.cli("rollback", "notes").status == (0 if earlier else 2)
        self.model.production = earlier or self.model.production

    def withdraw(self):
        is_in_use = (number := self.chance.randint(1, len(self.model.secrets))) == self.model.production[-1]
        assert self.cli("withdraw", f"notes@v{number}", "--reason", "why").status == (2 if is_in_use else 0)
        self.model.withdrawn |= set() if is_in_use else {number}

    def rule(self):
        self.model.rules += 1
        self.again()

    def gc(self):
        model, kept = self.model, self.chance.randint(0, 3)
        found = self.cli("gc", "--keep-text", kept, "--delete", "--json").json
        model.erased = max(model.erased, len(model.secrets) - kept)
        is_stale = any(rules < model.rules_in_last_run for rules in model.secrets[model.erased :])
        assert ("text_kept" in found["warning_kinds"]) == is_stale
        assert self.cli("verify").status == 0


def check(model, cli, client):
    result = cli("status", "--json")
    [domain] = result.json["domains"]
    assert {it["message"].split()[2] for it in domain["problems"]} == model.failed
    assert (result.status, domain["aliases"]) == (4 if model.failed else 0, model.aliases)
    assert client.get("/api/domains").json() == [
        {"name": "notes", "versions": len(model.secrets), "aliases": model.aliases}
    ]
    assert f'kind="failed"}} {float(bool(model.failed))}' in client.get("/metrics").text
    assert client.get("/").text.count("The last ") == len(model.failed)
    for alias, number in model.aliases.items():
        assert tokenloom.Registry().resolve(f"notes@{alias}").version == number
        assert client.get(f"/api/resolve/notes@{alias}").json()["version"] == number
    for number, rules in enumerate(model.secrets, 1):
        ref, is_usable = f"notes@v{number}", number not in model.withdrawn
        assert (
            client.get(f"/api/files/{ref}/tokenizer.json").is_success
            == (cli("encode", ref, "a").status == 0)
            == is_usable
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                held = set(tokenloom.documents(ref, split="all")) & set(SECRETS)
        except tokenloom.InputError:
            held = None
        assert held == (None if number <= model.erased else set(SECRETS[rules:]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_status_lookups_and_the_api_agree_with_the_model(cli, store, seed):
    write_jsonl("data/a.jsonl", prose(300))
    write_jsonl("data/b.jsonl", SECRETS)
    history, client = History(cli, chance := random.Random(seed)), TestClient(create_app(store), "http://localhost")
    for step in ["retrain", "retrain", *chance.sample(STEPS * 3, 3 * len(STEPS))]:
        getattr(history, step.replace(" ", "_"))()
        check(history.model, cli, client)
