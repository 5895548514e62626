"""Make an image look to the model as it looks in a viewer."""

import hashlib
import io
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pi_heif
import pybase64
from PIL import ExifTags, Image, UnidentifiedImageError

from pipeline.media.colours import as_displayed, is_srgb
from pipeline.media.item import Prepared, Unusable
from pipeline.records.pdf import PdfError, page_digest, render_page

# Pillow opens more, but some of those formats start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM", "ICO")
_MAX_ASPECT = 100  # Qwen's processors refuse 200
_MIN_PADDED_SIDE = 32
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DECODED_PIXELS = 180_000_000  # at once: about the largest image that is opened, at 4 bytes each
_WHOLE_PIXELS, _STRIP_PIXELS = 2**24, 2**21

# Pillow warns at half of its limit. Such images are scaled here, so there is nothing to do.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
pi_heif.register_heif_opener()
# malloc returns only blocks of over 32 MB at once. Each thread would keep the smaller ones.
Image.core.set_block_size(2**26)  # type: ignore[attr-defined]


class _PixelBudget:
    """Makes threads take turns, first come first served, when their images are large together."""

    def __init__(self) -> None:
        self._held, self._queue, self._freed = 0, threading.Lock(), threading.Condition()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        with self._queue, self._freed:
            self._freed.wait_for(lambda: not self._held or self._held + pixels <= _DECODED_PIXELS)
            self._held += pixels
        try:
            yield
        finally:
            with self._freed:
                self._held -= pixels
                self._freed.notify()


_budget = _PixelBudget()


def prepare_image(data: bytes, max_pixels: int) -> Prepared:
    """Return an image file as it is if a server would show it right, and else redrawn."""
    digest = hashlib.sha256(data).hexdigest()
    with open_image(data) as image:
        size = _fitted(image.size, max_pixels)
        if size == image.size and _is_ready(image, data):
            return Prepared(digest, Image.MIME[image.format or ""], pybase64.b64encode(data))
        if size != image.size:
            digest += f":{size}"
        kind = "JPEG" if image.format in ("JPEG", "MPO", "HEIF") else "PNG"
        return Prepared(digest, Image.MIME[kind], _encoded(_redrawn(image, max_pixels), kind))


def prepare_page(path: Path, number: int, max_pixels: int) -> Prepared:
    """Return the picture of a PDF's page."""
    try:
        page = render_page(path, number)
    except PdfError as error:
        raise Unusable(str(error)) from None
    picture = _redrawn(page, max_pixels)
    digest = f"{page_digest(path, number)}:{picture.size}"
    return Prepared(digest, "image/png", _encoded(picture, "PNG"))


def read_picture(data: bytes, max_pixels: int) -> Image.Image:
    """Return what a viewer shows of an image file."""
    with open_image(data) as image:
        return _redrawn(image, max_pixels).copy()


@contextmanager
def open_image(data: bytes) -> Iterator[Image.Image]:
    """Open an image at its first frame. A fault in decoding it raises Unusable."""
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        pixels = math.prod(image.size)
        is_converted = image.mode != "RGB" or image.has_transparency_data
        copies = 4 if is_converted and pixels <= _WHOLE_PIXELS else 1
        with _budget.holding(copies * pixels), closing(image):
            if image.info.get("default_image"):  # which a viewer that can animate never shows
                image.seek(1)
            yield image
    except Unusable:
        raise
    except Image.DecompressionBombError:
        raise Unusable(f"it has more than {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels") from None
    except UnidentifiedImageError:
        if data.startswith(b"%PDF"):
            raise Unusable("it is a PDF. Name one page of it, as in FILE.pdf#page=1") from None
        raise Unusable(f"it is not an image ({', '.join(_FORMATS)})") from None
    except Exception as error:  # decoders raise many types
        raise Unusable(f"it is damaged or cut off ({error or type(error).__name__})") from None


def _fitted(size: tuple[int, int], max_pixels: int) -> tuple[int, int]:
    scale = math.sqrt(max_pixels / math.prod(_padded(size)))
    return size if scale >= 1 else (max(1, int(size[0] * scale)), max(1, int(size[1] * scale)))


def _padded(size: tuple[int, int]) -> tuple[int, int]:
    if max(size) <= min(size) * _MAX_ASPECT:
        return size
    short = max(_MIN_PADDED_SIDE, math.ceil(max(size) / _MAX_ASPECT))
    return max(size[0], short), max(size[1], short)


def _is_ready(image: Image.Image, data: bytes) -> bool:
    """Whether the file can be sent as it is."""
    if image.format not in _ENDINGS or image.mode != "RGB" or image.has_transparency_data:
        return False
    if getattr(image, "is_animated", False) or not is_srgb(image):
        return False
    # Asking a PNG for an EXIF block that it lacks would decode it.
    has_exif = image.format == "JPEG" or b"eXIf" in data
    if has_exif and image.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
        return False
    if not data.endswith(_ENDINGS[image.format]):
        image.load()  # it has a trailer, or is cut off: only decoding tells
    return _padded(image.size) == image.size


def _redrawn(image: Image.Image, max_pixels: int) -> Image.Image:
    size = _fitted(_with_square_pixels(image), max_pixels)
    stored = image.size
    image.draft(None, size)  # a JPEG decodes several times faster at a fraction of its size
    image.load()  # which turns a TIFF, and takes its orientation away
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    # After the decoder's own scaling, the cheaper filter looks the same.
    method = Image.Resampling.BICUBIC if image.size == stored else Image.Resampling.HAMMING
    picture = _scaled(image, size, method)
    if orientation in _TURNS:
        picture = picture.transpose(_TURNS[orientation])
        size = picture.size
    if _padded(size) != size:
        canvas = Image.new("RGB", _padded(size), "white")
        canvas.paste(picture, (0, (canvas.height - size[1]) // 2))
        return canvas
    return picture


def _scaled(image: Image.Image, size: tuple[int, int], method: Image.Resampling) -> Image.Image:
    """A large image is first averaged down strip by strip, since each conversion copies it."""
    factor = min(image.width // size[0], image.height // size[1])
    # The range of these is judged from the whole image, or from a TIFF's tags.
    needs_whole = image.mode in ("I", "F") or (image.mode[0] == "I" and image.format == "TIFF")
    if math.prod(image.size) <= _WHOLE_PIXELS or factor < 2 or needs_whole:
        picture = as_displayed(image)
        return picture if picture.size == size else picture.resize(size, method)
    factor = max(2, factor // 2)  # the better filter does the rest
    width, height = image.width / factor, image.height / factor
    picture = Image.new("RGB", (math.ceil(width), math.ceil(height)))
    rows = factor * max(1, _STRIP_PIXELS // (image.width * factor))
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        picture.paste(as_displayed(strip).reduce(factor), (0, top // factor))
    return picture.resize(size, method, (0, 0, width, height))


def _with_square_pixels(image: Image.Image) -> tuple[int, int]:
    """A fax has twice as many dots across as down."""
    across, down = map(float, image.info.get("dpi", (1, 1))) if image.format == "TIFF" else (1, 1)
    if down and 1.1 < across / down < 3:
        return image.width, round(image.height * across / down)
    return image.size


def _encoded(picture: Image.Image, kind: str) -> bytes:
    picture.info = {}  # an orientation or a transparent colour would be applied a second time
    file = io.BytesIO()
    picture.save(file, kind, quality=95, compress_level=1)
    return pybase64.b64encode(file.getbuffer())
