"""Tell whether a run holds a folder's journal, and so the folder."""

import errno
import fcntl
import tempfile
from pathlib import Path

from pipeline.records.journal_schema import NAME

held: dict[object, Path] = {}  # the folders that this process has locked, by their journal


def is_held_here(folder: Path) -> bool:
    """Whether this process has the lock, which opening and closing the file would release."""
    return folder.resolve() in held.copy().values()


def is_locked(folder: Path) -> bool:
    """Whether a run holds the journal."""
    if is_held_here(folder):
        return True
    try:
        with (folder / NAME).open("rb") as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EAGAIN)
    return False


def lacks_locks(folder: Path) -> bool:
    """Whether the file system has no locks. SQLite reports that as busy, or as a disk error."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
    return False
