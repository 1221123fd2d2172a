"""`--extract` gives the text, all of it, and nothing else."""

import gzip
import io
import json
import zlib

import docx
import pypdf
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from formats import as_docx, as_pdf, as_warc, as_zip, written
from support import prose

from tokenloom import InputError

TEXTS = ["Tom & Ann ran.", "Zoë did <not>."]
ESCAPED = ["Tom &amp; Ann ran.", "Zoë did &lt;not&gt;."]
PAGE = """<!DOCTYPE html><html><head><meta charset="windows-1252"><title>Site</title><script>var a</script></head><body>
<header><a href="/">Home</a></header><div class="menu"><ul><li>Shop</ul></div><nav>Skip</nav>
<article><header><h1>Café</h1></header><p>First <b>bold</b>
 word.</p><ul><li>one<li>two</ul><pre>if a:
  b</pre></article><footer>Copyright</footer></body></html>"""
MARKUP = {
    "AA/wiki_00": "".join(f'<doc id="1" url="u" title="T">\n{text}\n</doc>\n' for text in ESCAPED),
    "a.warc.wet.gz": gzip.compress(as_warc(TEXTS)),
    "a.warc": as_warc(
        [f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>{text}" for text in ESCAPED],
        "response",
        "application/http",
    ),
    "a.tmx": "<tmx><header/><body><tu>"
    + "".join(f'<tuv xml:lang="en"><seg><bpt>&lt;b></bpt>{text}</seg></tuv>' for text in ESCAPED)
    + "</tu></body></tmx>",
    "records.xml": "<all>" + "".join(f'\n <it id="1">\n  <body>{text}</body></it>' for text in ESCAPED) + "</all>",
}


@pytest.mark.parametrize("name", MARKUP)
def test_markup_gives_its_texts(read, name):
    assert (read(name, MARKUP[name]), read.preview.stats.warnings) == (TEXTS, ())
    assert len(read(name, extract=False)) == 1


def test_a_page_loses_its_menus_and_scripts_and_keeps_its_lists(read):
    assert read("a.html", PAGE.encode("cp1252"), extract=True) == ["Café\nFirst bold word.\none\ntwo\nif a:\n  b"]
    assert read("a.html", PAGE, extract=False) == [PAGE]


def test_an_xml_article_is_one_document_with_its_inline_tags_joined(read):
    article = "<a><front><t>Title</t></front><body><p>H<sub>2</sub>O is <i>wet</i>.</p><!-- no --><p>So.</p></body></a>"
    assert read("a.xml", article, extract=True) == ["Title\nH2O is wet.\nSo."]
    assert read("a.xml", "<p>One <b>two</b> <i>three</i> four</p>", extract=True) == ["One two three four"]


def test_no_entity_is_expanded(read, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    source = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}"><!ENTITY i "inner">]><a>x &e; &i;</a>'
    assert read("a.xml", source, extract=True) == ["x &e; &i;"]


def test_a_word_file_gives_its_tables_insertions_and_headers(read):
    document = docx.Document()
    paragraph = document.add_paragraph("Kept ")
    changes = (
        "<w:ins {0}><w:r><w:t>inserted</w:t></w:r></w:ins>",
        "<w:del {0}><w:r><w:delText>gone</w:delText></w:r></w:del>",
    )
    paragraph._p.extend(parse_xml(change.format(nsdecls("w"))) for change in changes)
    document.add_table(1, 1).cell(0, 0).text = "In a\tcell"
    document.sections[0].header.paragraphs[0].text = "Header"
    assert read("a.docx", written(document.save), extract=True) == ["Kept inserted\nIn a\tcell\nHeader"]


def test_a_cut_pdf_is_a_bad_record(read):
    locked = pypdf.PdfWriter(clone_from=io.BytesIO(as_pdf("Secret")))
    locked.encrypt("password")
    files = {
        "a.pdf": as_pdf("Café one.", None, "Two."),
        "b.pdf": as_pdf(None),
        "c.pdf": written(locked.write),
        "d.pdf": as_pdf("x")[:-30],
    }
    with pytest.raises(InputError, match=r"d\.pdf.*cut short"):
        read("a.zip", as_zip(files), extract=True)
    assert read("a.zip", extract=True, on_error="skip") == ["Café one.\n\nTwo."]
    assert read.preview.stats.dropped == {"bad_record": 1, "locked_pdf": 1, "scanned_pdf": 1}
    assert "has scanned pages" in read.preview.stats.warnings[0]


@pytest.mark.slow
def test_a_folder_of_mixed_documents_trains(cli, tmp_path):
    (tmp_path / "d").mkdir()
    writers = {"pdf": as_pdf, "DOCX": as_docx, "html": lambda text: f"<nav>Menu</nav><p>{text}".encode()}
    texts = prose(60)
    for at, text in enumerate(texts):
        suffix, write = list(writers.items())[at % 3]
        (tmp_path / f"d/{at:02}.{suffix}").write_bytes(write(text))
    assert [json.loads(line)["text"] for line in cli("inspect", "d", "--dump").out.splitlines()] == texts
    assert cli("train", "d", "d", "--direct", "--json").json["corpus"]["documents"] == 60
    assert cli("inspect", "d", "--no-extract", "--json").json["dropped"] == {"binary_file": 40}


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("<a><p>See<list><list-item>one</list-item><list-item>two</list-item></list>so</p></a>", "See\none\ntwo\nso"),
        (
            "<a><p>A<table><row><cell>b</cell><cell>c</cell></row></table>d<lb/>e<lb break='no'/>f</p></a>",
            "A\nb\nc\nd\nef",
        ),
        ("<a><p>H<sub>2</sub>O<fn>note</fn></p></a>", "H2O\nnote"),
    ],
)
def test_some_xml_tags_part_words_and_the_others_do_not(read, source, text):
    assert read("a.xml", source, extract=True) == [text]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", "<a><p>x&nbsp;y</p></a>", "Entity 'nbsp' not defined"),
        ("a.xml", f"<a>{'x' * 11_000_000}</a>", "10 MB in one text"),
        ("a.jsonl", '{"text": "a"}{"text": "b"}\n{"text": "c"}\n', "several records.*--format json"),
        ("a.db", b"SQLite format 3\0" + bytes(4000), "SQLite database. Export the table"),
    ],
    ids=["entity", "long text", "glued records", "database"],
)
def test_a_refusal_names_the_true_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content, extract=True)
    assert name != "a.jsonl" or read(name, format="json") == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["a.srt", "a.VTT", "a.conllu"])
