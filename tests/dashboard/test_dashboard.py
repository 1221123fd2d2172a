"""A real server and browser, over a store that real runs made from hostile text."""

import hashlib
import http.client

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from support import command, prose, run_flow, serving, train, write_jsonl

import tokenloom
from tokenloom.records.base import now
from tokenloom.registry import promotion
from tokenloom.reporting import wording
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
    "/compare?old=nope",
    "/docs",
    "/no/such/page",
]


@pytest.fixture(scope="module")
def filled(prefect_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    store = Store.at(folder / "store")
    write_jsonl(folder / f"{FILE_NAME}.jsonl", [f"{text} {EVIL}" for text in prose(800)], lang=EVIL)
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


@pytest.fixture(scope="module")
def url(filled, tmp_path_factory):
    with serving(filled, tmp_path_factory.mktemp("log")) as address:
        yield address


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("path", PAGES)
def test_every_page_fits_a_phone_and_axe_finds_nothing_serious(page, url, path, scheme):
    page.set_viewport_size({"width": 380 if scheme == "dark" else 1200, "height": 800})
    page.emulate_media(color_scheme=scheme)
    assert page.goto(url + path, wait_until="networkidle").ok == (path != "/no/such/page")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    violations = Axe().run(page).response["violations"]
    assert [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ] == []


def test_the_overview_says_what_needs_attention(page, url):
    page.goto(url)
    for text in (
        "v3 missed a gate",
        "Should v2 go to production?",
        "The last run failed",
        f"{FILE_NAME}.csv does not exist",
    ):
        expect(page.locator("main")).to_contain_text(text)


def test_charts_draw_each_version_beside_what_was_measured_with_it(page, url, filled):
    page.goto(f"{url}/domains/notes")
    reports = [version.to_dict() for version in tokenloom.Registry(filled.url).versions("notes")]
    quality = page.locator(".chart").first
    expect(quality.locator(".production")).to_have_text("production, v1")
    for report in reports[1:]:
        quality.locator(".plot").press("Home")
        for _ in range(report["version"] - 1):
            quality.locator(".plot").press("ArrowRight")
        production, *_, baseline = (wording.change(rival["gain"]["value"]) for rival in report["comparisons"])
        expect(quality.locator(".readout b")).to_have_text([f"v{report['version']}", production, baseline])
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


def test_a_link_to_a_comparison_brings_back_the_versions_and_the_text(page, browser, url):
    page.goto(f"{url}/compare?old=notes@v3&new=notes@staging")
    page.fill("#text", text := f"a & b #1\n{EVIL}")
    page.wait_for_url("**/*text=*")
    with browser.new_page() as other:
        other.goto(page.url)
        expect(other.locator(".tokens").first).to_have_text(text)
        assert [other.input_value(field) for field in ("[name=old]", "[name=new]", "#text")] == [
            "notes@v3",
            "notes@v2",
            text,
        ]


def test_a_wrong_name_or_too_long_a_text_gives_a_message_and_keeps_what_was_typed(page, url):
    page.goto(f"{url}/compare?old=notes@v9&new=notes@v2&text=kept")
    expect(page.locator(".notices")).to_contain_text("There is no notes@v9")
    assert [page.input_value(field) for field in ("[name=old]", "#text")] == ["notes@v9", "kept"]
    page.select_option("[name=old]", "notes@v1")
    expect(page.locator(".tokens").first).to_have_text("kept")
    page.fill("#text", "é" * 10_001)
    expect(page.locator("#too-long")).to_contain_text("10,001")
    assert len(page.input_value("#text")) == 10_001


def test_an_unknown_address_has_a_way_back_and_the_api_keeps_its_json(url):
    for path, status in (("/nothing", 404), ("/domains/none", 404), ("/domains/notes?page=x", 400)):
        answer = httpx.get(url + path)
        assert (answer.status_code, "Back to the domains" in answer.text) == (status, True)
    assert httpx.get(f"{url}/api/nothing", headers={"Accept": "text/html"}).json() == {"detail": "Not Found"}


def test_a_report_is_one_file_that_needs_no_server(page, filled, tmp_path):
    assert command("report", "notes@v2", tmp_path / "r.html", "--store", filled.url).status == 0
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"file://{tmp_path}/r.html")
    page.fill("#search", "799")
    expect(page.locator("#vocabulary small")).to_have_text(["799"])
    page.fill("#search", "")
    page.select_option("#filter", "added")
    expect(page.locator("#found")).to_have_text("300 found")
    expect(page.locator("#audit")).to_be_visible()
    page.locator(".plot").first.press("End")
    expect(page.locator(".at").first).to_have_text("v3")
    expect(page.locator("main")).to_contain_text(f"when this report was saved, {now():%Y-%m-%d}")
    assert page.eval_on_selector_all("a", "links => links.map(it => it.getAttribute('href'))") == ["#main"]
    assert requests == [f"file://{tmp_path}/r.html"]


def test_the_api_lists_resolves_and_downloads(url, filled):
    def get(path):
        return httpx.get(f"{url}/api/{path}")

    assert [domain["name"] for domain in get("domains").json()] == ["broken", "notes"]
    assert get("domains/notes/versions").json() == [
        version.to_dict() for version in tokenloom.Registry(filled.url).versions("notes")
    ]
    assert [run["status"] for run in get("domains/broken/runs").json()] == ["failed"]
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
        assert [httpx.get(address, auth=login).status_code for login in (None, ("me", "wrong"))] == [401, 401]
        assert f"tokenloom demo --store {store.url}" in httpx.get(address, auth=("me", "secret")).text
        assert httpx.get(f"{address}/api/domains", headers={"Authorization": "Bearer secret"}).json() == []
    assert not (tmp_path / "store").exists()
