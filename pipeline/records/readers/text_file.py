"""Open a text file for a reader: UTF-8, and compressed or not."""

import io
import lzma
import re
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from pipeline.errors import ConfigError
from pipeline.records.readers.binary_file import open_binary
from pipeline.records.readers.entries import HAS_NUL, MAX_ROW_CHARS, warn_once

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".xz": "xz"}
_OPENING = 2**18
# A few lines of prose may come first. After a quote or a brace, a fence is part of a value.
_FENCE = re.compile(r'\s*((?:[^\n"{`]*\n){0,8}?) {0,3}(`{3,}|~{3,}) ?[\w-]* *\n')


def file_ending(path: Path) -> str:
    """Return the ending that picks a file's reader: `jsonl` for `a.JSONL.gz`."""
    inner = Path(path.name).with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path
    return inner.suffix.lower().removeprefix(".")


def open_bytes(path: Path) -> BinaryIO:
    """Open a file, decompressing it if its name ends in `.gz` or the like."""
    compression = _COMPRESSIONS.get(path.suffix.lower())
    file = open_binary(path)
    if compression == "xz":  # pyarrow has no such codec
        return cast(BinaryIO, _XzFile(file))
    if compression:
        import pyarrow

        return cast(BinaryIO, pyarrow.input_stream(file, compression))
    return file


class _XzFile(lzma.LZMAFile):
    """Closes the file that it is given."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._packed = file

    def close(self) -> None:
        with self._packed:
            super().close()


def open_text(path: Path) -> TextIO:
    """Open a UTF-8 file, decompressing it. Other bytes are kept for `is_undecoded` to find."""
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig", "surrogateescape")


def read_opening(path: Path) -> str:
    """Return the start of a text file, from which its layout is judged. Refuses a binary file."""
    with open_text(path) as file:
        opening = file.read(_OPENING)
    if (at := opening.find("\0", 0, 4096)) >= 0:
        line = opening.count("\n", 0, at) + 1
        raise ConfigError(f"{path}:{line}: {HAS_NUL}")
    return opening


def open_rows(path: Path) -> tuple[TextIO, str]:
    """Open a text file of rows, and return it with its start.

    Rows that were pasted from a chat, in a Markdown fence, are taken out of it.
    """
    opening = read_opening(path)
    if not (fence := _FENCE.match(opening)):
        return open_text(path), opening
    with open_text(path) as file:
        text = file.read(MAX_ROW_CHARS + 1)
    above = text.count("\n", 0, fence.end())
    body = text[fence.end() :]
    marks = [mark.start() for mark in re.finditer(rf"(?m)^ {{0,3}}{fence[2]}.*$", body)]
    # In a table, a fence between an odd number of quotes and their end stands in a cell.
    is_table = not body.lstrip().startswith(("{", "["))
    inner = (at for at in marks[:-1] if not (is_table and body.count('"', 0, at) % 2))
    if not marks or len(text) > MAX_ROW_CHARS or next(inner, None) is not None:
        raise ConfigError(
            f"{path}:{above}: a Markdown fence opens here, and is not closed exactly once. "
            f"Leave only the rows in the file, without the lines of {fence[2]}."
        )
    if fence[1].strip() or body[marks[-1] :].partition("\n")[2].strip():
        warn_once(f"{path}:{above}: only what stands in this Markdown fence is read.")
    rows = "\n" * above + body[: marks[-1]]  # the lines keep their numbers
    return io.StringIO(rows), rows[:_OPENING]
