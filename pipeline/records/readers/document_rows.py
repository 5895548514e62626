"""Readers for documents: a row `{source, text}` for each file, or for each page of a PDF."""

import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pipeline.errors import StepmillError
from pipeline.records.pdf import PdfError, page_texts
from pipeline.records.readers.entries import (
    HAS_NUL,
    MAX_ROW_CHARS,
    NOT_UTF8,
    BadLine,
    Entry,
    is_undecoded,
    warn_once,
)
from pipeline.records.readers.json_rows import holds_json_rows, read_jsonl
from pipeline.records.readers.text_file import open_bytes, open_text

_TOO_LONG = f"the document is longer than {MAX_ROW_CHARS // 2**20} MB. Cut it into several files."
_OPENING = 2**16
_UNREADABLE = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")  # from a font with no letters
_OFFICE_CONTAINER = b"\xd0\xcf\x11\xe0"
_PAGES_NAMED = 8


def holds_rows(path: Path) -> bool:
    """Tell whether a file with a document's ending is JSON rows, as `data.txt` often is."""
    with open_text(path) as file:
        return holds_json_rows(file.read(_OPENING))


def read_text(path: Path) -> Iterator[Entry]:
    """Read a text or Markdown file as it stands."""
    if holds_rows(path):
        yield from read_jsonl(path)
        return
    with open_text(path) as file:
        text = file.read(MAX_ROW_CHARS + 1)
    if len(text) > MAX_ROW_CHARS:
        yield 1, BadLine(_TOO_LONG, "")
    elif "\0" in text or is_undecoded(text):
        lines = enumerate(text.split("\n"), 1)
        line, shown = next((n, part) for n, part in lines if "\0" in part or is_undecoded(part))
        yield line, BadLine(HAS_NUL if "\0" in shown else NOT_UTF8, shown[:200])
    elif text.strip():
        yield 1, {"source": str(path), "text": text}
    else:
        warn_once(f"{path}: the file is empty, and gives no row.")


def read_html(path: Path, edit: Callable[[Any], None] | None = None) -> Iterator[Entry]:
    """Read a web page as Markdown. `edit` is as in `to_markdown`."""
    if holds_rows(path):
        yield from read_jsonl(path)
        return
    with open_bytes(path) as file:
        data = file.read(MAX_ROW_CHARS + 1)
    yield 1, BadLine(_TOO_LONG, "") if len(data) > MAX_ROW_CHARS else _html_row(path, data, edit)


def read_docx(path: Path) -> Iterator[Entry]:
    """Read a Word document as Markdown, with its tables and footnotes."""
    import mammoth

    with path.open("rb") as file:
        if file.read(4) == _OFFICE_CONTAINER:
            cause = "the file is encrypted, or in Word's old format."
            yield 1, BadLine(f"{cause} Save it as .docx, without a password.", "")
            return
        try:
            parts = zipfile.ZipFile(file).infolist()
            if sum(p.file_size for p in parts if p.filename.endswith(".xml")) > MAX_ROW_CHARS:
                yield 1, BadLine(_TOO_LONG, "")
                return
            result = mammoth.convert_to_html(
                file,
                style_map="p[style-name='Title'] => h1:fresh",
                convert_image=mammoth.images.img_element(lambda _: {}),
            )
        except StepmillError:
            raise
        except Exception:  # the zip and XML parsers raise many types
            yield 1, BadLine("it is not a Word document, or is damaged. Save it again.", "")
            return
    if any("oMath" in note.message for note in result.messages):
        warn_once(f"{path}: its equations are not in the text. As a PDF, it would keep them.")
    yield 1, _html_row(path, result.value)


def _html_row(
    path: Path, html: str | bytes, edit: Callable[[Any], None] | None = None
) -> dict[str, str] | BadLine:
    from pipeline.records.readers.html_markdown import to_markdown

    try:
        text = to_markdown(html, edit)
    except UnicodeError:
        return BadLine(NOT_UTF8, "")
    except RecursionError:
        return BadLine("its elements are nested too deeply to read. Save it as text.", "")
    if not text:
        cause = "the document has no text: it is empty, or only pictures or scripts."
        return BadLine(f"{cause} Remove it, or print it as a PDF.", "")
    return {"source": str(path), "text": text}


def read_pdf(path: Path) -> Iterator[Entry]:
    """Read each page of a PDF. A page with no text has null there, and still has its `image`."""
    blank, textless, number = list[int](), list[int](), 0
    try:
        for number, page in enumerate(page_texts(path), 1):
            if isinstance(page, PdfError):
                yield number, BadLine(f"{page}.", "")
            elif page.is_blank and _is_cut_off(path):
                yield number, BadLine(f"the PDF is cut off at page {number}. Get it again.", "")
                return
            elif page.is_blank:
                blank.append(number)
            else:
                text = page.text if _is_readable(page.text) else None
                textless += [] if text else [number]
                image = f"{path}#page={number}"
                yield number, {"source": str(path), "page": number, "text": text, "image": image}
    except PdfError as error:
        yield 1, BadLine(f"{error}.", "")
        return
    if len(blank) == number:
        yield 1, BadLine("the PDF has no text and no pictures. Remove it.", "")
    elif blank:
        warn_once(f"{path}: blank pages give no row: {_listed(blank)}.")
    if textless:
        warn_once(
            f"{path}: scanned or drawn pages have no text: {_listed(textless)}. A step that reads "
            "`text` fails their rows. Send their `image` to a vision model, or run OCR first."
        )


def _is_readable(text: str) -> bool:
    return 3 * len(_UNREADABLE.findall(text)) < len("".join(text.split()))


def _is_cut_off(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2048))
        return b"%%EOF" not in file.read()


def _listed(pages: list[int]) -> str:
    more = f" and {len(pages) - _PAGES_NAMED} more" if len(pages) > _PAGES_NAMED else ""
    return ", ".join(map(str, pages[:_PAGES_NAMED])) + more
