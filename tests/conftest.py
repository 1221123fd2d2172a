import gc
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from stack import QUIET, Stack, module

# Before anything imports Prefect or boto: no test may reach a developer's own server, store or account.
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "TOKENLOOM_STORE"))]:
    del os.environ[_name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every child process would compile the package again
_HOME = tempfile.mkdtemp(prefix="tokenloom-tests-")
os.environ.update(
    QUIET,
    PREFECT_HOME=f"{_HOME}/prefect",
    PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
    TOKENLOOM_CACHE=f"{_HOME}/cache",
    TOKENLOOM_STORE=f"{_HOME}/store",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_ACCESS_KEY_ID="none",
    AWS_SECRET_ACCESS_KEY="none",
    HF_HUB_DISABLE_TELEMETRY="1",
    # Idle threads of these libraries spin, which is slow beside other test processes.
    OPENBLAS_NUM_THREADS="1",
    OMP_NUM_THREADS="1",
    RAYON_NUM_THREADS="1",
)
# One cache of compiled kernels for the checkout and for its installed copies.
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / ".tools/numba"))
os.fsync = lambda descriptor: None  # no test cuts the power, and it is a fifth of a small run
gc.set_threshold(200_000)  # as the command line does; most objects are the modules' own
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
pytest_plugins = ["stand_in_hub"]


# These take longest, mostly in waiting, so they start first.
_FIRST = ("test_outages", "test_deployments", "test_kernels", "test_real_bases")
_UNTIL_PREFECT_IS_DONE = ExitStack()
_WITH_WORKERS = ("test_deployments", "test_being_told", "test_cancelling", "test_earlier_releases")


def _group_of(item):
    """Tests of one group run in one process. Each process that needs Prefect starts a server, so only two may."""
    if "prefect_server" in item.fixturenames:
        return "workers" if item.path.stem in _WITH_WORKERS else "flows"
    return item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"stack", "browser", "hub", "corpora", "inputs", "stand_in", "missing"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))
    items.sort(key=lambda item: ("prefect_server" not in item.fixturenames, item.path.stem not in _FIRST))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem):
    """The tests that need Prefect come first. After them, its idle server would take a twentieth of a core."""
    if nextitem is None or "prefect_server" not in nextitem.fixturenames:
        _UNTIL_PREFECT_IS_DONE.close()


def pytest_collection_finish():
    gc.freeze()


def pytest_unconfigure():
    shutil.rmtree(_HOME, ignore_errors=True)


