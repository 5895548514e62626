"""Read a file one row at a time, with the reader that is registered for its ending.

A reader is a function `read(path: Path) -> Iterator[tuple[int, dict | BadLine]]`, which yields each
row with its line number. It is registered in the entry point group `stepmill.readers`, under the
file ending in lower case and without the dot. An outside reader gets a copy of a remote file.
"""

import lzma
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from pipeline import plugins
from pipeline.errors import ConfigError, StepmillError, explain
from pipeline.records.readers.entries import BadLine, Entry
from pipeline.records.readers.json_rows import json_lines
from pipeline.records.readers.text_file import file_ending, open_text
from pipeline.records.remote import RemotePath
from pipeline.records.row import Record

__all__ = [
    "BadLine",
    "Entry",
    "has_outside_reader",
    "is_data",
    "is_document",
    "is_image",
    "json_lines",
    "numbered_rows",
    "open_text",
    "read_good_rows",
    "read_rows",
    "refuse_bad_line",
]

_WORKBOOKS = ("xlsx", "xls", "ods", "numbers")
_OTHER_DOCUMENTS = ("doc", "epub", "odp", "odt", "pages", "ppt", "pptx", "rtf")
_MAX_POINTER_BYTES = 1024


def _reader_module(path: Path) -> str:
    """The module of the file's reader, which tells what kind of file it is. Empty if none."""
    return plugins.registered("readers").get(file_ending(path), "").partition(":")[0]


def is_image(path: Path) -> bool:
    """Tell by its ending whether a file is an image."""
    return _reader_module(path) == f"{__name__}.image_rows"


def is_document(path: Path) -> bool:
    """Tell by its ending whether a file is a document, such as a PDF or a web page."""
    return _reader_module(path) == f"{__name__}.document_rows"


def is_data(path: Path) -> bool:
    """Tell by its ending whether a file holds rows: JSON, a table, or an outside reader's."""
    return bool(_reader_module(path)) and not is_image(path) and not is_document(path)


def has_outside_reader(path: Path) -> bool:
    """Tell by its ending whether a file's reader is from another package."""
    module = _reader_module(path)
    return bool(module) and not module.startswith(f"{__name__}.")


def read_rows(path: Path) -> Iterator[Entry]:
    """Yield each row of a file, or why it can't be read, with its line number.

    A file whose ending has no reader is read as JSON Lines.
    """
    ending = file_ending(path)
    if ending not in plugins.registered("readers"):
        if ending in _WORKBOOKS:
            raise ConfigError(f'{path}: workbooks are not read. Save the sheet as "CSV UTF-8".')
        if ending in _OTHER_DOCUMENTS:
            raise ConfigError(f"{path}: .{ending} files are not read. Save it as .docx or .pdf.")
        ending = "jsonl"
    try:
        if not is_image(path):
            _refuse_placeholder(path)
        read = plugins.load("readers", ending)
        needs_copy = isinstance(path, RemotePath) and has_outside_reader(path)
        for line, value in _read_copy(read, path) if needs_copy else read(path):
            if not isinstance(value, dict | BadLine):
                raise TypeError(f"it gave a {type(value).__name__} for a row, not a dict")
            yield line, value
    except StepmillError:
        raise
    except (OSError, EOFError, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"{path}: the file can't be read: {cause}.") from None
    except Exception as error:
        reader = plugins.registered("readers")[ending]
        raise ConfigError(f"{path}: the reader {reader} failed: {explain(error)}.") from None


def _read_copy(read: Callable[[Path], Iterator[Entry]], path: Path) -> Iterator[Entry]:
    with tempfile.TemporaryDirectory(prefix="stepmill-") as folder:
        with path.open("rb") as file, (copy := Path(folder, path.name)).open("wb") as target:
            shutil.copyfileobj(file, target)
        for line, value in read(copy):
            # A row that named the copy would be another row in each run.
            for key, item in value.items() if isinstance(value, dict) else ():
                if isinstance(item, str | Path) and folder in str(item):
                    value[key] = str(item).replace(folder, str(path.parent))  # type: ignore[index]
            yield line, value


def _refuse_placeholder(path: Path) -> None:
    if not path.is_file() or path.stat().st_size > _MAX_POINTER_BYTES:
        return
    if path.read_bytes().startswith(b"version https://git-lfs"):
        raise ConfigError(f"{path}: this is a Git LFS pointer, not the data. Run: git lfs pull")


def refuse_bad_line(file: str, line: int, bad: BadLine) -> NoReturn:
    """Raise the ConfigError for a row that can't be read."""
    raise ConfigError(f"{file}:{line}: {bad.error}")


def numbered_rows(path: Path) -> Iterator[tuple[int, Record]]:
    """Yield each row with its line number, and stop with an error at one that can't be read."""
    for line, value in read_rows(path):
        if isinstance(value, BadLine):
            refuse_bad_line(str(path), line, value)
        yield line, value


def read_good_rows(path: Path) -> Iterator[Record]:
    """As `numbered_rows`, without the numbers."""
    return (row for _, row in numbered_rows(path))
