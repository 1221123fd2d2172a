"""Random documents in every format, cut or damaged: all come back, or the loss is counted, or the run stops."""

import bz2
import gzip
import json
import lzma
import random
from html import escape

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats import as_csv, as_docx, as_pdf, as_tar, as_warc, as_xlsx, as_zip, written

from tokenloom import InputError

PIECES = ["word", "Zoë", " ", " ", ",", ";", '"', "'", "\n", "\t", "<b>", "&", "中文", "\\", "{", "x7"]


def documents(chance):
    return [
        f"Text {at} {''.join(chance.choices(PIECES, k=chance.randint(0, 30)))}." for at in range(chance.randint(2, 12))
    ]


def rows(texts):
    return [{"id": at, "text": text} for at, text in enumerate(texts)]


def jsonl(texts):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows(texts)).encode()


def halves(pack):
    return lambda texts: pack(jsonl(texts[:1])) + pack(jsonl(texts[1:]))


def members(texts):
    return {f"{at}.md": text.encode() for at, text in enumerate(texts)}


def arrow(opener):
    def write(buffer, table):
        with opener(buffer, table.schema) as writer:
            writer.write_table(table, 2)

    return lambda texts: written(lambda buffer: write(buffer, pa.Table.from_pylist(rows(texts))))


def as_json(shape):
    return lambda texts: json.dumps(shape(rows(texts)), indent=1).encode()


def table(**dialect):
    return lambda texts: as_csv([["id", "text"], *enumerate(texts)], **dialect).encode()


# These have checksums over their text, so any damage shows.
CHECKED = {
    "a.jsonl.gz": halves(lambda data: gzip.compress(data, mtime=0)),
    "a.jsonl.bz2": halves(bz2.compress),
    "a.jsonl.xz": halves(lzma.compress),
    "a.tgz": lambda texts: gzip.compress(as_tar(members(texts))),
    "a.zip": lambda texts: as_zip(members(texts)),
    "a.xlsx": lambda texts: as_xlsx([["id", "text"], *enumerate(texts)]),
    "a.docx": lambda texts: as_docx(*texts),
}
# These show a cut. Damage within a text changes it, and loses no document.
ENDED = {
    "a.jsonl.zst": halves(lambda data: pa.compress(data, "zstd", asbytes=True)),
    "a.tar": lambda texts: as_tar(members(texts)),
    "a.jsonl": jsonl,
    "array.json": as_json(list),
    "keyed.json": as_json(lambda found: {f"id{row['id']}": row for row in found}),
    "tables.json": as_json(lambda found: {"train": found[:1], "more": {"rest": found[1:]}}),
    "columns.json": as_json(lambda found: {name: [row[name] for row in found] for name in ("id", "text")}),
    "split.json": as_json(lambda found: {"columns": ["id", "text"], "data": [list(row.values()) for row in found]}),
    "a.parquet": lambda texts: written(
        lambda file: pq.write_table(pa.Table.from_pylist(rows(texts)), file, row_group_size=3)
    ),
    "stream.arrow": arrow(pa.ipc.new_stream),
    "file.arrow": arrow(pa.ipc.new_file),
    "a.xml": lambda texts: f"<all>{''.join(f'<it>{escape(text)}</it>' for text in texts)}</all>".encode(),
    "a.wet": as_warc,
    "wiki_00": lambda texts: "".join(f'<doc id="1">\n{escape(text)}\n</doc>\n' for text in texts).encode(),
    "a.pdf": lambda texts: as_pdf(*(f"Text {at}." for at in range(len(texts)))),
}
# A cut in these looks like the end of a shorter file.
OPEN_ENDED = {"a.csv": table(), "semicolons.csv": table(delimiter=";"), "a.tsv": table(delimiter="\t")}
FORMATS = CHECKED | ENDED | OPEN_ENDED
ONE_DOCUMENT = ("a.docx", "a.pdf")


def outcome(read, name, data):
    """The documents, or None if the run stopped or counted a loss."""
    try:
        found = read(name, data, extract=True, on_error="skip")
    except InputError as error:
        assert name in str(error)
        return None
    return None if read.preview.stats.dropped else found


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_no_document_is_lost_in_silence(read, name):
    chance = random.Random(name)
    for _ in range(6):
        texts = documents(chance)
        data = FORMATS[name](texts)
        whole = outcome(read, name, data)
        if name not in ONE_DOCUMENT:
            assert [text.split() for text in whole] == [text.split() for text in texts]
        for _ in range(8):
            at = chance.randrange(12, len(data))
            # A cut between two streams, lines or records leaves a file that is complete in itself.
            found = outcome(read, name, data[:at]) if name not in OPEN_ENDED else None
            assert found in (None, whole) or (found and FORMATS[name](texts[: len(found)]).startswith(data[:at])), at
            found = outcome(read, name, data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :])
            if name in CHECKED:
                assert found in (None, whole), at
            elif name in ENDED:
                assert found is None or len(found) >= len(whole) or "".join(found).count("Text ") == len(texts), at
