"""What goes wrong only in a browser, or on a small screen."""

import hashlib
import io
import shutil
import subprocess
import zipfile
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from support import flip_a_byte, prose, serving, serving_in_thread, write_jsonl, write_parallel

import tokenloom
from tokenloom.storage.store import Store

pytestmark = pytest.mark.slow
PAGES = ["/", "/domains/notes", "/domains/notes/versions/4", "/compare", "/docs", "/domains/absent"]


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """v1 is in production, v2 is withdrawn, and v4 was rolled back."""
    folder = tmp_path_factory.mktemp("visited")
    for number in range(25):
        write_jsonl(
            folder / f"data/{number}.jsonl", [f"{text}\nnext" for text in prose(60, number)], lang=f"group {number}"
        )
    parallel = write_parallel(folder / "test", {"en": prose(50, 99), "hi": prose(50, 99, language=1)})
    domain = {
        "domain": "notes",
        "sources": {"path": folder / "data", "group_by": "lang"},
        "evaluate": {"parallel": parallel},
    }
    registry = tokenloom.Registry(store := folder / "store")
    for size in (400, 500, 600, 700):
        tokenloom.run(domain, vocab_size=size, store=store, direct=True)
    registry.promote("notes@v4")
    registry.rollback("notes", reason="the model got slower")
    registry.withdraw("notes@v2", reason="a name")
    with pytest.raises(tokenloom.InputError):
        tokenloom.run(domain, min_documents=10**6, store=store, direct=True)
    return folder


@pytest.fixture(scope="module")
def site(place):
    with serving(Store.at(place / "store"), place) as address:
        yield address


def test_a_version_that_was_rolled_back_is_not_recommended_again(site, page):
    for path in PAGES[:3]:
        page.goto(site + path)
        expect(page.locator(".notices .bad", has_text="Rolled back")).to_contain_text("the model got slower")
        assert (page.locator(".answer.good").count(), page.get_by_text("go to production?").count()) == (0, 0)


def test_a_withdrawn_version_is_marked_wherever_it_shows(site, page):
    for path, marked in (("/", "p:has(.badge)"), (PAGES[1], ".key"), ("/domains/notes/versions/3", "#metrics th")):
        page.goto(site + path)
        expect(page.locator(marked, has_text="withdrawn").first).to_be_visible()


def counts(page):
    return page.locator(".count")


def test_compare_names_the_pair_that_it_counts_after_back(site, page):
    page.goto(f"{site}/compare?old=notes@v1&new=notes@v3")
    with page.expect_navigation():
        page.select_option("[name=new]", "notes@v4")
    page.go_back()
    page.fill("#text", text := prose(1)[0])
    expect(counts(page).last).to_have_text(f"{len(ids_by_library(site, 'notes@v3', text))} tokens")
    assert (page.input_value("[name=new]"), "new=notes%40v3#" in page.url) == ("notes@v3", True)


def ids_by_library(site, ref, text):
    import tokenizers

    return tokenizers.Tokenizer.from_str(httpx.get(f"{site}/api/files/{ref}/tokenizer.json").text).encode(text).ids


def test_skipping_to_the_content_keeps_the_text_and_ids_need_no_mouse(site, page):
    page.goto(f"{site}/compare?old=notes@v1&new=notes@v3#text=kept")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert (page.url.endswith("#text=kept"), page.evaluate("document.activeElement.id")) == (True, "main")
    page.check("#show-ids")
    shown = page.locator(".t").first.evaluate("it => getComputedStyle(it, '::after').content")
    assert shown == f'"{ids_by_library(site, "notes@v1", "kept")[0]}"'
    assert "fertility" not in page.inner_text("#changes").lower()


def test_old_counts_go_when_the_server_does_not_answer(site, browser):
    (page := browser.new_page()).goto(f"{site}/compare")
    expect(counts(page).first).to_contain_text("tokens")
    page.route("**/playground", lambda route: route.abort())
    page.fill("#text", "new text")
    expect(counts(page)).to_have_text(["", ""])
    expect(page.locator(".tokens").first).to_contain_text("no answer")


