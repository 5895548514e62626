"""Find and open a file of a run by its plain name, whether it is compressed or still growing."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pipeline.errors import ConfigError
from pipeline.records.compressed import SUFFIX, FrameReader

_BUFFER_BYTES = 2**17


def plain_name(name: str) -> str:
    """Return `ask_post.jsonl` for `ask_post.jsonl.zst`, as in the `files` of `run.json`."""
    return name.removesuffix(SUFFIX) if name.endswith(f".jsonl{SUFFIX}") else name


def partial_path(path: Path) -> Path:
    """Return the name that a file has until it is complete."""
    plain = Path(plain_name(path.name))
    return path.with_name(f"{plain.stem}.partial{path.name.removeprefix(plain.stem)}")


def _candidates(path: Path, partial: bool) -> list[Path]:
    whole = [path, path.with_name(path.name + SUFFIX)]
    # The whole ones again, since a file may take its name just now.
    return [*whole, *map(partial_path, whole), *whole] if partial else whole


def find_run_file(path: Path, *, partial: bool = False) -> Path | None:
    """Return the file that `open_run_file` would open, if there is one."""
    return next(filter(Path.exists, _candidates(path, partial)), None)


def open_run_file(path: Path, *, partial: bool = False) -> BinaryIO:
    """Open `path` or `path.zst` for its plain bytes; with `partial`, also while it is incomplete.

    The file can seek. Raises FileNotFoundError if there is none, and OSError on reading damage.
    """
    for candidate in _candidates(path, partial):
        with suppress(FileNotFoundError):
            if candidate.name == plain_name(candidate.name):
                return candidate.open("rb", buffering=_BUFFER_BYTES)
            is_growing = candidate.name.endswith(f".partial.jsonl{SUFFIX}")
            frames = FrameReader(candidate.open("rb", buffering=0), is_growing=is_growing)
            return io.BufferedReader(frames, _BUFFER_BYTES)
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))


@contextmanager
def reading_errors() -> Iterator[None]:
    """Turn an OSError from reading a run's file into a message for the user."""
    try:
        yield
    except OSError as error:
        remedy = "Run the task again." if error.errno == errno.EIO else "Check its permissions."
        raise ConfigError(
            f"{error.filename}: the file can't be read: {error.strerror}. {remedy}"
        ) from None


def run_file_lines(path: Path) -> Iterator[bytes]:
    """Yield the lines that a run has written to this file so far: none if there is no file."""
    with reading_errors(), suppress(FileNotFoundError), open_run_file(path, partial=True) as file:
        yield from file
