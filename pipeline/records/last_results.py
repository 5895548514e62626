"""The last finished run's files, held back while the next run works."""

import filecmp
import shutil
from pathlib import Path
from typing import Any

NAME = ".last"
KEPT = "kept_run"  # in a stopped run's `run.json`: that of the run whose files were put back
KEPT_NOTE = "The folder's files are those of the last finished run, whose task or input may differ."


def run_of_files(run: dict[str, Any]) -> dict[str, Any]:
    """Return the `run.json` of the run that wrote a folder's files, given the folder's own."""
    kept: dict[str, Any] = run.get(KEPT, run)
    return kept


class LastResults:
    """A hidden folder from which files return unchanged: with their inode and time of change."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._held = folder, folder / NAME

    def hold(self, paths: list[Path], run_file: Path) -> None:
        """Move these out of the folder, if the disk has room to write them a second time."""
        self.discard()
        if shutil.disk_usage(self._folder).free > 2 * sum(path.stat().st_size for path in paths):
            self._held.mkdir()
            for path in paths:
                path.replace(self._held / path.name)
            shutil.copy2(run_file, self._held)  # last, so it shows that all the others are here

    def has(self, name: str) -> bool:
        """Whether a file of this name is held."""
        return (self._held / name).exists()

    def names(self) -> list[str]:
        """Return the names of all that is held."""
        return [path.name for path in self._held.iterdir()]

    def is_same(self, name: str) -> bool:
        """Whether the folder's file of this name has the bytes of the one that is held."""
        return self.has(name) and filecmp.cmp(self._held / name, self._folder / name, shallow=False)

    def path(self, name: str) -> Path:
        """Return where a file is held."""
        return self._held / name

    def discard(self) -> None:
        """Remove all that is held."""
        shutil.rmtree(self._held, ignore_errors=True)
