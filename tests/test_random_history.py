"""A random history against a simple model of the store. After each step, all that reports on it must agree."""

import json
import os
import random
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from support import flip_a_byte, prose, write_jsonl

import tokenloom
from tokenloom.dashboard.app import create_app

STEPS = [
    *("retrain", "retrain", "twin", "twin", "again", "fail", "sweep", "bad_sweep"),
    *("promote", "promote", "rollback", "withdraw", "rule", "gc", "live_text", "live_text", "damage"),
]
# Each is one pre-token in one document, and a redaction leaves one document for all, so no rule changes a tokenizer.
SECRETS = ["XQ" + letter * 5 for letter in "ABCDEFGH"]


@dataclass
class Model:
    """Versions of one size are twins, so a size stands for a fingerprint."""

    sizes: list = field(default_factory=list)  # for each version
    secrets: list = field(default_factory=list)  # for each version, how many had been redacted
    production: list = field(default_factory=list)  # the last is in use; a rollback takes it off
    staging: int = 0
    withdrawn_sizes: set = field(default_factory=set)
    rolled_back_sizes: set = field(default_factory=set)
    drifted_size: int = 0  # that was in production when the last monitor met drifted text
    failed: set = field(default_factory=set)
    erased: int = 0
    rules: int = 0  # in the domain file
    rules_in_last_run: int = 0

    def size_of(self, number):
        return self.sizes[number - 1]

    def is_withdrawn(self, number):
        return self.size_of(number) in self.withdrawn_sizes

    @property
    def numbers(self):
        return range(1, len(self.sizes) + 1)

    @property
    def size_in_use(self):
        return self.size_of(self.production[-1])

    @property
    def aliases(self):
        latest = max(number for number in self.numbers if not self.is_withdrawn(number))
        found = {"latest": latest, "production": self.production[-1], "staging": self.staging}
        return {alias: number for alias, number in found.items() if not self.is_withdrawn(number)}

    @property
    def problems(self):
        return sorted(["failed"] * len(self.failed) + ["drift"] * (self.drifted_size == self.size_in_use))


class History:
    def __init__(self, cli, client, store, chance):
        self.cli, self.client, self.store, self.chance, self.model = cli, client, store, chance, Model()
        self.live_files = 0

    def _flow(self, command, kind, source="data", *options):
        model = self.model
        domain = {
            **{"domain": "notes", "sources": source, "gates": {"min_gain": -1}, "monitor": {"sources": "live"}},
            "tokenizer": {"vocab_size": model.sizes[-1], "model_max_length": len(model.sizes), "min_documents": 2},
            "clean": {"redact_patterns": SECRETS[: model.rules]},
        }
        Path("notes.yaml").write_text(json.dumps(domain))
        result = self.cli(command, "notes.yaml", "--direct", "--json", *options)
        assert result.status == (0 if source == "data" else 2)
        (model.failed.discard if source == "data" else model.failed.add)(kind)
        if source == "data" and kind != "monitor":
            model.rules_in_last_run = model.rules
        return result.json

    def _register(self, size):
        model = self.model
        model.sizes.append(size)
        model.secrets.append(model.rules)
        assert self._flow("run", "run")["version"] == len(model.sizes)
        if size not in model.withdrawn_sizes | model.rolled_back_sizes:
            model.staging = len(model.sizes)
        model.production = model.production or [1]

    def retrain(self):
        self._register(max(self.model.sizes, default=300) + 1)

    def twin(self):
        self._register(self.chance.choice(self.model.sizes))

    def again(self):
        assert self._flow("run", "run")["status"] == "unchanged"

    def fail(self):
        self._flow("run", "run", "nowhere")

    def sweep(self):
        self._flow("sweep", "sweep", "data", "--sizes", "300")

    def bad_sweep(self):
        self._flow("sweep", "sweep", "nowhere")

    def promote(self):
        model, number = self.model, self.chance.choice(self.model.numbers)
        assert self.cli("promote", f"notes@v{number}", "--breaking").status == (2 if model.is_withdrawn(number) else 0)
        if not model.is_withdrawn(number) and number != model.production[-1]:
            model.production.append(number)
            model.rolled_back_sizes.discard(model.size_in_use)

    def rollback(self):
        model = self.model
        *earlier, current = model.production
        while earlier and (earlier[-1] == current or model.is_withdrawn(earlier[-1])):
            earlier.pop()
        assert self.cli("rollback", "notes").status == (0 if earlier else 2)
        if earlier:
            model.production = earlier
            model.rolled_back_sizes = (model.rolled_back_sizes | {model.size_of(current)}) - {model.size_in_use}

    def withdraw(self):
        model, number = self.model, self.chance.choice(self.model.numbers)
        is_in_use = model.size_of(number) == model.size_in_use
        assert self.cli("withdraw", f"notes@v{number}", "--reason", "why").status == (2 if is_in_use else 0)
        if not is_in_use:
            model.withdrawn_sizes.add(model.size_of(number))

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

    def live_text(self):
        self.live_files += 1
        has_drifted, texts = self.chance.random() < 0.7, prose(100, seed=self.live_files)
        path = write_jsonl(f"live/{self.live_files}.jsonl", map(str.upper, texts) if has_drifted else texts)
        os.utime(path, (self.live_files,) * 2)
        assert self._flow("monitor", "monitor")["has_drifted"] == has_drifted
        self.model.drifted_size = self.model.size_in_use if has_drifted else 0

    def damage(self):
        """A record is damaged, looked at from all sides, and restored."""
        records = (Path(self.store.url, "domains/notes", kind).iterdir() for kind in ("versions", "aliases"))
        path = self.chance.choice(sorted(path for paths in records for path in paths))
        flip_a_byte(path)
        assert "damaged" in problems_in_every_view(self.cli, self.client)
        for kind in ("versions", "runs", "history"):
            assert self.client.get(f"/api/domains/notes/{kind}").is_success
        flip_a_byte(path)


