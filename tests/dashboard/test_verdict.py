"""The verdict follows production while the site runs, and agrees with evaluate and diff."""

import re
import shlex

import pytest
from playwright.sync_api import expect
from support import files_in, flip_a_byte, prose, serving_in_thread, write_jsonl

import tokenloom
from tokenloom.dashboard import charts
from tokenloom.evaluation import metrics
from tokenloom.registry import versions

PAGES = ["/", "/domains/notes", "/domains/notes/versions/3"]


@pytest.fixture
def site(direct, store, tmp_path):
    """v3 is better than v1, which is in production, and worse than v2, which was never compared with it."""
    for language in range(3):
        write_jsonl(
            tmp_path / f"data/{language}.jsonl",
            prose(150 * (3, 1, 2)[language], language=language),
            lang=f"l{language}",
        )
    for size in (400, 900, 600):
        gates = {"max_fertility": 1} if size == 900 else {}
        direct(sources=[{"path": "data", "group_by": "lang"}], tokenizer={"vocab_size": size}, gates=gates)
    with serving_in_thread(store) as url:
        yield url


def expected(production):
    old = f"notes@v{production}"
    measured = tokenloom.evaluate([old, "notes@v3"], texts=tokenloom.documents("notes@v3", split="held_out"))
    ratio = measured["notes@v3"].tokens / measured[old].tokens
    summary = f"{abs(ratio - 1):.1%} {'more' if ratio > 1 else 'fewer'} tokens than v{production}"
    return [summary, tokenloom.diff(old, "notes@v3").compatibility.capitalize()]


def test_every_page_follows_a_promotion_and_a_rollback(page, site, cli, tmp_path):
    registry = tokenloom.Registry()
    for move, production, advice, tone in (
        (lambda: registry.promote("notes@v2"), 2, "Keep v2", "bad"),
        (lambda: registry.rollback("notes"), 1, "Promote v3", "good"),
    ):
        move()
        answers, before = expected(production), files_in(tmp_path / "store")
        for path in PAGES:
            page.goto(site + path)
            expect(page.locator(".answer strong")).to_have_text([advice, *answers])
            expect(page.locator(".answers .answer").first).to_have_class(f"answer {tone}")
            assert ("--breaking" in page.inner_text(".answer .command")) == (production == 2)
        shown = cli("show", "notes@v3")
        assert answers[0] in shown.out
        assert "v1 (production then)" in shown.out
        assert files_in(tmp_path / "store") == before
    page.goto(site)
    assert cli(*shlex.split(page.inner_text(".command"))[1:]).status == 0
    page.reload()
    expect(page.locator(".notices, .command")).to_have_count(0)


def test_a_verdict_is_measured_once_and_without_text_it_has_no_colour(page, site, cli, monkeypatch):
    tokenloom.Registry().promote("notes@v2")
    verdict = cli("show", "notes@v3", "--json").json["verdict"]
    assert (verdict["outcome"], verdict["command"]) == ("worse", "tokenloom promote notes@v3 --breaking")
    monkeypatch.delattr(metrics, "measure")
    assert cli("show", "notes@v3", "--json").json["verdict"] == verdict
    cli("gc", "--keep-text", 0, "--delete")
    cli("withdraw", "notes@v1", "--reason", "too small")
    page.goto(site + PAGES[2])
    expect(page.locator(".answer strong")).to_have_text(["Keep v2", "Not measured against v2", "Breaking"])
    expect(page.locator(".answers .answer")).to_have_class(["answer plain"] * 2)
    expect(page.locator("#audit-state")).to_contain_text("was erased")
    page.goto(site + PAGES[1])
    expect(page.locator("#versions tr").last).to_contain_text(re.compile(r"withdrawn\s*text erased"))
    expect(page.locator("#history")).to_contain_text("too small")
    page.goto(f"{site}/domains/notes/versions/1")
    expect(page.locator(".answer strong")).to_have_text("Withdrawn")
    expect(page.locator("#vocabulary, #load")).to_have_count(0)


def test_groups_sort_worst_first_and_the_vocabulary_filters_agree_with_audit(page, site):
    page.goto(site + PAGES[2])

    def column(number):
        cells = page.locator(f"#groups tbody td:nth-child({number})").all_inner_texts()
        return [float(cell.rstrip("%")) for cell in cells]

    assert column(6) == sorted(column(6))
    for is_worst_first in (True, False):
        page.get_by_role("button", name="Tokens per word").press("Enter")
        assert column(4) == sorted(set(column(4)), reverse=is_worst_first)
    unused = [str(entry.id) for entry in tokenloom.audit("notes@v3").unused]
    expect(page.locator("#audit")).to_be_visible(timeout=60_000)
    for name, ids in (("unused", unused), ("added", list(map(str, range(400, 600))))):
        page.select_option("#filter", name)
        expect(page.locator("#vocabulary small")).to_have_text(ids)


@pytest.mark.parametrize("count", [1, 3, 1000])
def test_a_chart_has_few_round_ticks_that_enclose_its_values(direct, count):
    direct(prose(200))
    manifest = direct(tokenizer={"vocab_size": 400}).manifest  # which saves less than nothing
    grown = [
        manifest.model_copy(
            update={"version": at, "corpus": manifest.corpus.model_copy(update={"bytes": at * 3_100_000})}
        )
        for at in range(1, count + 1)
    ]
    quality, size = charts.by_version(grown, [], charts.Marks(count))
    last = {1: ("v1", "4 MB"), 3: ("v3", "10 MB"), 1000: ("v1000", "4 GB")}[count]
    assert (size.x.ticks[-1][1], size.y_ticks[-1][1]) == last
    for chart in (quality, size):
        assert len(chart.x.ticks) <= 6
        assert 2 <= len({label for _, label in chart.y_ticks}) == len(chart.y_ticks) <= 6
        assert all(0 <= float(number) <= 100 for number in re.findall(r"-?[\d.]+", chart.series[0].line))


def test_show_keeps_saying_that_production_missed_a_gate(site, cli):
    tokenloom.Registry().promote("notes@v2")
    assert re.search("Missed gate +max_fertility", cli("show", "notes").out)


def test_damage_hides_nothing_that_is_sound(browser, site, direct, store, tmp_path):
    direct(domain="other")
    flip_a_byte(tmp_path / "store/domains/other/versions/1.json")
    flip_a_byte(min(tmp_path.glob("store/domains/notes/runs/*.json")))
    flip_a_byte(tmp_path / f"store/artifacts/{versions.read(store, 'notes', 2).artifact.key}/tokenizer.json")
    with browser.new_page() as page:
        assert page.goto(site + "/compare").ok
        assert page.goto(site + "/domains/notes").ok
        page.goto(site + "/domains/notes/versions/2")
        expect(page.locator("#audit-state")).to_contain_text("damaged")
