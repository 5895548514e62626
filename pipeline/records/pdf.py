"""The text and the picture of a PDF's pages. A page is named `FILE.pdf#page=N`, from 1."""

import hashlib
import math
import re
import statistics
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.records.remote import RemotePath
from pipeline.records.stored import file_digest, replacing

if TYPE_CHECKING:
    from PIL import Image

_PAGE = re.compile(r"(.+\.pdf)#page=([1-9]\d{0,8})", re.IGNORECASE | re.DOTALL)
_SCALE = 2  # 144 dots an inch
_MAX_PIXELS = 4096**2
_SAMPLED_CHARACTERS = 25
_PASSWORD_ERRORS = (4, 5)  # PDFium's codes for a password and for an unknown encryption
_lock = threading.RLock()  # PDFium allows one call at a time, even on different files


class PdfError(Exception):
    """A PDF or one of its pages can't be read. The message doesn't name the file."""


class PageText(NamedTuple):
    """What a page holds. One that is not blank and has no text is a scan or a drawing."""

    text: str
    is_blank: bool


def split_page(reference: str) -> tuple[str, int | None]:
    """Return the file and the page that a media path names. Other paths have no page."""
    match = _PAGE.fullmatch(reference) if "#" in reference else None
    return (match[1], int(match[2])) if match else (reference, None)


def page_texts(path: Path) -> Iterator[PageText | PdfError]:
    """Yield each page's text, or why that page can't be read."""
    with _document(path) as document:
        with _lock:
            count = len(document)
        for number in range(1, count + 1):
            found: PageText | PdfError
            try:
                with _page(document, number) as page:
                    text = _text(page)
                    is_blank = not text.strip() and next(page.get_objects(), None) is None
                found = PageText(text, is_blank)
            except PdfError as error:
                found = error
            yield found


def _text(page: Any) -> str:
    """Read a page with its text upright, since PDFium mixes up lines that are shown sideways."""
    from pypdfium2.raw import FPDFText_GetCharAngle, FPDFText_GetUnicode

    with closing(page.get_textpage()) as layer:
        count = layer.count_chars()
        sampled = range(0, count, count // _SAMPLED_CHARACTERS + 1)
        letters = (at for at in sampled if FPDFText_GetUnicode(layer, at) > ord(" "))
        angles = [math.degrees(FPDFText_GetCharAngle(layer, at)) for at in letters]
        upright = statistics.mode([-90 * round(angle / 90) % 360 for angle in angles] or [0])
        if upright == page.get_rotation():
            return _visible_text(layer)
    page.set_rotation(upright)
    with closing(page.get_textpage()) as layer:
        return _visible_text(layer)


def _visible_text(layer: Any) -> str:
    """Of PDFium's two readings one joins some words, and the other has what is cropped off."""
    visible, spaced = (
        # PDFium marks a hyphen at a line's end, and joins the lines.
        re.sub("[\x02\ufffe]", "-\n", read(errors="replace")).replace("\r", "")
        for read in (layer.get_text_bounded, layer.get_text_range)
    )
    return spaced if "".join(spaced.split()) == "".join(visible.split()) else visible


def render_page(path: Path, number: int) -> "Image.Image":
    """Draw a page as a viewer shows it, with its annotations and filled-in forms."""
    with _document(path, forms=True) as document, _page(document, number) as page:
        scale = min(_SCALE, math.sqrt(_MAX_PIXELS / max(1, math.prod(page.get_size()))))
        with closing(page.render(scale=scale)) as bitmap:
            picture: Image.Image = bitmap.to_pil().convert("RGB")
    return picture


def page_digest(path: Path, number: int) -> str:
    """Identify a page by its file's bytes, since its pixels vary with a machine's fonts."""
    if isinstance(path, RemotePath):
        return f"{_downloaded(path, path.version)[1]}-{number}"
    status = path.stat()
    return f"{_cached_digest(path, status.st_size, status.st_ctime_ns)}-{number}"


def save_page(path: Path, number: int, folder: Path) -> Path:
    """Return a PNG file of a page in `folder`, drawn once, for programs that can't open a PDF."""
    target = folder / f"{page_digest(path, number)[32:]}.png"
    if not target.is_file():
        picture = render_page(path, number)
        with replacing(target) as draft:
            picture.save(draft, "PNG")
    return target


@lru_cache(maxsize=256)
def _cached_digest(path: Path, size: int, changed: int) -> str:
    return file_digest(path)


@lru_cache(maxsize=4)
def _downloaded(path: RemotePath, version: str) -> tuple[bytes, str]:
    """A remote PDF and its digest, kept for its next pages."""
    data = path.read_bytes()
    return data, hashlib.sha256(data).hexdigest()


@contextmanager
def _document(path: Path, *, forms: bool = False) -> Iterator[Any]:
    import pypdfium2

    file = _downloaded(path, path.version)[0] if isinstance(path, RemotePath) else path
    try:
        with _lock:
            document = pypdfium2.PdfDocument(file)
            if forms:
                document.init_forms()
    except pypdfium2.PdfiumError as error:
        if error.err_code in _PASSWORD_ERRORS:
            raise PdfError("the PDF is encrypted. Save a copy without its password") from None
        raise PdfError("it is not a PDF, or is damaged or cut off. Get the file again") from None
    try:
        yield document
    finally:
        with _lock:
            document.close()


@contextmanager
def _page(document: Any, number: int) -> Iterator[Any]:
    import pypdfium2

    with _lock:
        if number > len(document):
            raise PdfError(f"the PDF ends at page {len(document)}")
        try:
            with closing(document[number - 1]) as page:
                yield page
        except pypdfium2.PdfiumError:
            raise PdfError(f"page {number} is damaged. Get the file again") from None
