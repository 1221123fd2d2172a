"""What needs attention, in `status` and for Prometheus."""

import json
import re
from datetime import timedelta

import pytest
import yaml
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from support import ROOT, flip_a_byte, prose

import tokenloom
from tokenloom.config.spec import Domain
from tokenloom.dashboard.app import create_app
from tokenloom.maintenance import status
from tokenloom.pipeline import domains
from tokenloom.records.base import now
from tokenloom.registry import runs


def kinds(cli):
    result = cli("status", "--json")
    found = [problem["kind"] for domain in result.json["domains"] for problem in domain["problems"]]
    assert result.status == (4 if found else 0)
    return found


def later(monkeypatch, **span):
    monkeypatch.setattr(status, "now", lambda: now() + timedelta(**span))


def test_status_follows_a_failure_a_guard_and_damage(three, direct, cli, tmp_path):
    assert kinds(cli) == []
    cli("train", "notes", "nowhere", "--direct")
    assert kinds(cli) == ["failed"]
    assert "nowhere does not exist" in cli("status", "notes").out
    held = direct(prose(100))
    assert kinds(cli) == ["held_back"]
    tokenloom.Registry().promote(held.ref, breaking=True)
    assert kinds(cli) == []
    flip_a_byte(max((tmp_path / "store/domains/notes/aliases").iterdir()))
    assert kinds(cli) == ["damaged"]
    assert cli("status", "--store", "typo").status == 2


def test_a_run_that_beats_and_never_ends_is_stuck(three, cli, store, monkeypatch):
    (journal := runs.RunJournal(store, "notes", None)).start()
    assert kinds(cli) == []
    later(monkeypatch, minutes=61)
    assert kinds(cli) == ["stuck"]
    journal.finish(status="swept")


@pytest.mark.parametrize("schedule", [{"interval": "1d"}, {"cron": "0 3 * * *", "timezone": "Asia/Tokyo"}], ids=str)
def test_a_schedule_is_overdue_a_quarter_of_an_hour_after_its_time(cli, store, monkeypatch, schedule):
    resolved = domains.resolve(Domain.parse({"domain": "notes", "sources": ["data"], "schedule": schedule}))
    domains.deploy(store, domains.stamped(store, resolved))
    due = status.status(store).domains[0].next_run
    if "cron" in schedule:
        assert (due.hour, due.minute) == (18, 0)
        assert timedelta(0) < due - now() <= timedelta(days=1)
    else:
        assert abs(due - now() - timedelta(days=1)) < timedelta(minutes=1)
    for minutes, expected in ((14, []), (16, ["overdue"])):
        later(monkeypatch, seconds=(due - now()).total_seconds(), minutes=minutes)
        assert kinds(cli) == expected


def test_metrics_say_what_status_says_and_have_all_that_the_alerts_use(three, cli, store, tmp_path):
    resolved = domains.resolve(Domain.parse({"domain": "notes", "sources": ["data"], "schedule": {"interval": "1d"}}))
    domains.deploy(store, domains.stamped(store, resolved))
    cli("train", "notes", "nowhere", "--direct")
    client = TestClient(create_app(store, "secret"), base_url="http://10.0.0.5")
    assert (client.get("/healthz").status_code, client.get("/metrics").status_code) == (200, 401)
    families = text_string_to_metric_families(client.get("/metrics", auth=("", "secret")).text)
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value for family in families for sample in family.samples
    }
    assert [samples["tokenloom_attention", *sorted([kind, "notes"])] for kind in ("failed", "stuck")] == [1, 0]
    assert samples["tokenloom_alias_version", "notes", "staging"] == 3
    rules = yaml.safe_load((ROOT / "infra/alerts.yaml").read_text())["groups"][0]["rules"]
    assert set(re.findall(r"tokenloom_\w+", " ".join(rule["expr"] for rule in rules))) <= {name for name, *_ in samples}
    (tmp_path / "store/format.json").write_text(json.dumps({"format": 99}))
    assert client.get("/healthz").status_code == 503
