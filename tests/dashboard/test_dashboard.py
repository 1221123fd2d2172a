"""A real server and browser, over a store that real runs made from hostile text."""

import hashlib
import http.client
import shutil
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from stack import Process, free_port
from support import TOKENLOOM, command, prose, run_flow, train, write_jsonl

import tokenloom
from tokenloom.registry import promotion
from tokenloom.storage.store import Store

EVIL = "<script>window.hit=1</script><img src=x onerror=window.hit=1>"
FILE_NAME = "<img src=x onerror=window.hit=1>"
PAGES = [
    "/",
    "/domains/notes",
    "/domains/notes/versions/1",
    "/domains/notes/versions/3",
    "/domains/broken",
    "/compare",
    "/docs",
]


@pytest.fixture(scope="module")
def filled(prefect_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    store = Store.at(folder / "store")
    write_jsonl(folder / f"{FILE_NAME}.jsonl", [f"{text} {EVIL}" for text in prose(400)], lang=EVIL)
    (folder / "terms.txt").write_text(f"{EVIL}x\nbanana\n")
    train(vocab_size=300, algorithm="wordpiece").save(folder / FILE_NAME)
    sections = {
        "sources": {"path": f"{FILE_NAME}.jsonl", "group_by": "lang"},
        "evaluate": {"terms": "terms.txt", "baselines": [f"./{FILE_NAME}"]},
    }
    for size in (500, 800, 400):
        run_flow(
            store,
            folder,
            tokenizer={"vocab_size": size, "special_tokens": ["</script><script>window.hit=1</script>"]},
            **sections,
        )
    promotion.promote(store, "notes@v1", "pinned", breaking=False, reason=EVIL)
    with pytest.raises(tokenloom.InputError):
        run_flow(store, folder, domain="broken", sources=[f"{FILE_NAME}.csv"])
    return store


@contextmanager
def serving(store, folder, **environment):
    port = free_port()
    with Process([*TOKENLOOM, "dashboard", "--port", port, "--store", store.url], folder / "log", environment, port):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def url(filled, tmp_path_factory):
    with serving(filled, tmp_path_factory.mktemp("log")) as address:
        yield address


@pytest.fixture(scope="module")
def browser(missing, url):
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        missing("no Chromium on the PATH")
    with sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield driver.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser):
    """Fails the test on a console error, a request to elsewhere, or a script that ran."""
    problems, opened = [], browser.new_page()
    opened.on("console", lambda message: message.type == "error" and problems.append(message.text))
    opened.on("pageerror", problems.append)
    opened.on("request", lambda it: it.url.startswith(("http://127.0.0.1:", "file:")) or problems.append(it.url))
    yield opened
    assert (problems, opened.evaluate("window.hit"), opened.locator("img").count()) == ([], None, 0)
    opened.close()


@pytest.mark.parametrize("path", PAGES)
def test_every_page_fits_a_phone(page, url, path):
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.goto(url + path, wait_until="networkidle").ok
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_overview_says_what_needs_attention(page, url):
    page.goto(url)
    for text in ("v3 missed a gate", "v2 waits in staging", "The last run failed", f"{FILE_NAME}.csv does not exist"):
        expect(page.locator("main")).to_contain_text(text)


def test_charts_draw_each_version_beside_what_was_measured_with_it(page, url, filled):
    page.goto(f"{url}/domains/notes")
    expect(page.locator(".chart.js-plotly-plot")).to_have_count(7, timeout=60_000)
    drawn = page.locator(".chart").first.evaluate("chart => chart.data.map(trace => [trace.name, trace.y])")
    reports = [it.to_dict() for it in tokenloom.Registry(filled.url).versions("notes")]
    assert dict(drawn)["this version"] == [it["metrics"]["bytes_per_token"] for it in reports]
    assert dict(drawn)["production then"] == [it["comparisons"][0]["metrics"]["bytes_per_token"] for it in reports[1:]]
    expect(page.locator("#history")).to_contain_text(EVIL)
    expect(page.locator("#runs a[href*='flow-run']")).to_have_count(3)


