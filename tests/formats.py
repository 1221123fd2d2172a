"""Writes files in the formats that Tokenloom reads."""

import csv
import io
import tarfile
import zipfile

import docx
import openpyxl


def as_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def as_xlsx(*sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(list(row))
    return written(book.save)


def as_zip(members):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)

    return written(write)


def as_tar(members):
    def write(buffer):
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))

    return written(write)


def as_docx(*paragraphs):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return written(document.save)


def as_pdf(*pages):
    """A page is its one line of text, None for a picture, or the bytes of a deflated stream."""
    picture, fonts = "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI", "/Resources<</Font<</F 3 0 R>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for text in pages:
        content = picture if text is None else f"BT /F 8 Tf 20 700 Td ({text}) Tj ET"
        content, how = (text.hex() + ">", "/Filter[/AHx/Fl]") if isinstance(text, bytes) else (content, "")
        objects.append(f"<</Length {len(content)}{how}>>\nstream\n{content}\nendstream")
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 2000 800]{fonts}/Contents {len(objects)} 0 R>>")
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{' '.join(f'{5 + 2 * at} 0 R' for at in range(len(pages)))}]>>"
    body, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, source in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{source}\nendobj\n"
    return f"{body}{index}trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode(
        "cp1252"
    )


def as_warc(texts, kind="conversion", media="text/plain"):
    head = "WARC/1.0\r\nWARC-Type: {}\r\nWARC-Target-URI: http://a/\r\nContent-Type: {}\r\nContent-Length: {}\r\n\r\n"
    bodies = (text if isinstance(text, bytes) else text.encode() for text in texts)
    return b"".join(head.format(kind, media, len(body)).encode() + body + b"\r\n\r\n" for body in bodies)
