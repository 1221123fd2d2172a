"""The flow, its ingest of small documents, and lookups."""

import json
import shutil
import statistics
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from functools import partial
from itertools import islice
from pathlib import Path

import data
from timing import PYTHONS, REPEATS, median_of, once, side_by_side, table

sys.path.append(str(Path(__file__).parents[1] / "infra"))
from stack import Process, Stack, free_port

TOKENLOOM = Path(sys.executable).with_name("tokenloom")
EMPTY_FLOW = [sys.executable, "-c", "from prefect import flow; flow(lambda: None)()"]
SILENT = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}


def train_command(python, domain, source, store, *options):
    return [Path(python).with_name("tokenloom"), "train", domain, source, "--store", store, "--json", *options]


_train = partial(train_command, sys.executable)


def last_run(store):
    import tokenloom

    return tokenloom.Registry(store).runs("code", limit=1)[0]


def _steps(store):
    return ", ".join(f"{step} {spent:.1f}" for step, spent in last_run(store).seconds.items())


def flow(tokenizers_seconds):
    """The new text is the prose corpus's first 10 MB."""
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as stack:
        stack.start_prefect()
        settings = stack.environment | SILENT
        corpus, store = Path(folder, "corpus"), Path(folder, "store")
        corpus.mkdir()
        (corpus / "code.jsonl").symlink_to(data.path("code", "jsonl").absolute())
        with data.path("prose", "jsonl").open() as prose:
            addition = "".join(prose.readlines(10_000_000))
        timings, steps = defaultdict(list), defaultdict(str)
        for _ in range(REPEATS):
            for release, python in PYTHONS.items():
                shutil.rmtree(store, ignore_errors=True)
                (corpus / "new.jsonl").unlink(missing_ok=True)
                for name in ("Cold", "1% new text", "Nothing new"):
                    if name == "1% new text":
                        (corpus / "new.jsonl").write_text(addition)
                    command = train_command(python, "code", corpus, store, "--vocab-size", 32_000)
                    timings[name + release].append(once(command, **settings))
                    steps[name + release] = _steps(store)
            timings["An empty Prefect flow"].append(once(EMPTY_FLOW, **settings))
        medians = {name: median_of(found) for name, found in timings.items()}
        rows = [
            (name, timing, f"1/{tokenizers_seconds / timing.seconds:.1f}", steps[name])
            for name, timing in medians.items()
        ]
        table("The flow on the code corpus", ["Run", "Time, peak memory", "Of tokenizers' time", "Steps, s"], rows)
        small = _train("medical", data.path("medical"), store, "--force")
        embedded = {"PREFECT_HOME": f"{folder}/embedded", "PREFECT_API_URL": ""}
        found = [once(small, **settings), once(small, **embedded), once(small, **embedded)]
        table("The flow on the medical corpus", ["Server running", "Embedded, first start", "Embedded"], [found])


