"""The flow, ingest alone, and lookups."""

import json
import shutil
import statistics
import sys
import tempfile
import time
import urllib.request
from itertools import islice
from pathlib import Path

import data
from timing import REPEATS, median_of, once, side_by_side, table

sys.path.append(str(Path(__file__).parents[1] / "infra"))
from stack import Process, Stack, free_port

TOKENLOOM = Path(sys.executable).with_name("tokenloom")
EMPTY_FLOW = [sys.executable, "-c", "from prefect import flow; flow(lambda: None)()"]
INGEST = """
import sys
from concurrent.futures import ThreadPoolExecutor
from tokenloom.corpus import ingest, snapshot
from tokenloom.corpus.survey import Survey
from tokenloom.config.spec import Clean, Source
from tokenloom.storage.store import Store
store = Store.at(sys.argv[2])
survey = Survey.take(store, (Source(path=sys.argv[1]),), Clean(), 0.05, 32_000_000)
with ThreadPoolExecutor(2) as pool:
    list(pool.map(lambda work: ingest.ingest(store, work), survey.work(store, force=True)))
print(snapshot.build(store, survey).corpus.read)
"""


def _train(domain, source, store, *options):
    return [TOKENLOOM, "train", domain, source, "--store", store, "--json", *options]


def _steps(store):
    from tokenloom.registry import runs
    from tokenloom.storage.store import Store

    seconds = runs.read(Store.at(store), "code", 1)[0].seconds
    return ", ".join(f"{step} {spent:.1f}" for step, spent in seconds.items())


def flow(tokenizers_seconds):
    """The new text is the prose corpus's first 10 MB."""
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as stack:
        stack.start_prefect()
        settings = stack.environment | {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
        corpus, store = Path(folder, "corpus"), Path(folder, "store")
        corpus.mkdir()
        (corpus / "code.jsonl").symlink_to(data.path("code", "jsonl").absolute())
        with data.path("prose", "jsonl").open() as prose:
            addition = "".join(prose.readlines(10_000_000))
        command = _train("code", corpus, store, "--vocab-size", 32_000)
        timings, steps = {"Cold": [], "1% new text": [], "Nothing new": [], "An empty Prefect flow": []}, {}
        for _ in range(REPEATS):
            shutil.rmtree(store, ignore_errors=True)
            (corpus / "new.jsonl").unlink(missing_ok=True)
            for name, found in timings.items():
                if name == "1% new text":
                    (corpus / "new.jsonl").write_text(addition)
                found.append(once(EMPTY_FLOW if "empty" in name else command, **settings))
                steps[name] = "" if "empty" in name else _steps(store)
        medians = {name: median_of(found) for name, found in timings.items()}
        rows = [(name, it, f"1/{tokenizers_seconds / it.seconds:.1f}", steps[name]) for name, it in medians.items()]
        table("The flow on the code corpus", ["Run", "Time, peak memory", "Of tokenizers' time", "Steps, s"], rows)
        stored = {
            name: sum(it.stat().st_size for it in (store / name).rglob("*.parquet")) for name in ("corpus", "counts")
        }
        table("The store after it", list(stored), [[f"{size / 1e6:,.0f} MB" for size in stored.values()]])
        small = _train("medical", data.path("medical"), store, "--force")
        embedded = {"PREFECT_HOME": f"{folder}/embedded", "PREFECT_API_URL": ""}
        found = [once(small, **settings), once(small, **embedded), once(small, **embedded)]
        table("The flow on the medical corpus", ["Server running", "Embedded, first start", "Embedded"], [found])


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
        sources = {name: data.path(name, "jsonl") for name in ("code", "code-tenth", "medical+legal")}
        sources["50,000 small files"] = many
        store = f"{folder}/store"
        timings = side_by_side({name: [sys.executable, "-c", INGEST, it, store] for name, it in sources.items()})
        rows = [
            (name, it, f"{sources[name].stat().st_size / 1e6 / it.seconds:.0f}" if sources[name].is_file() else "")
            for name, it in timings.items()
        ]
    table("Ingest and shard alone", ["Source", "Time, peak memory", "MB/s"], rows)


def _multiply(store, times):
    """A real version and run, stored again under other numbers."""
    from tokenloom.registry import runs, versions
    from tokenloom.storage.store import Store

    place = Store.at(store)
    manifest, run = versions.read(place, "medical", 1), runs.read(place, "medical")[0]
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
        rows = [(f"`{name}`", f"{it.seconds:.2f} s") for name, it in side_by_side(commands, 11).items()]
        with Process([TOKENLOOM, "dashboard", "--port", port, "--store", store], f"{folder}/log", port=port):
            seconds = _page_seconds(f"http://127.0.0.1:{port}/domains/medical")
        rows += [(name, f"{statistics.median(it[1:]):.2f} s; first {it[0]:.2f} s") for name, it in seconds.items()]
    table("Lookups in a store with 1,000 versions and runs", ["What", "Time"], rows)
