"""Tokenloom as users run it: from a built wheel, outside the checkout, with Prefect's own commands."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from prefect_api import rest
from stack import Process, Stack, free_port, module, wait_until
from support import ROOT, TOKENLOOM, command, prose, train, write_jsonl

import tokenloom
from tokenloom.config.credentials import secrets_in
from tokenloom.pipeline import domains
from tokenloom.storage.store import Store

PREFECT = module("prefect")
EAGER = {"PREFECT_RUNNER_POLL_FREQUENCY": "1", "PREFECT_WORKER_QUERY_SECONDS": "1"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Settings under which Python finds the wheel's files, and not the checkout's."""
    train(vocab_size=300)  # the copy then finds the kernels compiled, and does not race the checkout for that
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "data"))
    uv = [sys.executable, "-m", "uv", "-q"]
    subprocess.run([*uv, "build", "--wheel", "--python", sys.executable, "-o", folder, folder / "source"], check=True)
    [wheel] = folder.glob("*.whl")
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert tops == {"tokenloom", f"tokenloom-{tokenloom.__version__}.dist-info"}
    subprocess.run(
        [*uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", folder / "site", wheel], check=True
    )
    sources = {path.name for path in ROOT.glob("src/tokenloom/**/*.*") if "__pycache__" not in str(path)}
    assert sources <= {path.name for path in (folder / "site").rglob("*")}
    return {"PYTHONPATH": str(folder / "site"), **EAGER}


def prefect(*arguments, cwd=None, **environment):
    done = subprocess.run(
        [*PREFECT, *arguments], capture_output=True, text=True, env=os.environ | environment, cwd=cwd, timeout=240
    )
    assert done.returncode == 0, done.stdout + done.stderr


def domain(folder, name, **sections):
    write_jsonl(folder / "data/a.jsonl", prose(400))
    (folder / f"{name}.yaml").write_text(json.dumps({"domain": name, "sources": ["data"], **sections}))
    return folder / f"{name}.yaml"


@pytest.mark.slow
def test_serve_starts_a_server_and_takes_parameters(installed, prefect_home, store, tmp_path):
    write_jsonl(
        tmp_path / "data/b.jsonl", [text for number in range(1, 9) for text in prose(300, seed=number, language=number)]
    )
    port, file = (
        free_port(),
        domain(tmp_path, "medical", tags=["team"], schedule={"cron": "0 3 1 1 *", "timezone": "Europe/Berlin"}),
    )
    api = f"http://127.0.0.1:{port}/api"
    settings = installed | {"PREFECT_API_URL": "", "PREFECT_HOME": prefect_home(tmp_path)}
    with Process(
        [*TOKENLOOM, "serve", file, "--port", port, "--store", store.url], tmp_path / "log", settings, port, "/"
    ):
        wait_until(lambda: rest.get(f"{api}/deployments/name/tokenize/medical").is_success)
        deployment = rest.get(f"{api}/deployments/name/retrain/medical").json()
        prefect(
            "deployment",
            "run",
            "retrain/medical",
            "--watch",
            "--watch-interval",
            "1",
            "--param",
            "vocab_size=8000",
            PREFECT_API_URL=api,
        )
    assert tokenloom.Registry(store.url).resolve("medical").vocab_size == 8000
    assert (deployment["parameters"], sorted(deployment["tags"])) == (
        {"domain": "medical", "store": store.url},
        ["team", "tokenloom"],
    )
    assert deployment["global_concurrency_limit"]["limit"] == 1
    assert deployment["schedules"][0]["schedule"]["timezone"] == "Europe/Berlin"
    assert all(parameter["description"] for parameter in deployment["parameter_openapi_schema"]["properties"].values())


def test_a_worker_runs_deployments_from_both_commands(installed, prefect_server, store, tmp_path):
    worker = [*PREFECT, "worker", "start", "--pool", "tokenloom", "--type", "process", "--install-policy", "never"]
    watch = ["--watch", "--watch-interval", "1"]
    with Process(worker, tmp_path / "log", installed, cwd=tmp_path):
        wait_until(lambda: rest.get(f"{prefect_server}/work_pools/tokenloom").is_success)
        assert (
            command(
                "deploy", domain(tmp_path, "medical"), "--pool", "tokenloom", "--store", store.url, **installed
            ).status
            == 0
        )
        (tmp_path / "medical.yaml").unlink()
        prefect(
            "deployment",
            "run",
            "retrain/medical",
            *watch,
            "--param",
            "algorithm=wordpiece",
            "--param",
            "vocab_size=500",
        )
        prefect("deployment", "run", "tokenize/medical", *watch, "--param", f"out={tmp_path}/ids")
        assert (tmp_path / "ids/tokenize.json").exists()
        domain(tmp_path, "legal")
        shutil.copy(ROOT / "deployments/prefect.yaml", tmp_path)
        places = {"TOKENLOOM_DOMAINS": str(tmp_path), "TOKENLOOM_STORE": store.url}
        prefect("--no-prompt", "deploy", "--name", "legal", cwd=tmp_path, **places, **installed)
        prefect("deployment", "run", "retrain/legal", *watch)
    found = [tokenloom.Registry(store.url).resolve(name).to_dict() for name in ("medical", "legal")]
    assert [(version["algorithm"], version["vocab_size"]) for version in found] == [("wordpiece", 500), ("bpe", 2000)]


def test_a_chosen_corpus_gives_one_digest_directly_on_dask_and_as_a_deployment(prefect_server, corpora, cli, tmp_path):
    Path("rules.py").write_text("def clean(text):\n    return text.replace('LibreOffice', 'Office')\n")
    Path("shared.yaml").write_text("tokenizer: {vocab_size: 4000, pre_tokenizer: cl100k}")
    source = {"path": str(corpora / "multilingual/office_help.jsonl.gz"), "where": "lang = de, ru", "sample": 0.5}
    settings = {"domain": "help", "extends": "shared.yaml", "sources": [source], "clean": {"function": "rules:clean"}}
    Path("help.yaml").write_text(json.dumps(settings))
    first, second = (cli("run", "help.yaml", "--direct", "--json").json for _ in range(2))
    assert (first["vocab_size"], second["status"], second["work"]["files_read"]) == (4000, "unchanged", 0)
    assert first["corpus"]["dropped"]["sample"] == pytest.approx(first["corpus"]["documents"], rel=0.1)
    assert not any("LibreOffice" in text for text in tokenloom.documents("help", split="all"))
    with Stack(tmp_path) as cluster:
        tokenloom.run("help.yaml", store="on-dask", dask=cluster.start_dask(), direct=True)
    with Process([*TOKENLOOM, "serve", "help.yaml", "--store", "served"], tmp_path / "log", EAGER, cwd=tmp_path):
        wait_until(lambda: rest.get(f"{prefect_server}/deployments/name/tokenize/help").is_success)
        prefect("deployment", "run", "retrain/help", "--watch", "--watch-interval", "1")
    assert {tokenloom.Registry(store).resolve("help").digest for store in ("on-dask", "served")} == {first["digest"]}


def test_a_deployment_of_another_store_is_neither_taken_over_nor_removed(prefect_server, cli, tmp_path):
    rest.post(f"{prefect_server}/work_pools/", json={"name": "idle", "type": "process"})
    file = domain(tmp_path, "shared", schedule={"interval": "1d"})
    for _ in range(2):
        assert cli("deploy", file, "--pool", "idle", "--store", "first").status == 0
    for arguments in (("deploy", file, "--pool", "idle"), ("serve", file), ("undeploy", "shared")):
        refused = cli(*arguments, "--store", "second")
        assert (refused.status, str(tmp_path / "first") in refused.err) == (2, True)
    assert not (tmp_path / "second").exists()
    assert cli("status", "--store", "first", "--json").json["domains"][0]["next_run"]
    assert cli("undeploy", "shared", "--store", "first", "--json").json["removed"] == [
        "retrain/shared",
        "tokenize/shared",
    ]
    assert rest.get(f"{prefect_server}/deployments/name/retrain/shared").status_code == 404
    assert not (tmp_path / "first/domains/shared/specs/deployed.json").exists()
    assert cli("undeploy", "shared", "--store", "first").status == 2


def test_deploy_keeps_job_variables_and_changes_those_that_are_given(prefect_server, cli, tmp_path):
    rest.post(f"{prefect_server}/work_pools/", json={"name": "idle", "type": "process"})
    deploy = ["deploy", domain(tmp_path, "kept"), "--pool", "idle"]

    def variables(flow="retrain"):
        return rest.get(f"{prefect_server}/deployments/name/{flow}/kept").json()["job_variables"]

    given = ["working_dir=/srv", "env.SHARD=1", "stream_output=false", "env.PREFECT_CLIENT_MAX_RETRIES=9"]
    assert cli(*deploy, *(f"--job-variable={assignment}" for assignment in given)).status == 0
    first = variables()
    assert (first["working_dir"], first["stream_output"]) == ("/srv", False)
    assert (first["env"]["SHARD"], first["env"]["PREFECT_CLIENT_MAX_RETRIES"]) == ("1", "9")
    assert (cli(*deploy).status, variables(), variables("tokenize")) == (0, first, first)
    cli(*deploy, "--job-variable", "env.SHARD=null", "--job-variable", "working_dir=/data")
    assert (variables()["working_dir"], first["env"].keys() - variables()["env"].keys()) == ("/data", {"SHARD"})
    refused = cli(*deploy, "--job-variable", "hunter2")
    assert (refused.status, "KEY=VALUE" in refused.err, "hunter2" in refused.err) == (2, True, False)


@pytest.mark.parametrize("kind", ["docker", "kubernetes"])
def test_a_pool_of_containers_needs_an_image_and_a_remote_store(prefect_server, s3, cli, tmp_path, kind):
    template = {
        "job_configuration": {"image": "{{ image }}", "env": "{{ env }}"},
        "variables": {"type": "object", "properties": {"image": {"type": "string"}, "env": {"type": "object"}}},
    }
    rest.post(f"{prefect_server}/work_pools/", json={"name": kind, "type": kind, "base_job_template": template})
    deploy, remote = ["deploy", domain(tmp_path, kind), "--pool", kind], Store.at(f"s3://tokenloom/{kind}")
    image = ["--job-variable", "image=team/tokenloom:1"]
    for arguments, cause in ((image, "would be lost"), (["--store", remote.url], "needs an image")):
        refused = cli(*deploy, *arguments)
        assert (refused.status, cause in refused.err) == (2, True)
    assert not remote.exists()
    assert [cli(*deploy, "--store", remote.url, *arguments).status for arguments in (image, [])] == [0, 0]
    found = rest.get(f"{prefect_server}/deployments/name/retrain/{kind}").json()
    assert found["job_variables"]["image"] == "team/tokenloom:1"


def test_the_automation_for_dead_workers_outwaits_prefects_heartbeat(prefect_server):
    from prefect.settings import get_current_settings

    prefect("automation", "create", "--from-file", str(ROOT / "infra/crashed_runs.yaml"))
    [automation] = rest.post(f"{prefect_server}/automations/filter").json()
    rest.delete(f"{prefect_server}/automations/{automation['id']}")
    assert automation["trigger"]["within"] >= 3 * get_current_settings().flows.heartbeat_frequency


def test_a_schedule_fires_and_registers_once_a_file_lands(retrain, s3, tmp_path):
    remote, sections = (
        Store.at("s3://tokenloom/scheduled"),
        {"sources": ["s3://corpora/scheduled"], "tokenizer": {"vocab_size": 600}},
    )
    file = domain(tmp_path, "scheduled", schedule={"interval": 10}, **sections)
    s3.put(f"{tmp_path}/data/a.jsonl", "corpora/scheduled/a.jsonl")
    retrain(store=remote, domain="scheduled", **sections)

    def finished():
        recorded = tokenloom.Registry(remote.url).runs("scheduled")
        return [(run.status, run.version) for run in reversed(recorded) if run.status != "running"]

    with Process([*TOKENLOOM, "serve", file, "--store", remote.url], tmp_path / "log", EAGER):
        wait_until(lambda: len(finished()) > 1, 180, pause=0.5)
        s3.put(write_jsonl(tmp_path / "b.jsonl", prose(200, seed=1)), "corpora/scheduled/b.jsonl")
        wait_until(lambda: ("registered", 2) in finished(), 180, pause=0.5)
    assert finished()[:2] == [("registered", 1), ("unchanged", 1)]


@pytest.mark.slow
def test_the_demo_needs_no_server_and_no_hub_and_loses_no_task_run(installed, store, tmp_path):
    settings = {"PREFECT_API_URL": "", "PREFECT_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    result = command("demo", "--store", store.url, cwd=tmp_path, **installed, **settings)
    assert result.status == 0
    assert "Trained a bpe tokenizer of 16,000 tokens." in result.err
    assert "Registered python@v1" in result.out
    assert "The baseline openai-community/gpt2 was skipped" in result.out
    recorded = dict(sqlite3.connect(tmp_path / "prefect.db").execute("select name, state_type from task_run"))
    assert {
        "plan",
        "ingest",
        "read files 1",
        "shard",
        "count",
        "count shards 1",
        "train",
        "evaluate",
        "register",
    } <= recorded.keys()
    assert set(recorded.values()) == {"COMPLETED"}


def test_the_example_domains_are_valid():
    found = {path.stem: domains.resolve_file(path) for path in ROOT.glob("deployments/domains/*.yaml")}
    assert {name: (domain.spec.domain, secrets_in(domain)) for name, domain in found.items()} == {
        name: (name, {}) for name in ("python", "medical", "legal")
    }


def test_the_compose_file_is_valid_pinned_and_local(missing):
    if not shutil.which("docker-compose"):
        missing("docker-compose is not installed")
    secrets = {line.rstrip("="): "x" for line in Path(ROOT, "infra/.env.example").read_text().splitlines()[1:]}
    arguments = ["docker-compose", "-f", ROOT / "infra/compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(arguments, env=os.environ | secrets))["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    [worker] = [
        service["command"]
        for service in services
        if service.get("command") and service["command"][:2] == ["dask", "worker"]
    ]
    assert worker[worker.index("--memory-limit") + 1] == "2GB"
    ours = [service for service in services if service["image"] == "tokenloom:local"]
    assert len(ours) == 6
    assert sum("build" in service for service in ours) == 1
    assert {service["pull_policy"] for service in ours} == {"never"}
    assert all(any(map(str.isdigit, service["image"].partition(":")[2])) for service in services if service not in ours)