def test_a_version_opens_on_its_verdict(page, url):
    for number, better, safe in ((2, "fewer tokens than v1", "Append-only"), (3, "more tokens than v1", "Breaking")):
        page.goto(f"{url}/domains/notes/versions/{number}")
        expect(page.locator(".answer strong")).to_contain_text([better, safe])
    expect(page.locator("#groups")).to_contain_text(EVIL)
    page.fill("#search", "</SCRIPT><")
    expect(page.locator("#vocabulary")).to_contain_text("</script><script>window.hit=1</script>")


def test_the_playground_shows_all_the_text_and_the_true_count(page, url, filled):
    page.goto(f"{url}/compare?old=notes@v3~0&new=notes@v2")
    text = f"مرحبا 🙂 हिन्दी  {EVIL}"
    page.fill("#text", text)
    count = len(tokenloom.Tokenizer.load("notes@v2", store=filled.url).encode(text))
    expect(page.locator(".count").last).to_have_text(f"{count} tokens")
    expect(page.locator(".unknown").first).to_have_text("مرحبا")
    assert page.locator(".tokens").all_text_contents() == [text, text]
    assert "🙂" in page.locator(".split").all_text_contents()
    page.select_option("[name=old]", "notes@v1")
    expect(page.locator(".answer strong")).to_have_text("Append-only")
    expect(page.locator("#text")).to_have_value(text)


def test_a_report_is_one_file_that_needs_no_server(page, filled, tmp_path):
    assert command("report", "notes@v2", tmp_path / "r.html", "--store", filled.url).status == 0
    requests = []
    page.on("request", lambda it: requests.append(it.url))
    page.goto(f"file://{tmp_path}/r.html")
    page.fill("#search", "799")
    expect(page.locator("#vocabulary small")).to_have_text(["799"])
    assert requests == [f"file://{tmp_path}/r.html"]


def test_the_api_lists_resolves_and_downloads(url, filled):
    def get(path):
        return httpx.get(f"{url}/api/{path}")

    assert [it["name"] for it in get("domains").json()] == ["broken", "notes"]
    assert get("domains/notes/versions").json() == [
        it.to_dict() for it in tokenloom.Registry(filled.url).versions("notes")
    ]
    assert [it["status"] for it in get("domains/broken/runs").json()] == ["failed"]
    resolved = get("resolve/notes@staging").json()
    assert (resolved["ref"], hashlib.sha256(get("files/notes@v2/tokenizer.json").content).hexdigest()) == (
        "notes@v2",
        resolved["digest"],
    )
    assert (get("domains/none/runs").status_code, get("resolve/notes@v9").json()["error"]["code"]) == (404, "not_found")
    assert "/api/resolve/{reference}" in httpx.get(f"{url}/openapi.json").json()["paths"]


def test_no_route_leaves_the_store_or_takes_unbounded_input(url, filled):
    paths = [
        "/api/files/notes/..%2F..%2Fformat.json",
        "/api/domains/%2E%2E/runs",
        "/domains/..",
        "/static/../app.py",
        "/vocabulary/notes@v1~9",
    ]
    for path in paths:
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        connection.request("GET", path)
        assert connection.getresponse().status in (400, 404), path

    def post(tokenizer, text="a"):
        return httpx.post(f"{url}/playground", json={"tokenizer": tokenizer, "text": text}).status_code

    outside = f"{filled.url}/../{FILE_NAME}"
    assert [post("notes"), post(outside), post("notes", "a" * 10_001), post("notes", "a" * 200_000)] == [
        200,
        400,
        400,
        413,
    ]
    assert httpx.get(url, headers={"Host": "rebound.example"}).status_code == 400


def test_an_empty_store_behind_a_token(cli, store, tmp_path):
    assert "TOKENLOOM_DASHBOARD_TOKEN" in cli("dashboard", "--host", "192.0.2.1").err
    with serving(store, tmp_path, TOKENLOOM_DASHBOARD_TOKEN="secret") as address:
        assert [httpx.get(address, auth=it).status_code for it in (None, ("me", "wrong"))] == [401, 401]
        assert "tokenloom demo" in httpx.get(address, auth=("me", "secret")).text
        assert httpx.get(f"{address}/api/domains", headers={"Authorization": "Bearer secret"}).json() == []
    assert not (tmp_path / "store").exists()