def test_a_reports_charts_open_on_its_own_version(place, cli, page, tmp_path):
    cli("report", "notes@v3", "r.html", "--store", place / "store")
    page.goto((tmp_path / "r.html").as_uri())
    own = tokenloom.Registry(place / "store").resolve("notes@v3").comparisons[0].gain.value
    expect(page.locator(".chart .readout").first).to_contain_text(f"v3 production then {own:.1%} fewer")


@pytest.mark.parametrize("path", PAGES)
def test_nothing_is_hidden_or_scrolls_sideways_on_a_small_phone(site, page, path):
    page.set_viewport_size({"width": 320, "height": 600})
    page.goto(site + path, wait_until="networkidle")
    overflowing = "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.ariaLabel ?? it.tagName)"
    assert page.locator("html, .scroll").evaluate_all(overflowing) == []
    assert "`" not in "".join(page.locator("p, li, td").all_inner_texts())


def test_all_groups_and_languages_show(site, page, place):
    page.goto(site + PAGES[2])
    assert page.locator("#groups").evaluate("it => it.parentElement.clientHeight >= it.clientHeight")
    tokens = tokenloom.Registry(place / "store").resolve("notes@v4").metrics.parallel.tokens
    widths = [page.locator("#languages dd").nth(at).locator("i").first.bounding_box()["width"] for at in (0, 1)]
    assert widths[0] / widths[1] == pytest.approx(tokens["hi"] / tokens["en"], rel=0.02)


@pytest.mark.parametrize(("typed", "found"), [("␣b", "␣b"), ("\\n", "\\n"), ("e\u0301", "é")])
def test_the_search_finds_tokens_as_the_page_writes_them(site, page, typed, found):
    page.goto(site + PAGES[2], wait_until="networkidle")
    page.fill("#search", typed)
    expect(page.locator("#vocabulary .token").first).to_contain_text(found)


