"""Input that another run has written: keep out the files that are not its latest results."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError
from pipeline.records.dataset_folder import is_run_folder
from pipeline.records.folder import read_run
from pipeline.records.last_results import KEPT
from pipeline.records.parts import MERGED, PARTS


def latest_results(files: list[str]) -> list[str]:
    """Return the files, less the results of parts that their run did not use.

    Raise ConfigError for results that an unfinished run may yet replace.
    """
    by_folder: dict[Path, list[str]] = {}
    for file in files:
        by_folder.setdefault(Path(file).absolute().parent, []).append(file)
    parts: dict[Path, list[Path]] = {}  # by run folder
    for folder in by_folder:
        if folder.parent.name == PARTS:
            parts.setdefault(folder.parent.parent, []).append(folder)
    unused = set()
    for whole, folders in parts.items():
        run = _run_in(whole)
        if folders[1:] and (PARTS in run or MERGED in run):
            if not run["status"].startswith("done"):
                raise _unfinished(whole, "some parts may be missing, or be from an earlier task")
            used = set(run.get(PARTS) or run.get(MERGED, ()))
            unused |= {file for own in folders if own.name not in used for file in by_folder[own]}
    for folder, own in by_folder.items():
        kept = _run_in(folder).get(KEPT, {}).get("files", ())
        if any(Path(file).name in kept and file not in unused for file in own):
            raise _unfinished(folder, "its files are those of an earlier run")
    return [file for file in files if file not in unused]


def _run_in(folder: Path) -> dict[str, Any]:
    if is_run_folder(folder):
        with suppress(ConfigError):
            return read_run(folder)
    return {}


def _unfinished(folder: Path, consequence: str) -> ConfigError:
    return ConfigError(
        f"{folder}: its last run has not finished, so {consequence}. Finish that run, or copy the "
        "files that you want as input."
    )
