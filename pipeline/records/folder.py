"""The layout of a run folder: the names of its files, and reading and writing `run.json`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError
from pipeline.records import batches, journal
from pipeline.records.compressed import SUFFIX
from pipeline.records.parts import parts_in_use
from pipeline.records.run_files import partial_path
from pipeline.records.stored import check_format, replacing

FORMAT = 1
RUN_FILE = "run.json"
BAD_LINES = "bad_lines.jsonl"
MEDIA_FOLDER = "media"
SHARDS, ORDER = "shards", ".order"
OUTCOMES = {"post": "passed", "dropped": "dropped", "failed": "failed"}  # by kind of file
KINDS = ("mid", "post", "dropped", "failed")
PREVIOUS = "previous"


def step_file(step: str, kind: str) -> str:
    """Return the name of a step's file of one of the `KINDS`."""
    return f"{step}_{kind}.jsonl"


def step_files(steps: Iterable[str]) -> set[str]:
    """Return the names of all files that these steps may write, compressed or not."""
    return {step_file(step, kind) + end for step in steps for kind in KINDS for end in ("", SUFFIX)}


def is_reserved(name: str, of_steps: set[str]) -> bool:
    """Whether the runner needs this name for itself."""
    return (
        name in of_steps
        or name in (RUN_FILE, BAD_LINES, MEDIA_FOLDER, SHARDS, PREVIOUS)
        or name.startswith((journal.NAME, batches.NAME))
        or ".partial" in name
    )


def shard_folder(save_dir: Path, number: int, count: int) -> Path:
    """Return the run folder of one shard."""
    return save_dir / SHARDS / f"{number}-of-{count}"


def keep_inputs(
    folder: Path, inputs: Iterable[str], steps: Iterable[str], others: Iterable[str]
) -> None:
    """Refuse to run if an input in the folder has the name of a step's file or of `others`."""
    names = step_files(steps) | {*others, BAD_LINES}
    for name in {RUN_FILE, *names, *(partial_path(Path(n)).name for n in names)} & set(inputs):
        raise ConfigError(
            f"{folder / name}: the input is a file that a run in {folder} replaces. "
            "Use another --save_dir, or copy the file."
        )


def stamp(path: Path) -> str:
    """Return a file's size and time of change, which show whether it was edited."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


def read_run(folder: Path) -> dict[str, Any]:
    """Return what a folder's `run.json` holds."""
    path = folder / RUN_FILE
    try:
        run: dict[str, Any] = json.loads(path.read_bytes())
        check_format(path, run["format"], FORMAT)
        shapes = {"steps": dict, "status": str, "media_roots": list}
        if not all(isinstance(run[key], kind) for key, kind in shapes.items()):
            raise ValueError
    except OSError as error:
        remedy = "Name the save_dir of a run."
        if (folder / SHARDS).is_dir():
            remedy = f"Name a folder in {folder / SHARDS}, or first run: stepmill merge {folder}"
        raise ConfigError(f"{path}: {error.strerror}. {remedy}") from None
    except (ValueError, KeyError, TypeError):
        raise ConfigError(f"{path} is damaged, or is not Stepmill's. Run the task again.") from None
    return run


def write_run(folder: Path, run: dict[str, Any]) -> None:
    """Write `run.json`, and no other file."""
    with replacing(folder / RUN_FILE) as draft:
        dump_run(draft, run)


def dump_run(path: Path, run: dict[str, Any]) -> None:
    """Write the content of a `run.json` to this path, in place."""
    text = json.dumps(run, indent=2, ensure_ascii=False) + "\n"
    path.write_text(text, encoding="utf-8", errors="backslashreplace")


def current_run(folder: Path) -> dict[str, Any]:
    """As `read_run`, for another process's run: one that died has the status `killed`."""
    in_use = parts_in_use(folder) or journal.is_locked(folder)
    run = read_run(folder)
    return {**run, "status": "killed"} if run["status"] == "running" and not in_use else run
