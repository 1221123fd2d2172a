"""The text of a PDF, and what is known to be missing from it."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from tokenloom.corpus.documents import Bad, Batch
from tokenloom.corpus.readers import pdf_text
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.notices import Notice
from tokenloom.reporting.wording import listed

_MOST_BYTES = 256 << 20
_MEMORY, _SECONDS, _SECONDS_A_MEGABYTE = 700_000_000, 4, 3
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]{2}")
_UNRELIABLE = Notice(
    "right_to_left_pdf",
    "has right-to-left text, which is unreliable in a PDF: words may come out reversed. Use its source if you can.",
)


def _extracted(data: bytes) -> dict[str, Any]:
    if len(data) > _MOST_BYTES:
        return {"problem": f"the PDF is over the limit of {_MOST_BYTES:,} bytes"}
    if b"%%EOF" not in data[-2048:]:  # PDFium would give what it can still find
        return {"problem": "the PDF is cut short or damaged (it has no end mark)"}
    memory, seconds = _MEMORY + len(data), _SECONDS + _SECONDS_A_MEGABYTE * len(data) // 10**6
    done = subprocess.run(
        [sys.executable, "-P", pdf_text.__file__, str(memory), str(seconds)], input=data, capture_output=True
    )
    if done.returncode:
        limits = f"{memory // 10**6:,} MB of memory or {seconds} s of the processor"
        return {"problem": f"the PDF takes more than its limit of {limits}, or crashes PDFium"}
    return dict(json.loads(done.stdout))


def _notes(texts: list[str], scanned: list[int]) -> Iterator[Notice]:
    if scanned:
        yield Notice(
            "scanned_pages",
            f"has scanned pages, whose text is missing: {listed(list(map(str, scanned)))}. Run OCR on it first.",
        )
    if empty := [f"page {number}" for number, text in enumerate(texts, 1) if not text and number not in scanned]:
        yield Notice("empty_pages", f"gave no text for {listed(empty)}. Unless that is blank, the file is damaged.")
    if any(map(_RIGHT_TO_LEFT.search, texts)):
        yield _UNRELIABLE


def read(stream: Any, _: FileOptions) -> Iterator[Batch]:
    version("pypdfium2")  # raises here if the program would lack it
    found = _extracted(stream.read(_MOST_BYTES + 1))
    if text := "\n\n".join(filter(None, found.get("texts", ()))):
        yield Batch([text], [1], notes=tuple(_notes(found["texts"], found["scanned"])))
    else:
        yield Batch([Bad(found.get("problem", "the PDF holds no text. If it is scanned, run OCR on it first"))], [1])