def skip_or_fail(reason):
    """What a laptop may lack, CI must have."""
    (pytest.fail if os.environ.get("TOKENLOOM_TEST_EVERYTHING") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def missing():
    return skip_or_fail


@pytest.fixture(scope="session")
def second_build():
    """For a test that repeats others with the kernels built in another way, which takes a minute or two."""
    if not os.environ.get("TOKENLOOM_TEST_EVERYTHING"):
        pytest.skip("TOKENLOOM_TEST_EVERYTHING is not set")


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("TOKENLOOM_CORPORA"):
        skip_or_fail("TOKENLOOM_CORPORA is not set")
    return Path(os.environ["TOKENLOOM_CORPORA"])


@pytest.fixture(scope="session")
def inputs():
    if not os.environ.get("TOKENLOOM_INPUTS"):
        skip_or_fail("TOKENLOOM_INPUTS is not set")
    return Path(os.environ["TOKENLOOM_INPUTS"])


@pytest.fixture(scope="session")
def tickets(inputs, tmp_path_factory):
    """A folder with seven weeks of made-up support tickets, and their customers."""
    folder = tmp_path_factory.mktemp("tickets")
    subprocess.run([sys.executable, inputs / "tickets.py", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def news(corpora):
    """NTREX's sentences in a language."""

    def sentences(language):
        with gzip.open(corpora / f"multilingual/ntrex/{language}.txt.gz", "rt", encoding="utf-8") as file:
            return list(dict.fromkeys(line.strip() for line in file))

    return sentences


@pytest.fixture(scope="session")
def real(corpora):
    def texts(name):
        with gzip.open(corpora / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
            return [json.loads(line)["text"] for line in file]

    return texts


@pytest.fixture(scope="session")
def hub():
    """Gives the name back, once the tokenizer is fetched."""
    from tokenloom import TokenloomError
    from tokenloom.tokenizer.folders import MAIN_FILES
    from tokenloom.tokenizer.hub import HubFolder

    def available(name):
        try:
            HubFolder(name, MAIN_FILES)
        except TokenloomError as error:
            skip_or_fail(str(error))
        return name

    return available


@pytest.fixture(scope="session")
def real_base(hub):
    """A real tokenizer's name or path, by its short name in `support.BASES`."""
    from support import BASES

    def find(name):
        variable, _, path = BASES[name].rpartition(":")
        if variable and not os.environ.get(variable):
            skip_or_fail(f"{variable} is not set")
        return str(Path(os.environ[variable], path)) if variable else hub(path)

    return find


@pytest.fixture(scope="session")
def small_base(real_base, tmp_path_factory):
    """The folder of a real tokenizer with only its first tokens, for a test in which its size proves nothing."""
    from small_bases import cut_down

    return cache(lambda name: cut_down(real_base(name), tmp_path_factory.mktemp("small") / name))


@pytest.fixture(scope="session")
def russian(corpora):
    with gzip.open(corpora / "multilingual/office_help.jsonl.gz", "rt", encoding="utf-8") as file:
        return [record["text"] for record in map(json.loads, file) if record["lang"] == "ru"]


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as started:
        yield started


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    """Gives a new home for a Prefect server. Its database is migrated already, which is half of a server's start."""
    base = tmp_path_factory.getbasetemp()
    template = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "prefect-home"
    with FileLock(template.with_suffix(".lock")):
        if not template.exists():
            upgrade = [*module("prefect"), "server", "database", "upgrade", "--yes"]
            subprocess.run(upgrade, env=os.environ | {"PREFECT_HOME": str(template)}, check=True)
    return lambda folder: str(shutil.copytree(template, folder / "prefect"))


@pytest.fixture(scope="session")
def prefect_server(stack, prefect_home):
    """One real server for this process and its children."""
    from prefect.settings import PREFECT_API_URL, PREFECT_UI_URL, temporary_settings
    from tokenloom.tasks.draining import flush

    stack.start_prefect(
        PREFECT_HOME=prefect_home(stack.folder),
        # By default it records each state of each task by itself, which is most of its work.
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE="200",
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL="2",
    )
    url = os.environ["PREFECT_API_URL"] = stack.environment["PREFECT_API_URL"]
    ending = _UNTIL_PREFECT_IS_DONE
    ending.callback(stack.processes["prefect"].kill)
    ending.callback(stack.environment.pop, "PREFECT_API_URL")
    ending.callback(os.environ.pop, "PREFECT_API_URL")
    ending.enter_context(temporary_settings({PREFECT_API_URL: url, PREFECT_UI_URL: url.removesuffix("/api")}))
    ending.callback(flush)
    return url


@pytest.fixture(scope="module")
def s3(stack):
    """An empty server for each file of tests. One that stayed would use more time idle than a start does."""
    client = stack.start_s3()
    os.environ.update({name: value for name, value in stack.environment.items() if name.startswith("AWS_")})
    client.clear_instance_cache()
    yield client
    stack.remove_s3()


@pytest.fixture
def store(tmp_path):
    from tokenloom.storage.store import Store

    return Store.at(tmp_path / "store")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder, with an empty store."""
    from support import Result

    from tokenloom.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKENLOOM_STORE", str(tmp_path / "store"))

    def run(*arguments):
        capsys.readouterr()
        return Result(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture
def direct(cli, tmp_path):
    """Runs the flow with no server on the sections of a domain file. `texts` become its one source."""
    from support import write_jsonl

    import tokenloom

    def run(texts=None, store=None, force=False, **sections):
        if texts is not None:
            write_jsonl(tmp_path / "data/a.jsonl", texts)
        domain = {"domain": "notes", "sources": ["data"], "tokenizer": {"vocab_size": 600}, **sections}
        return tokenloom.run(domain, store=store, force=force, direct=True)

    return run


@pytest.fixture
def retrain(prefect_server, store, tmp_path):
    """Runs the real flow on the sections of a domain file."""
    from support import run_flow

    return lambda **sections: run_flow(sections.pop("store", store), tmp_path, **sections)


@pytest.fixture
def three(direct):
    """v1 is in production, and v3 in staging."""
    from support import prose

    return [direct(prose(300) if size == 400 else None, tokenizer={"vocab_size": size}) for size in (400, 500, 600)]


@pytest.fixture
def torch(missing):
    if not find_spec("torch"):
        missing("PyTorch is not installed")
    import torch

    gc.freeze()  # or each collection in `adapt_model` would search all of PyTorch's objects
    with torch.no_grad():
        yield torch


@pytest.fixture
def tiny(torch, cli, tmp_path):
    """Saves a random model in ./model, with 600 tokens and 8 spare rows, and returns its class."""
    import transformers
    from support import bundle_of, train
    from tiny_models import FAMILIES, edit_json

    def save(family, dtype=torch.float32, **saving):
        name, shape, recipe = FAMILIES[family]
        kind, tokenizer = getattr(transformers, name), train(vocab_size=600, **recipe)
        roles = {f"{role}_token_id": bundle_of(tokenizer).role_id(role) for role in ("pad", "bos", "eos")}
        torch.manual_seed(0)
        model = kind(kind.config_class(vocab_size=608, **shape, **roles))
        if family == "flan":
            model.lm_head.weight = torch.nn.Parameter(torch.randn(608, 16))
        for key, tensor in model.state_dict().items():
            if key.endswith("bias") and 608 in tensor.shape:
                tensor.normal_()
        model.to(dtype).save_pretrained(tmp_path / "model", **saving)
        if family == "flan":
            edit_json(tmp_path / "model/config.json", tie_word_embeddings=False, scale_decoder_outputs=False)
        tokenizer.save(tmp_path / "model")
        return kind

    return save


@pytest.fixture(scope="module")
def browser(missing):
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        missing("no Chromium on the PATH")
    with sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        # Each new window would load the browser's own pages, which takes more time than ours do.
        unused = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,InitialWebUI,WebUIReloadButton"
        flags.append(f"--disable-features={unused},SpareRendererForSitePerProcess,MediaRouter,OptimizationHints")
        yield driver.chromium.launch(executable_path=path, args=flags)
