"""Find the rows that equal rows of earlier parts, since each of them must get its own samples.

A row is known by 8 bytes of its content's hash. A chance match only gives a row another seed.
"""

import sys
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.cancellation import raise_if_cancelled

if TYPE_CHECKING:
    from numpy.typing import NDArray

CONTENT_BYTES = 8
_ROWS_AT_ONCE, _MOST_BUCKETS = 2**18, 512


def short_content(content: bytes) -> int:
    """Return the number that stands for a row's content hash."""
    return int.from_bytes(content[:CONTENT_BYTES], sys.byteorder)


def read_repeats(path: Path) -> dict[int, int]:
    """Return, by `short_content`, how many equal rows came before the part."""
    pairs = array("Q", path.read_bytes())
    return dict(zip(pairs[::2], pairs[1::2], strict=True))


def write_repeats(contents: dict[str, Path], folder: Path) -> None:
    """Write a file in `folder` for each part that has such rows. `contents` is in input order."""
    import numpy as np

    names = list(contents)
    for pairs in _buckets(list(contents.values()), folder):
        content, part = pairs[np.argsort(pairs[:, 0], kind="stable")].T
        is_new = np.r_[True, content[1:] != content[:-1]]
        places = np.arange(len(content))
        before = places - np.maximum.accumulate(np.where(is_new, places, 0))
        found = np.flatnonzero(~is_new & np.r_[True, part[1:] != part[:-1]])
        for own in _grouped(found, part[found]):
            with (folder / names[part[own[0]]]).open("ab") as file:
                file.write(np.c_[content[own], before[own].astype(np.uint64)].tobytes())


def _buckets(files: list[Path], folder: Path) -> Iterator["NDArray[Any]"]:
    """Yield pairs of a content and a part's number. Equal contents are in one bucket, in order."""
    import numpy as np

    rows = sum(path.stat().st_size for path in files) // CONTENT_BYTES
    count = min(rows // _ROWS_AT_ONCE + 1, _MOST_BUCKETS)
    with ExitStack() as stack:
        buckets = [stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in range(count)]
        for number, path in enumerate(files):
            with path.open("rb") as file:
                while chunk := file.read(_ROWS_AT_ONCE * CONTENT_BYTES):
                    raise_if_cancelled()
                    content = np.frombuffer(chunk, np.uint64)
                    pairs = np.c_[content, np.full_like(content, number)]
                    for own in _grouped(pairs, content % np.uint64(count)):
                        buckets[int(own[0, 0]) % count].write(own.tobytes())
        for bucket in filter(lambda bucket: bucket.tell(), buckets):
            bucket.seek(0)
            yield np.frombuffer(bucket.read(), np.uint64).reshape(-1, 2)


def _grouped(items: "NDArray[Any]", keys: "NDArray[Any]") -> list["NDArray[Any]"]:
    """Split items by their keys, and keep their order."""
    import numpy as np

    order = np.argsort(keys, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