def gil():
    """The share of py-spy's samples in which some thread holds the GIL, and where the time goes."""
    rate, shares = 100, []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            spy = [TOKENLOOM.with_name("py-spy"), "record", "--gil", "--nonblocking", "--rate", rate, "--format", "raw"]
            command = _train("code", data.path("code", "jsonl"), f"{folder}/store", "--direct", "--vocab-size", 32_000)
            # py-spy sometimes fails as its child ends, when the samples are written already.
            timing = once(["sh", "-c", '"$@"; true', "sh", *spy, "--output", f"{folder}/samples", "--", *command])
            samples = sum(int(line.rpartition(" ")[2]) for line in Path(folder, "samples").read_text().splitlines())
            shares.append((samples / rate / timing.seconds, samples / rate, timing.seconds))
    share, held, seconds = sorted(shares)[len(shares) // 2]
    table("A direct flow on code", ["Time", "With the GIL held"], [(f"{seconds:.1f} s", f"{held:.1f} s, {share:.0%}")])


def direct():
    """Kernels are compiled before the clock starts."""
    with tempfile.TemporaryDirectory() as folder:
        source, store = Path(folder, "small.jsonl"), Path(folder, "store")
        with data.path("medical", "jsonl").open() as medical:
            source.write_text("".join(medical.readlines(5_000_000)))
        command, timings = _train("medical", source, store, "--direct"), {"5 MB": [], "Nothing new": []}
        once(command)
        for _ in range(REPEATS):
            shutil.rmtree(store)
            for found in timings.values():
                found.append(once(command))
    table("The flow with --direct", list(timings), [[median_of(found) for found in timings.values()]])


def ingest():
    with tempfile.TemporaryDirectory() as folder:
        many = Path(folder, "many")
        for number, text in enumerate(islice(data.documents(data.path("code")), 50_000)):
            (many / str(number // 500)).mkdir(parents=True, exist_ok=True)
            (many / str(number // 500) / f"{number}.c").write_text(text[:2000])
        lines = {"Code, a line a document": data.path("code-tenth", "txt"), "50,000 small files": many}
        rows = []
        for name, source in {"Medical and legal": data.path("medical+legal", "jsonl"), **lines}.items():
            store = f"{folder}/{name}"
            options = ["--split", "line"] if source.suffix == ".txt" else []
            result = json.loads(once(_train("code", source, store, "--direct", *options)).output)
            seconds = last_run(store).seconds
            rows.append((name, f"{result['corpus']['read']:,}", f"{seconds['ingest']:.1f}", f"{seconds['shard']:.1f}"))
    table("Many small documents", ["Source", "Documents", "Ingest, s", "Shard, s"], rows)


def choosing():
    """Conditions and a sample that keep everything. Runs take turns, and the fastest of each counts."""
    with tempfile.TemporaryDirectory() as folder:
        texts = data.documents(data.path("code-tenth"))
        (source := Path(folder, "a.jsonl")).write_text(
            "".join(json.dumps({"text": text, "n": 1}) + "\n" for text in texts)
        )
        choices = {"Neither": [], "`where`": ["--where", "n >= 1"], "`sample`": ["--sample", 0.99999999]}
        seconds = defaultdict(list)
        for _ in range(5):
            for name, options in choices.items():
                once(_train("code", source, store := f"{folder}/store", "--direct", "--vocab-size", 300, *options))
                seconds[name].append(last_run(store).seconds["ingest"])
                shutil.rmtree(store)
    table("Ingest of 102 MB, s", list(seconds), [[f"{min(found):.2f}" for found in seconds.values()]])


def _multiply(store, times):
    """A real version and run, stored again under other numbers."""
    from tokenloom.registry import runs, versions
    from tokenloom.storage.store import Store

    place = Store.at(store)
    manifest, run = versions.read(place, "medical", 1), next(runs.newest(place, "medical", "retrain"))
    for number in range(2, times + 1):
        again = run.model_copy(update={"id": f"{run.id}-{number:04}", "version": number})
        changes = {"version": number, "production": 1, "compatibility": "identical", "run": again.id}
        place.write(versions.path_of("medical", number), manifest.model_copy(update=changes))
        place.write(runs.path_of(again), again)


def _page_seconds(url):
    """Six visits each: the server's answer, the browser's first paint, and all charts drawn."""
    from playwright.sync_api import sync_playwright

    seconds = {"The domain's page from the server": [], "… painted in Chromium": [], "… with all its charts": []}
    served, painted, drawn = seconds.values()
    for _ in range(6):
        started = time.perf_counter()
        urllib.request.urlopen(url).read()
        served.append(time.perf_counter() - started)
    with sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.goto(url.partition("/domains")[0], wait_until="networkidle")  # a user comes from the overview
        for _ in range(6):
            page.goto(url)
            page.locator(".chart").last.locator("svg").wait_for()
            drawn.append(page.evaluate("performance.now()") / 1000)
            painted.append(page.evaluate("performance.getEntriesByName('first-contentful-paint')[0].startTime") / 1000)
    return seconds


def lookups():
    with tempfile.TemporaryDirectory() as folder:
        store, port = f"{folder}/store", free_port()
        terms = data.corpora() / "terms/medical_terms.txt"
        command = _train(
            "medical", data.path("medical"), store, "--baseline", "openai-community/gpt2", "--terms", terms
        )
        assert json.loads(once(command, PREFECT_HOME=folder, PREFECT_API_URL="").output)["version"] == 1
        _multiply(store, 1000)
        commands = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "tokenloom --help": [TOKENLOOM, "--help"],
            "tokenloom show": [TOKENLOOM, "show", "medical@latest", "--store", store],
        }
        rows = [(f"`{name}`", f"{timing.seconds:.2f} s") for name, timing in side_by_side(commands, 11).items()]
        with Process([TOKENLOOM, "dashboard", "--port", port, "--store", store], f"{folder}/log", port=port):
            seconds = _page_seconds(f"http://127.0.0.1:{port}/domains/medical")
        rows += [
            (name, f"{statistics.median(times[1:]):.2f} s; first {times[0]:.2f} s") for name, times in seconds.items()
        ]
    table("Lookups in a store with 1,000 versions and runs", ["What", "Time"], rows)
