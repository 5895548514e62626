"""Small pictures of the a run's images. An http(s) URL is never fetched."""

import io
from contextlib import suppress
from pathlib import Path

import pybase64
from PIL import Image

from pipeline.media.images import prepare_image, prepare_page
from pipeline.media.inline import decode_data_url
from pipeline.media.item import Unusable
from pipeline.media.locate import locate
from pipeline.records.pdf import split_page
from pipeline.records.remote import StorageError, as_path
from pipeline.report.page.blocks import Block
from pipeline.report.page.files import RunFiles
from pipeline.report.page.values import digest

_PER_ROW, _SCREENS_PER_ROW = 12, 60
FULL_SIDE = 2048
_MOST_ENLARGED = 300


def media_roots(files: RunFiles) -> list[Path]:
    """Return where a run's relative media paths are looked for."""
    return [*map(as_path, files.run["media_roots"]), files.folder]  # the folder may have moved


class Thumbnails:
    """The page's thumbnails, as data URLs. Each distinct image is stored once."""

    def __init__(self, side: int) -> None:
        self.urls: list[str] = []
        self.size = 0
        self._originals: list[tuple[Path | bytes, int | None]] = []  # each with its PDF page
        self._is_shrunk: list[bool] = []
        self._side = side
        self._known: dict[int, int | str] = {}  # a thumbnail's number, or why there is none

    def add_to(self, blocks: list[Block], files: RunFiles) -> None:
        """Replace each block's `source` by a thumbnail's index, or by why there is none."""
        roots = media_roots(files)
        seen: set[str] = set()
        for block in blocks:
            source = block.pop("source", None)
            most = _SCREENS_PER_ROW if "screen" in block else _PER_ROW
            if source and (source in seen or len(seen) < most):
                seen.add(source)
                result = self._find(source, roots)
                block["thumb" if isinstance(result, int) else "problem"] = result

    def _find(self, source: str, roots: list[Path]) -> int | str:
        if source[:8].lower().startswith(("http://", "https://")):
            return "a URL, which this page does not fetch"
        try:
            path = None if source[:5].lower() == "data:" else locate(source, roots)[0]
            page = split_page(source)[1]
            key = digest(f"{path or source}#{page}")
            if key not in self._known:
                self._known[key] = self._make(path or decode_data_url(source), page)
        except Unusable as error:
            return str(error).partition(". ")[0]
        except OSError as error:
            return f"it can't be read ({error.strerror})"
        return self._known[key]

    def _make(self, file: Path | bytes, page: int | None) -> int | str:
        try:
            url, size = _scaled(file, page, self._side)
        except OSError as error:
            return f"it can't be read ({error.strerror})" if error.errno else "it is damaged"
        except (Unusable, StorageError) as error:
            return str(error)[:200]
        except Exception as error:  # decoders raise many types
            return f"it is damaged ({type(error).__name__})"
        self.urls.append(url)
        self._originals.append((file, page))
        self._is_shrunk.append(max(size) >= 0.9 * self._side)
        self.size += len(url) + 3
        return len(self.urls) - 1

    def enlarged(self, count: int, budget: int) -> list[dict[str, str]]:
        """For the first thumbnails, return a link to each file, and large copies that fit."""
        originals = self._originals[:count]
        found = [
            {"file": file.absolute().as_uri()} if isinstance(file, Path) else {}
            for file, _ in originals
        ]
        if (budget := budget - sum(len(one.get("file", "")) + 24 for one in found)) < 0:
            return []
        wanted = [n for n in range(len(originals)) if self._is_shrunk[n]]
        side = FULL_SIDE if len(wanted) <= _MOST_ENLARGED // 10 else FULL_SIDE // 2
        for number in wanted[:_MOST_ENLARGED]:
            with suppress(OSError, Unusable, StorageError):  # it has gone meanwhile
                url, _ = _scaled(*originals[number], side)
                if (budget := budget - len(url)) < 0:
                    break
                found[number]["url"] = url
        return found


def _scaled(file: Path | bytes, page: int | None, side: int) -> tuple[str, tuple[int, int]]:
    """As the model saw it: upright, on white, and of a format that is safe to open."""
    if not isinstance(file, bytes) and page:
        upright = prepare_page(file, page, side**2)
    else:
        upright = prepare_image(file if isinstance(file, bytes) else file.read_bytes(), side**2)
    with Image.open(io.BytesIO(pybase64.b64decode(upright.base64))) as image:
        image.thumbnail((side, side))
        image.save(small := io.BytesIO(), "WEBP", quality=65 if side < 1000 else 80, method=2)
        return f"data:image/webp;base64,{pybase64.b64encode(small.getvalue()).decode()}", image.size
