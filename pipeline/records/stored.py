"""What every file that Stepmill keeps has in common: a version, a hash, no half-written state."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.errors import ConfigError, RunError


def check_format(
    what: object, found: int, known: int, error: type[Exception] = ConfigError
) -> None:
    """Raise if stored data has a newer format than this version reads."""
    if found > known:
        raise error(
            f"{what} has the format {found}, from a newer Stepmill; this one reads format {known}. "
            "Upgrade Stepmill."
        )


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path, error: type[Exception] = RunError) -> Iterator[Path]:
    """Yield a place to write to, which takes the name only when it is complete."""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as cause:
        raise error(
            f"{path} can't be written: {os.strerror(cause.errno) if cause.errno else cause}. "
            "Check the folder's permissions and the space on its disk."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
