"""Read a run's step files as streams, and single records again by their offset."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson

from pipeline.errors import ConfigError
from pipeline.records.folder import KINDS, RUN_FILE, current_run, step_file
from pipeline.records.last_results import KEPT
from pipeline.records.parts import result_folders
from pipeline.records.row import Record, is_record
from pipeline.records.run_files import find_run_file, open_run_file, reading_errors

_RUN_KEYS = {"task", "error", "input_file", "input_rows", "bad_lines", "media_roots"}
COUNTS = (
    *("rows_in", "passed", "dropped", "failed", "rows_out"),
    *("requests", "cached", "truncated", "prompt_tokens", "completion_tokens"),
)
_PART_BYTES = 2**40  # an offset is so much further for each part before its own
_MOST_OPEN = 32  # of the parts' files


class RecordLocation(NamedTuple):
    """Where a record lies in a step file. Samples hold these instead of whole records."""

    step: str
    kind: str
    offset: int
    size: int


class RunFiles:
    """A run's step files, held open because a run that is still going renames them.

    Those of parts are too many for that, and are opened when they are read.
    """

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.run = folder, _checked_run(folder)
        self.steps: list[str] = list(self.run["steps"])
        self.finished: bool = self.run["status"].startswith("done")
        self._folders = result_folders(folder, self.run)
        self._files: dict[tuple[int, str, str], BinaryIO] = {}  # by folder, step and kind
        self._ends: dict[tuple[str, str], float] = {}
        stack.callback(lambda: [file.close() for file in self._files.values()])
        for step in reversed(self.steps):  # so that a growing run has each row's earlier records
            for kind in reversed(KINDS):
                paths = (own / step_file(step, kind) for own in self._folders)
                if "parts" in self.run:
                    if any(find_run_file(path, partial=True) for path in paths):
                        self._ends[step, kind] = math.inf
                elif file := self._open(0, step, kind):
                    self._files[0, step, kind] = file
                    with reading_errors():
                        end = math.inf if self.finished else file.seek(0, os.SEEK_END)
                    self._ends[step, kind] = end

    def _open(self, number: int, step: str, kind: str) -> BinaryIO | None:
        with reading_errors(), suppress(FileNotFoundError):
            return open_run_file(self._folders[number] / step_file(step, kind), partial=True)
        return None

    def has(self, step: str, kind: str) -> bool:
        """Return whether the step has a file of this kind: mid, post, dropped or failed."""
        return (step, kind) in self._ends

    @property
    def ends_only(self) -> bool:
        """Whether rows were written only where they ended, as with `step_files: last`."""
        return not any(self.has(step, "mid") for step in self.steps) and not self.has(
            self.steps[0], "post"
        )

    def scan(self, step: str, kind: str) -> Iterator[tuple[int, int, Record]]:
        """Yield each record with its offset and size. One that is half written is left out."""
        for number in range(len(self._folders)) if self.has(step, kind) else ():
            with ExitStack() as stack, reading_errors():
                if "parts" not in self.run:
                    file = self._files[number, step, kind]
                elif opened := self._open(number, step, kind):
                    file = stack.enter_context(opened)
                else:
                    continue
                offset, end = file.seek(0), self._ends[step, kind]
                for line in file:
                    if offset >= end:
                        return
                    if record := _parse_quickly(line):
                        yield number * _PART_BYTES + offset, len(line), record
                    offset += len(line)

    def fetch(self, location: RecordLocation, *, exact: bool = True) -> Record | None:
        """Read one record. Without `exact`, a very long integer may become a float."""
        number, offset = divmod(location.offset, _PART_BYTES)
        if (key := (number, location.step, location.kind)) not in self._files:
            if len(self._files) >= _MOST_OPEN:
                self._files.pop(next(iter(self._files))).close()
            if not (opened := self._open(*key)):
                return None
            self._files[key] = opened
        file = self._files[key]
        scanned = file.tell()
        file.seek(offset)
        line = file.read(location.size)
        file.seek(scanned)
        return _parse(line) if exact else _parse_quickly(line)


def _checked_run(folder: Path) -> dict[str, Any]:
    run = current_run(folder) if folder.is_dir() else None
    if run is None:
        raise ConfigError(f"{folder}: there is no such folder. Name the save_dir of a run.")
    with suppress(LookupError, TypeError, AttributeError):
        if KEPT in run:  # the counts must be those of the files
            run = run[KEPT] | {key: run[key] for key in ("status", "error", KEPT)}
        counts = [step[key] for step in run["steps"].values() for key in COUNTS]
        if run.keys() >= _RUN_KEYS and counts and all(type(n) is int for n in counts):
            return {"target": None, **run}
    raise ConfigError(f"{folder / RUN_FILE} is damaged. Run the task again to write it anew.")


def _parse(line: bytes) -> Record | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and is_record(value) else None


def _parse_quickly(line: bytes) -> Record | None:
    try:
        record: Record = orjson.loads(line)
        if type(record["history"]) is dict and type(record["user_data"].get("id")) is not float:
            return record
    except (ValueError, LookupError, TypeError, AttributeError):
        pass  # orjson refuses NaN and half a surrogate pair
    return _parse(line)
