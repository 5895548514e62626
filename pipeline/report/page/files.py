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
from pipeline.records.row import Record, is_record
from pipeline.records.run_files import open_run_file, reading_errors

_RUN_KEYS = {"task", "error", "input_file", "input_rows", "bad_lines", "media_roots"}
COUNTS = (
    *("rows_in", "passed", "dropped", "failed", "rows_out"),
    *("requests", "cached", "truncated", "prompt_tokens", "completion_tokens"),
)


class RecordLocation(NamedTuple):
    """Where a record lies in a step file. Samples hold these instead of whole records."""

    step: str
    kind: str
    offset: int
    size: int


class RunFiles:
    """A run's step files, held open because a run that is still going renames them."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.run = folder, _checked_run(folder)
        self.steps: list[str] = list(self.run["steps"])
        self.finished: bool = self.run["status"].startswith("done")
        self._files: dict[tuple[str, str], tuple[BinaryIO, float]] = {}
        for step in reversed(self.steps):  # so that a growing run has each row's earlier records
            for kind in reversed(KINDS):
                with reading_errors(), suppress(FileNotFoundError):
                    file = open_run_file(folder / step_file(step, kind), partial=True)
                    stack.enter_context(file)
                    end = math.inf if self.finished else file.seek(0, os.SEEK_END)
                    self._files[step, kind] = file, end

    def has(self, step: str, kind: str) -> bool:
        """Return whether the step has a file of this kind: mid, post, dropped or failed."""
        return (step, kind) in self._files

    @property
    def ends_only(self) -> bool:
        """Whether rows were written only where they ended, as with `step_files: last`."""
        return not any(self.has(step, "mid") for step in self.steps) and not self.has(
            self.steps[0], "post"
        )

    def scan(self, step: str, kind: str) -> Iterator[tuple[int, int, Record]]:
        """Yield each record with its offset and size. One that is half written is left out."""
        if not self.has(step, kind):
            return
        (file, end), offset = self._files[step, kind], 0
        file.seek(0)
        with reading_errors():
            for line in file:
                if offset >= end:
                    return
                if record := _parse_quickly(line):
                    yield offset, len(line), record
                offset += len(line)

    def fetch(self, location: RecordLocation, *, exact: bool = True) -> Record | None:
        """Read one record. Without `exact`, a very long integer may become a float."""
        file, _ = self._files[location.step, location.kind]
        scanned = file.tell()
        file.seek(location.offset)
        line = file.read(location.size)
        file.seek(scanned)
        return _parse(line) if exact else _parse_quickly(line)


def _checked_run(folder: Path) -> dict[str, Any]:
    run = current_run(folder) if folder.is_dir() else None
    if run is None:
        raise ConfigError(f"{folder}: there is no such folder. Name the save_dir of a run.")
    with suppress(LookupError, TypeError, AttributeError):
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