def test_a_command_can_be_copied_and_a_version_downloaded(site, page, place, tmp_path):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(site + PAGES[2])
    page.locator("#load + button").click()
    expect(page.locator("#load + button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").startswith('tokenloom.load("notes@v4"')
    zipfile.ZipFile(
        io.BytesIO(httpx.get(site + page.get_by_text("Download").get_attribute("href")).content)
    ).extractall(tmp_path)
    assert len(tokenloom.load(tmp_path / "notes-v4")) == 700
    assert httpx.get(f"{site}/download/notes@v2.zip").status_code == 400


def test_head_works_and_a_page_gives_no_terminal_advice(site):
    assert [httpx.head(site + path).status_code for path in (*PAGES, "/healthz")] == [200] * 5 + [404, 200]
    assert "./folder" not in httpx.get(site + PAGES[-1]).text


def test_a_damaged_manifest_or_a_stray_folder_takes_no_page_down(three, store):
    flip_a_byte(f"{store.url}/domains/notes/versions/2.json")
    for stray in ("My copy", "empty"):
        Path(store.url, "domains", stray).mkdir()
    Path(store.url, "domains/notes.txt").touch()
    with serving_in_thread(store) as address:
        pages = [httpx.get(address + path) for path in ("/", "/domains/notes", "/compare", "/api/domains", "/metrics")]
    assert [page.status_code for page in pages] == [200] * 5
    assert "My copy, empty, notes.txt" in pages[0].text
    assert ("versions/2.json is damaged" in pages[1].text, "/versions/3" in pages[1].text) == (True, True)


def test_the_api_pages_commands_fetch_productions_file_and_never_an_error(site, page, place, tmp_path):
    page.goto(f"{site}/docs")
    commands = "\n".join(page.locator("pre.command").all_inner_texts())
    subprocess.run(commands.replace("/notes", "/absent"), shell=True, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
    subprocess.run(commands, shell=True, cwd=tmp_path, check=True)
    production = tokenloom.Registry(place / "store").resolve("notes")
    assert hashlib.sha256((tmp_path / "tokenizer.json").read_bytes()).hexdigest() == production.digest


def test_the_api_resolves_no_folder_of_the_servers(site):
    answer = httpx.get(f"{site}/api/resolve/~")
    assert (answer.status_code, "cannot name a domain" in answer.text) == (400, True)


@pytest.mark.parametrize("is_report", [False, True])
def test_a_filter_that_comes_back_with_the_page_filters_the_list(site, page, place, cli, tmp_path, is_report):
    cli("report", "notes@v4", "r.html", "--store", place / "store")
    page.goto((tmp_path / "r.html").as_uri() if is_report else site + PAGES[2])
    page.select_option("#filter", "unused")
    unused = page.inner_text("#found")
    page.goto(f"{site}/docs")
    page.go_back()
    expect(page.locator("#audit")).to_be_visible()
    expect(page.locator("#filter")).to_have_value("unused")
    expect(page.locator("#found")).to_have_text(unused)
    assert unused == f"{len(tokenloom.audit('notes@v4', store=place / 'store').unused)} found"


def test_compares_address_pins_its_versions_before_any_typing(site, page):
    page.goto(f"{site}/compare?old=notes&new=notes@staging")
    assert page.url == f"{site}/compare?old=notes%40v1&new=notes%40v4"


def test_compare_says_so_when_the_server_hangs(site, browser):
    page = browser.new_page()
    page.add_init_script("const timeout = AbortSignal.timeout; AbortSignal.timeout = (time) => timeout(time / 40)")
    page.route("**/playground", lambda route: None)
    page.goto(f"{site}/compare")
    expect(page.locator(".tokens").first).to_contain_text("no answer")
    expect(page.locator(".tokens").first).to_be_visible()


def test_compare_shows_shares_as_percentages(site, page, place):
    page.goto(f"{site}/compare?old=notes@v1&new=notes@v3")
    old, new = (tokenloom.Registry(place / "store").resolve(f"notes@v{number}").metrics for number in (1, 3))
    assert f"{old.single_token_words:.1%} → {new.single_token_words:.1%}" in page.inner_text("#changes")


def test_the_chart_draws_the_gains_that_the_verdicts_state(site, page, place):
    page.goto(site + PAGES[1])
    chart = page.locator("figure", has_text="Tokens saved")
    gain = tokenloom.Registry(place / "store").resolve("notes@v4").comparisons[0].gain.value
    expect(chart.locator(".readout")).to_have_text(f"v4, rolled back production then {gain:.1%} fewer tokens")
    expect(chart.locator(".key")).to_contain_text("marks a withdrawn version")
    assert page.locator("figcaption", has_text="Bytes per token").count() == 0


@pytest.mark.parametrize(
    ("recipe", "typed", "first"),
    [
        ({}, " table", "␣table"),
        ({}, "Ġtable", "␣table"),
        ({}, "ing", "ing"),
        ({"algorithm": "wordpiece"}, "##ing", "ing"),
    ],
)
def test_the_search_puts_an_exact_match_first_however_it_is_written(direct, cli, page, tmp_path, recipe, typed, first):
    words = ["stable"] * 9 + ["table", "going", "ring", "doing", "seeing"]
    direct([f"{text} {' '.join(words)}" for text in prose(200)], tokenizer={"vocab_size": 600, **recipe})
    cli("report", "notes", "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    page.fill("#search", typed)
    shown = page.locator("#vocabulary .token").first.evaluate("chip => chip.firstChild.textContent")
    assert shown == first


def test_a_long_name_fits_a_phone_and_a_deleted_store_is_empty_after_a_restart(direct, store, browser, tmp_path):
    direct(prose(200), domain=(name := "m" * 64))
    tokenloom.tokenize(name, "ids", direct=True)
    page = browser.new_page(viewport={"width": 320, "height": 600})
    with serving(store, tmp_path) as address:
        for path in ("/", f"/domains/{name}", "/compare", "/docs", f"/domains/{name}/versions/1"):
            page.goto(address + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 320, path
        expect(page.locator(".use")).to_contain_text(f"the ids in {tmp_path / 'ids'}")
        shutil.rmtree(store.url)
        assert page.goto(address).status == 503
        expect(page.locator("main")).to_contain_text("restart the dashboard")
    with serving(store, tmp_path) as address:
        assert page.goto(address).status == 200
        expect(page.locator("h1")).to_have_text("No tokenizer yet")
