"""A browser is the judge of a page's text."""

import gzip
import os
from pathlib import Path

import pytest
from formats import as_warc

from tokenloom import InputError
from tokenloom.corpus import html_text

XHTML = '<?xml version="1.0"?>{}<html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head><body>{}</body></html>'
DTD = '<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Strict//EN" "xhtml1-strict.dtd">'
PAGES = {
    "closed.xhtml": XHTML.format("", '<p>High.</p><script src="a.js"/><p>Low<![CDATA[ <b> ]]>é.</p><div/>End').encode(),
    "entities.xhtml": XHTML.format(DTD, "<p>caf&eacute;<textarea/> au lait</p>").encode(),
    "script.html": '<script charset="iso-8859-1"></script><meta charset="utf-8"><p>café'.encode(),
    "body.html": '<meta charset="utf-8"><p>Write charset=koi8-r or encoding="latin1" for café'.encode(),
    "comment.html": "<!-- <meta charset=koi8-r> --><meta charset=latin1><p>“café”".encode("cp1252"),
    "pragma.html": '<meta http-equiv=Content-Type content="text/html; charset=windows-1251"><p>Привет'.encode("cp1251"),
    "mark.html": "\ufeff<meta charset=latin1><p>café".encode("utf-16le"),
    "blocks.html": b"<pre>a<br>b</pre><fieldset><legend>c</legend>d</fieldset>"
    b"e<center>f</center>g<figure>h</figure>i<form>j</form>k",
    "hidden.html": b'a<div hidden>b</div><p style="color:red; DISPLAY: none">c</p><dialog>d</dialog><video>e</video> f',
    "table.html": b"<table><caption>a</caption><tr><th>b<th>c<tr><td>d<td>e</table>f<dl><dt>g<dd>h</dl>H<sub>2</sub>O",
    "shown.html": b"<details><summary>a</summary>b</details>"
    b"<p><button>c</button><p><svg><title>d</title><text>e</text></svg>",
    "ruby.html": "<meta charset=utf-8><p><ruby>明日<rp>（</rp><rt>あした</rt><rp>）</rp></ruby>は".encode(),
}
SHOWN = """menus => {
    for (const it of document.querySelectorAll("details")) it.open = true;
    for (const it of document.querySelectorAll(`rt,rp,select,${menus}`))
        if (!it.querySelector("main,article")) it.remove();
    return document.body.innerText;
}"""


@pytest.fixture(scope="module")
def shown(browser):
    """The words that Chromium shows. It gets the page alone, with no style sheet or script."""
    page = browser.new_page()

    def words(path):
        page.unroute_all()
        page.route(lambda url: url != path.as_uri(), lambda route: route.abort())
        page.goto(path.as_uri())
        return page.evaluate(SHOWN, html_text.MENUS).split()

    return words


@pytest.mark.parametrize("name", PAGES)
def test_a_page_gives_the_words_that_chromium_shows(read, shown, tmp_path, name):
    [text] = read(name, PAGES[name], extract=True)
    assert text.split() == shown(tmp_path / name)


def test_real_pages_give_the_words_that_chromium_shows(read, shown, missing):
    if not os.environ.get("TOKENLOOM_PAGES"):
        missing("TOKENLOOM_PAGES is not set")
    pages = sorted(Path(os.environ["TOKENLOOM_PAGES"]).rglob("*.html"))
    assert len(pages) > 10
    for path in pages:
        assert " ".join(read(path, extract=True, clean={"nfc": False})).split() == shown(path), path


def test_xhtml_that_is_called_html_is_read_as_html_and_loses_no_text(read):
    assert read("a.html", XHTML.format("", '<p>One<script src="a.js"/><br>two')) == ["One\ntwo"]
    with pytest.raises(InputError, match="Entity 'nbsp' not defined"):
        read("a.xhtml", XHTML.format("", "a&nbsp;b"), extract=True)


def test_a_byte_that_the_encoding_lacks_is_no_silent_loss(read):
    with pytest.raises(InputError, match="0xE9"):
        read("a.html", b"<p>caf\xe9", extract=True)
    assert read("a.html", extract=True, encoding="latin1") == ["café"]


def test_a_crawl_drops_error_pages_and_decodes_the_rest(read):
    replies = [
        ("404 Not Found", "text/html", b"<p>Not found"),
        ("301 Moved", "text/html", b"<p>Moved"),
        ("200 OK", "text/html; charset=latin1", "\ufeff<p>café one".encode()),
        ("200 OK", 'text/plain; charset="windows-1251"', "Привет".encode("cp1251")),
        ("200 OK", "text/html; charset=koi8-r", "<meta charset=utf-8><p>Пока".encode("koi8-r")),
        ("200 OK", "text/html; charset=nonsense", b'<meta charset="latin1"><p>caf\xe9 two'),
        ("200 OK", "application/xhtml+xml", PAGES["closed.xhtml"]),
        ("200 OK", "image/png", b"\x89PNG"),
    ]
    records = [f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\n\r\n".encode() + body for status, kind, body in replies]
    texts = read("a.warc", as_warc(records, "response", "application/http"), extract=True)
    assert texts == ["café one", "Привет", "Пока", "café two", "High.\nLow <b> é.\nEnd"]
    assert read.preview.stats.dropped == {"binary_file": 1, "http_error": 1, "http_redirect": 1}


def test_a_huge_record_is_refused_before_it_is_read(read):
    head = as_warc(["x"]).replace(b"Length: 1\r\n\r\nx\r\n\r\n", b"Length: 1500000000\r\n\r\n")
    with pytest.raises(InputError, match="over the limit of 67,108,864 bytes"):  # and not "cut short"
        read("a.wet.gz", gzip.compress(head + b"x" * 1_000_000), extract=True)


@pytest.mark.slow
def test_a_huge_record_can_be_skipped_and_an_endless_header_cannot(read):
    assert read("a.wet", as_warc(["a", "x" * 70_000_000, "b"]), extract=True, on_error="skip") == ["a", "b"]
    with pytest.raises(InputError, match="header is over the limit"):
        read("a.wet", b"WARC/1.0\r\nWARC-Type: " + b"x" * 70_000_000, extract=True)


@pytest.mark.parametrize("opening", ["<div>", "<b><i>", "<table><td>", "<div></x>"])
def test_deep_nesting_is_refused_and_a_sloppy_page_is_not(read, opening):
    with pytest.raises(InputError, match="limit of 1,000 elements"):
        read("a.html", opening * 200_000 + "text", extract=True)
    with pytest.raises(InputError, match="limit of 1,000 elements"):
        read("a.txt", opening * 200_000 + "text", clean={"strip_html": True})
    assert read("b.html", "<table>" + "<tr><td><font>a" * 3000, extract=True) == ["\n".join("a" * 3000)]
