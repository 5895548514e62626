"""Where the parts of a run are, and the locks by which its processes keep out other runs."""

import errno
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import RunError

PARTS = "parts"
MERGED = "merged_parts"  # takes the place of `parts` in `run.json`, so that commands read the files
_INDEX, _LOCKS = ".index", ".locks"


def part_folder(save_dir: Path, name: str) -> Path:
    """Return the run folder of one part."""
    return save_dir / PARTS / name


def index_folder(save_dir: Path) -> Path:
    """Return the folder with what is known about the input. All of it can be made again."""
    return save_dir / PARTS / _INDEX


def result_folders(folder: Path, run: dict[str, Any]) -> list[Path]:
    """Return the folders that hold the files of a run, in input order: its parts, or its own."""
    return [part_folder(folder, name) for name in run["parts"]] if "parts" in run else [folder]


def parts_in_use(save_dir: Path, holder: str = "*") -> bool:
    """Whether a process is running parts here; with `holder`, whether that one is."""
    for path in (save_dir / PARTS / _LOCKS).glob(f"run-{holder}"):
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return True
    return False


def refuse_if_in_use(save_dir: Path, holder: str = "*") -> None:
    """Raise RunError if `parts_in_use`."""
    if parts_in_use(save_dir, holder):
        raise RunError(
            f"{save_dir} is in use by another run. Wait for that run, or use another --save_dir."
        )


@contextmanager
def locked(save_dir: Path, holder: str | None) -> Iterator[None]:
    """Hold the lock that `parts_in_use` finds. With None, wait for the turn to change the folder.

    The journal's lock does not serve here, since all parts and all shards read that journal.
    """
    path = save_dir / PARTS / _LOCKS / (f"run-{holder}" if holder else "turn")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("ab")
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError as error:
        raise RunError(
            f"{path} can't be locked: {error.strerror}. "
            "Use a --save_dir that is writable, on a file system with locks."
        ) from None
    with file:
        yield
