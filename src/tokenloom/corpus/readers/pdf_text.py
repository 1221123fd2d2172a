"""A program that takes a PDF on its input, and prints its pages' texts as JSON.

PDFium has no limits of its own, and a small file can make it use any amount of memory and time. So it runs apart, with
the limits in its arguments: bytes of memory, and seconds of the processor. It imports nothing of Tokenloom's.
"""

import json
import re
import resource
import sys
from contextlib import suppress
from typing import Any


def _pages(data: bytes) -> dict[str, Any]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
        texts = []
        scanned = []
        for number, page in enumerate(document, 1):
            # PDFium marks a hyphen at the end of a line, and has joined the word again.
            texts.append(re.sub("[\x02\ufffe]", "", page.get_textpage().get_text_range()).strip())
            if not texts[-1] and any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])):
                scanned.append(number)
            page.close()
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            return {"is_locked": True}
        return {"problem": f"the PDF is cut short or damaged ({error})"}
    return {"texts": texts, "scanned": scanned}


if __name__ == "__main__":
    limits = {resource.RLIMIT_DATA: int(sys.argv[1]), resource.RLIMIT_CPU: int(sys.argv[2]), resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with suppress(ValueError):  # a lower one is in force already
            resource.setrlimit(kind, (limit, limit))
    json.dump(_pages(sys.stdin.buffer.read()), sys.stdout)
