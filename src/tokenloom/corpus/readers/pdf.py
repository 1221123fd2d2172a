"""The text of a PDF, and what is known to be missing from it."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from tokenloom.corpus.documents import Bad, Batch, Dropped
from tokenloom.corpus.readers import pdf_text
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.notices import Notice
from tokenloom.reporting.wording import listed

_MOST_BYTES = 256 << 20
_MEMORY = 700_000_000
_SECONDS = 4
_SECONDS_A_MEGABYTE = 3
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_LEFT_OUT = {
    "locked_pdf": "needs a password, and was left out.",
    "scanned_pdf": "holds no text, and was left out. If it is scanned, run OCR on it first.",
    "right_to_left_pdf": "was left out, since a PDF gives right-to-left words reversed. Use its source if you can.",
}
_MOST_RIGHT_TO_LEFT = 0.02  # of its characters; a quoted word or two do no harm


def _extracted(data: bytes) -> dict[str, Any]:
    """Runs `pdf_text` on a PDF, within limits that grow with its size, and returns what that prints."""
    if len(data) > _MOST_BYTES:
        return {"problem": f"the PDF is over the limit of {_MOST_BYTES:,} bytes"}
    if b"%%EOF" not in data[-2048:]:  # PDFium would give what it can still find
        return {"problem": "the PDF is cut short or damaged (it has no end mark)"}
    memory = _MEMORY + len(data)
    seconds = _SECONDS + _SECONDS_A_MEGABYTE * len(data) // 10**6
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
    empty = [f"page {number}" for number, text in enumerate(texts, 1) if not text and number not in scanned]
    if empty:
        yield Notice("empty_pages", f"gave no text for {listed(empty)}. Unless that is blank, the file is damaged.")


def _left_out(reason: str) -> Batch:
    return Batch([Dropped(reason)], [1], notes=(Notice(reason, _LEFT_OUT[reason]),))


def read(stream: Any, _: FileOptions) -> Iterator[Batch]:
    """Reads a PDF as one document, or says why it is left out."""
    result = _extracted(stream.read(_MOST_BYTES + 1))
    text = "\n\n".join(filter(None, result.get("texts", ())))
    if "problem" in result:
        yield Batch([Bad(result["problem"])], [1])
    elif not text:
        yield _left_out("locked_pdf" if "is_locked" in result else "scanned_pdf")
    elif len(_RIGHT_TO_LEFT.findall(text)) > _MOST_RIGHT_TO_LEFT * len(text):
        yield _left_out("right_to_left_pdf")
    else:
        yield Batch([text], [1], notes=tuple(_notes(result["texts"], result["scanned"])))
