import io
import zipfile
from unicodedata import normalize

import docx
import docx2txt
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from formats import as_docx, as_zip, written
from pypdf._codecs import _symbol_encoding
from support import prose

from tokenloom import InputError


def run(text, more=""):
    return f'<w:r>{more}<w:t xml:space="preserve">{text}</w:t></w:r>'


def math(tag, **parts):
    inner = "".join(f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>" for name, text in parts.items())
    return f"<m:{tag}>{inner}</m:{tag}>"


def word(*paragraphs):
    document = docx.Document()
    for inner in paragraphs:
        document.element.body.insert(-1, parse_xml(f"<w:p {nsdecls('w', 'm')}>{inner}</w:p>"))
    return written(document.save)


def rewritten(data, change):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return as_zip({name: change(name, archive.read(name)) for name in archive.namelist()})


BOX = f"<w:r><w:pict><w:txbxContent><w:p>{run('boxed')}</w:p></w:txbxContent></w:pict></w:r>"
CASES = {
    "5 μg": [run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g")],
    "α≤β, not ab": [run("a\uf0a3b", '<w:rPr><w:rFonts w:ascii="Symbol"/></w:rPr>') + run(", not ab")],
    "Let y=3 hold": [run("Let ") + "<m:oMath><m:r><m:t>y=3</m:t></m:r></m:oMath>" + run(" hold")],
    "1/2x^2(a)∫_0^9 z": [
        math("f", num=1, den=2) + math("sSup", e="x", sup=2) + math("d", e="a") + math("nary", sub=0, sup=9, e="z")
    ],
    "before\nboxed\nafter": [run("before") + BOX + run("after")],
    "ab": [run("a") + f"<w:del><w:r><w:tab/><w:br/></w:r>{BOX}</w:del>" + run("b")],
    "joined": ["<w:pPr><w:rPr><w:del/></w:rPr></w:pPr>" + run("joi"), run("ned")],
    "a\tb": ['<w:pPr><w:tabs><w:tab w:pos="1"/></w:tabs></w:pPr>' + run("a") + "<w:r><w:ptab/></w:r>" + run("b")],
    "明日": [f"<w:r><w:ruby><w:rt>{run('あした')}</w:rt><w:rubyBase>{run('明日')}</w:rubyBase></w:ruby></w:r>"],
}


@pytest.mark.parametrize("text", CASES)
def test_it_gives_what_word_shows(read, text):
    assert (read("a.docx", word(*CASES[text]), extract=True), read.preview.stats.warnings) == ([text], ())


def test_symbols_are_those_of_another_librarys_table_and_others_are_counted(read):
    # pypdf has look-alikes, or characters for private use, at the codes that are left out.
    codes = [
        code
        for code in (*range(0x21, 0x7F), *range(0xA0, 0xE6))
        if _symbol_encoding[code] < "\ue000" and code not in (0x44, 0xE1)
    ]
    symbols = "".join(f'<w:r><w:sym w:font="Symbol" w:char="F0{code:02X}"/></w:r>' for code in codes)
    assert read("a.docx", word(symbols), extract=True) == [
        normalize("NFC", "".join(_symbol_encoding[code] for code in codes))
    ]
    assert read(
        "a.docx", word(run("a") + '<w:r><w:sym w:font="Wingdings" w:char="F0E0"/></w:r>' + run("b")), extract=True
    ) == ["a b"]
    assert (read.preview.stats.changed, read.preview.stats.warning_kinds) == (
        {"unmapped_symbol": 1},
        ("unmapped_symbol",),
    )


def test_a_second_extractor_finds_the_same_words(read):
    document, texts = docx.Document(), iter(prose(40))
    document.add_heading(next(texts))
    for style in ("Normal", "List Bullet", "Quote"):
        paragraph = document.add_paragraph(next(texts)[:-9], style)
        paragraph.add_run(f"{next(texts)}\t{next(texts)}\n{next(texts)}").bold = True
    for cell in document.add_table(3, 3)._cells:
        cell.text = next(texts)
    cell.add_table(1, 1).cell(0, 0).text = next(texts)
    document.sections[0].footer.paragraphs[0].text = next(texts)
    [ours] = read("a.docx", data := written(document.save), extract=True)
    assert ours.split() == docx2txt.process(io.BytesIO(data)).split()


def test_strict_open_xml(read):
    def strict(_, data):
        for part in (b"wordprocessingml", b"officeDocument"):
            data = data.replace(b"schemas.openxmlformats.org/%s/2006" % part, b"purl.oclc.org/ooxml/%s" % part)
        return data

    assert read("a.docx", rewritten(as_docx("Minutes."), strict), extract=True) == ["Minutes."]


@pytest.mark.slow
def test_a_small_file_of_much_xml_is_refused_at_the_limit(read):
    bomb = rewritten(as_docx("MARK"), lambda _, data: data.replace(b"MARK", b"x" * 70_000_000))
    with pytest.raises(InputError, match="over the limit of 67,108,864 bytes"):
        read("a.docx", bomb, extract=True)