def test_subtitles_and_tagged_text_are_warned_of(read, name):
    read(name, "1\n00:00:01,000 --> 00:00:03,000\nThe train is late.\n", extract=True)
    assert ["is markup" in warning for warning in read.preview.stats.warnings] == [True]


def test_a_pdf_page_that_gives_no_text_is_named(read):
    assert read("a.pdf", as_pdf("One", b"not deflated", "Three"), extract=True) == ["One\n\nThree"]
    assert ["page 2" in warning for warning in read.preview.stats.warnings] == [True]


def test_right_to_left_text_in_a_pdf_is_warned_of(read, browser):
    (page := browser.new_page()).set_content('<p dir="rtl" style="font-family:DejaVu Sans">ذهب الطلاب إلى المكتبة')
    read("a.pdf", page.pdf(), extract=True)
    assert read.preview.stats.warning_kinds == ("right_to_left_pdf",)


@pytest.mark.slow
def test_a_small_pdf_that_takes_gigabytes_is_refused_at_the_limit(read):
    deflater = zlib.compressobj()
    start, block = (deflater.compress(b"BT (a) Tj ET " * 800_000) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    with pytest.raises(InputError, match=r"its limit of 7\d\d MB of memory"):
        read("a.pdf", as_pdf(start + 150 * block), extract=True)


def test_a_base_that_deletes_joiners_is_warned_of(direct, hub):
    recipe = {"base": hub("google-bert/bert-base-uncased"), "mode": "extend", "new_tokens": 100}
    result = direct([f"ශ්\u200dරී می\u200cرود {text}" for text in prose(200)], tokenizer=recipe)
    assert any("U+200C" in warning and "U+200D" in warning for warning in result.warnings)