def problems_in_every_view(cli, client):
    result = cli("status", "--json")
    [domain], metrics = result.json["domains"], client.get("/metrics").text
    kinds = sorted(problem["kind"] for problem in domain["problems"])
    assert result.status == (4 if kinds else 0)
    assert client.get("/api/status").json() == result.json
    for kind, words in {"failed": "The last ", "drift": "has drifted", "damaged": "is damaged:"}.items():
        assert f'kind="{kind}"}} {float(kind in kinds)}' in metrics
        assert (words in client.get("/").text) == (kind in kinds)
    return kinds


def check(model, cli, client):
    assert problems_in_every_view(cli, client) == model.problems
    [domain] = cli("status", "--json").json["domains"]
    assert {
        problem["message"].split()[2] for problem in domain["problems"] if problem["kind"] == "failed"
    } == model.failed
    assert domain["aliases"] == model.aliases
    shown = cli("show", f"notes@v{domain['candidate']}", "--json").json
    assert (shown["recommendation"], shown["problems"]) == (domain["recommendation"], domain["problems"])
    assert client.get("/api/domains").json() == [
        {"name": "notes", "versions": len(model.sizes), "aliases": model.aliases}
    ]
    for alias, number in model.aliases.items():
        assert tokenloom.Registry().resolve(f"notes@{alias}").version == number
        assert client.get(f"/api/resolve/notes@{alias}").json()["version"] == number
    marks = [(bool(each.withdrawn), bool(each.rollback)) for each in tokenloom.Registry().versions("notes")]
    assert marks == [(size in model.withdrawn_sizes, size in model.rolled_back_sizes) for size in model.sizes]
    for number, rules in enumerate(model.secrets, 1):
        ref, is_usable = f"notes@v{number}", not model.is_withdrawn(number)
        assert client.get(f"/api/files/{ref}/tokenizer.json").is_success == is_usable
        try:
            with warnings.catch_warnings(action="ignore"):
                held = set(tokenloom.documents(ref, split="all")) & set(SECRETS)
        except tokenloom.InputError:
            held = None
        assert held == (None if number <= model.erased else set(SECRETS[rules:]))
    number = len(model.sizes)
    assert (cli("encode", f"notes@v{number}", "a").status == 0) == (not model.is_withdrawn(number))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_status_lookups_and_the_api_agree_with_the_model(cli, store, seed):
    write_jsonl("data/a.jsonl", prose(300))
    write_jsonl("data/b.jsonl", SECRETS)
    chance, client = random.Random(seed), TestClient(create_app(store), "http://localhost")
    history = History(cli, client, store, chance)
    for step in ["retrain", "retrain", *chance.sample(STEPS * 2, 2 * len(STEPS))]:
        getattr(history, step)()
        check(history.model, cli, client)
