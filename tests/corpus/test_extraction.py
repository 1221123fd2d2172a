"""`--extract` gives the text, all of it, and nothing else."""

import gzip
import io
import json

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
    "AA/wiki_00": "".join(f'<doc id="1" url="u" title="T">\n{it}\n</doc>\n' for it in ESCAPED),
    "a.warc.wet.gz": gzip.compress(as_warc(TEXTS)),
    "a.warc": as_warc(
        [f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>{it}" for it in ESCAPED], "response", "application/http"
    ),
    "a.tmx": "<tmx><header/><body><tu>"
    + "".join(f'<tuv xml:lang="en"><seg><bpt>&lt;b></bpt>{it}</seg></tuv>' for it in ESCAPED)
    + "</tu></body></tmx>",
    "records.xml": "<all>" + "".join(f'\n <it id="1">\n  <body>{it}</body></it>' for it in ESCAPED) + "</all>",
}


@pytest.mark.parametrize("name", MARKUP)
def test_markup_gives_its_texts_or_a_warning(read, name):
    assert read(name, MARKUP[name], extract=True) == TEXTS
    assert read.preview.funnel.warnings == ()
    assert len(read(name)) == 1
    assert ["--extract" in it for it in read.preview.funnel.warnings] == [True]


def test_a_page_loses_its_menus_and_scripts_and_keeps_its_lists(read):
    assert read("a.html", PAGE.encode("cp1252"), extract=True) == ["Café\nFirst bold word.\none\ntwo\nif a:\n  b"]
    assert read("a.html", PAGE) == [PAGE]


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


def test_a_scanned_encrypted_or_cut_pdf_is_a_counted_bad_record(read):
    locked = pypdf.PdfWriter(clone_from=io.BytesIO(as_pdf("Secret")))
    locked.encrypt("password")
    files = {
        "a.pdf": as_pdf("Café one.", None, "Two."),
        "b.pdf": as_pdf(None),
        "c.pdf": written(locked.write),
        "d.pdf": as_pdf("x")[:-30],
    }
    with pytest.raises(InputError, match=r"b\.pdf.*scanned"):
        read("a.zip", as_zip(files), extract=True)
    assert read("a.zip", extract=True, on_error="skip") == ["Café one.\n\nTwo."]
    assert read.preview.funnel.dropped == {"bad_record": 3}
    assert "encrypted" in read.preview.rejects[1].problem
    assert "has scanned pages" in read.preview.funnel.warnings[0]


def test_a_folder_of_mixed_documents_trains(cli, tmp_path):
    (tmp_path / "d").mkdir()
    writers = {"pdf": as_pdf, "DOCX": as_docx, "html": lambda text: f"<nav>Menu</nav><p>{text}".encode()}
    texts = prose(60)
    for at, text in enumerate(texts):
        suffix, write = list(writers.items())[at % 3]
        (tmp_path / f"d/{at:02}.{suffix}").write_bytes(write(text))
    assert [json.loads(line)["text"] for line in cli("inspect", "d", "--extract", "--dump").out.splitlines()] == texts
    assert cli("train", "d", "d", "--extract", "--direct", "--json").json["corpus"]["documents"] == 60
    without = cli("inspect", "d", "--json").json
    assert without["dropped"] == {"binary_file": 40}
    assert ["--extract" in it for it in without["warnings"]] == [True, True]
