"""The folder of a run in progress: how its files are cleared, written, published and restored."""

import itertools
import json
import logging
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError, RunError
from pipeline.records.card import CARD, SPARE_CARD, dataset_card
from pipeline.records.compressed import SUFFIX
from pipeline.records.dataset_info import DATASET_INFO, Tally
from pipeline.records.folder import (
    ORDER,
    PREVIOUS,
    RUN_FILE,
    dump_run,
    is_reserved,
    read_run,
    stamp,
    step_files,
    write_run,
)
from pipeline.records.journal import Journal
from pipeline.records.last_results import KEPT, LastResults, run_of_files
from pipeline.records.lineage import Key
from pipeline.records.output import UNCONVERTED, Output, is_converted
from pipeline.records.parts import refuse_if_in_use
from pipeline.records.run_files import partial_path

_SCRATCH = ".scratch"
_TEMPORARY = ""  # the stamp of a file that is never a result

log = logging.getLogger("stepmill")


class RunFolder:
    """A run's files and journal. Opening it takes the lock, and removes nothing."""

    def __init__(
        self,
        path: Path,
        steps: list[str],
        replies: Journal | None = None,
        *,
        is_shard: bool = False,
    ) -> None:
        self.path, self._is_shard = path, is_shard
        self.scratch = path.absolute() / _SCRATCH  # a stream function's thread may have moved
        try:
            (path / ORDER if is_shard else path).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"{path}: the save_dir can't be made: {error.strerror}. Choose another --save_dir."
            ) from None
        refuse_if_in_use(path)
        self.journal = Journal(path)
        self.replies = replies or self.journal  # a preview shares those of the full run
        self.published: list[str] = []
        self.exports: dict[str, Any] = {}  # for `run.json`: each training file's format and counts
        self._card = ""
        self.unwanted: Callable[[Key], bool] | None = None  # rows whose emitted lines are left out
        self.inputs: set[str] = set()  # files in the folder that the run reads
        self.compress = False  # whether step files get `.zst` added to their names
        self.has_started = False  # if not, and it gets no new reply, the last results return
        self._last, self._is_cleared = LastResults(path), False
        self._saved: dict[str, Any] | None = None  # what `save_run` was last given
        self._step_files = step_files(steps)
        self._open: dict[str, Output] = {}

    def keep_larger_run(self, input_rows: int, target: int | None = None) -> None:
        """Move a finished run's results to `previous/`, if the next run is on fewer rows."""
        try:
            last = run_of_files(read_run(self.path))
        except ConfigError:
            return
        kept = list(last["steps"].values())[-1]["rows_out"]
        whole_rows = last.get("shard", {}).get("whole_rows", last["input_rows"])
        is_larger = whole_rows > input_rows or kept > (target or kept)
        if is_larger and last["status"].startswith("done") and "parts" not in last:
            names = [name for name in (*last["files"], RUN_FILE) if (self.path / name).is_file()]
            number = self._move_to_previous(names)
            log.warning(
                "this run has fewer rows than the last, whose results for %s input rows were "
                "moved to %s.*",
                f"{last['input_rows']:,}",
                self.path / PREVIOUS / str(number),
            )

    def clear(self) -> None:
        """Take away the last run's results, so that none passes for a result of this one."""
        written = {self.path / name: when for name, when in self.journal.files().items()}
        written = {path: when for path, when in written.items() if path.parent == self.path}
        with suppress(ConfigError):
            last = run_of_files(read_run(self.path))
            if last["status"].startswith("done") and "parts" not in last:  # parts hold their own
                results = [p for p in written if p.is_file() and written[p] == stamp(p)]
                order = [self.path / ORDER] if (self.path / ORDER).is_dir() else []
                self._last.hold([*results, *order], self.path / RUN_FILE)
        self._is_cleared = True
        if self._is_shard:
            (self.path / ORDER).mkdir(exist_ok=True)
        for path, when in written.items():
            partial_path(path).unlink(missing_ok=True)
            if path.is_file() and when in (_TEMPORARY, stamp(path)):
                path.unlink()
            self._set_aside(path)
        for name in self._step_files:
            self._set_aside(self.path / name)
        try:
            read_run(self.path)
        except ConfigError:
            self._set_aside(self.path / RUN_FILE)
        self.journal.forget_files()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()

    def _set_aside(self, path: Path) -> None:
        if not path.exists():
            return
        place = self.path / PREVIOUS / f"{self._move_to_previous([path.name])}.{path.name}"
        log.warning("%s was not as a run left it, so it was moved to %s.", path, place)

    def _move_to_previous(self, names: list[str]) -> int:
        """Rename each file to `previous/N.NAME`, and return N: the first that is free for all."""
        previous = self.path / PREVIOUS
        previous.mkdir(exist_ok=True)
        number = next(
            n
            for n in itertools.count(1)
            if not any((previous / f"{n}.{name}").exists() for name in names)
        )
        for name in names:
            (self.path / name).rename(previous / f"{number}.{name}")
        return number

    def temporary(self, name: str) -> Path:
        """Return a path in the folder that the next run clears, should this one break off."""
        self.journal.note_file(name, _TEMPORARY)
        return self.path / name

    def create(self, name: str, *, shared: bool) -> Output:
        """Open a result file by its plain name. It is `shared` if several segments may write it."""
        if name in self.inputs:
            raise RunError(f"a function writes {name}, which is the input. Use another --save_dir.")
        compress = self.compress and name in self._step_files
        self._set_aside(path := self.path / (name + SUFFIX if compress else name))
        self.journal.note_file(path.name, "incomplete")
        order = self.path / ORDER / name if self._is_shard else None
        output = self._open[name] = Output(
            path, self.scratch, shared=shared, order=order, compress=compress
        )
        return output

    def write(self, name: str, writer: int, key: Key, line: bytes) -> None:
        """Add a line from segment `writer`, for the row at position `key`."""
        if self._is_shard and is_converted(name):
            name += UNCONVERTED
        (self._open.get(name) or self.create(name, shared=True)).write(writer, key, line)

    def flush(self) -> None:
        """Write out the open files' buffers."""
        for output in self._open.values():
            output.flush()

    def publish(self, names: list[str] | None = None) -> None:
        """Give these files their names; by default, all that still lack them."""
        for name in sorted(self._open) if names is None else names:
            output = self._open[name]
            output.complete(None if is_reserved(name, self._step_files) else self.unwanted)
            self.journal.note_file(output.path.name, stamp(output.partial))
            output.partial.replace(output.path)
            del self._open[name]
            self.published.append(output.path.name)
            if output.tally:
                self._note_exports(output.tally)

    def _note_exports(self, tally: Tally) -> None:
        if not tally.entries:  # no file has a format that LLaMA-Factory reads
            (self.path / DATASET_INFO).unlink()
            self.published.remove(DATASET_INFO)
        self.describe_exports(tally.exports)

    def describe_exports(self, exports: dict[str, Any]) -> None:
        """Have `save_run` write the card for these training files."""
        self.exports = dict(sorted(exports.items()))
        if self.exports:
            self._card = SPARE_CARD if (self.path / CARD).exists() else CARD
            self._set_aside(self.path / self._card)
            self.published.append(self._card)

    def save_run(self, run: dict[str, Any]) -> None:
        """Write `run.json`, and for a finished run with exports the data set card."""
        self._saved = run
        if self._card and run["status"].startswith("done"):
            card = self.scratch / CARD
            text = dataset_card(run)
            card.write_text(text, encoding="utf-8", errors="backslashreplace")
            self.journal.note_file(self._card, stamp(card))
            card.replace(self.path / self._card)
        if run["status"].startswith("done"):
            for name in filter(self._last.is_same, self.published):
                self._take_back(name)
            self._last.discard()
        dump_run(draft := self.scratch / RUN_FILE, run)
        draft.replace(self.path / RUN_FILE)

    def _take_back(self, name: str) -> None:
        held = self._last.path(name)
        with suppress(sqlite3.Error):  # a damaged journal may be what has stopped the run
            self.journal.note_file(name, stamp(held))
        held.replace(self.path / name)

    def _restore_last(self) -> None:
        """Put the last results back. `run.json` still says that this run has not finished."""
        self._remove_own()
        shutil.rmtree(self.path / ORDER, ignore_errors=True)
        for name in self._last.names():
            if name == ORDER:
                self._last.path(name).replace(self.path / name)
            elif name != RUN_FILE:
                self._set_aside(self.path / name)
                self._take_back(name)
        if self._saved:
            own = {key: value for key, value in self._saved.items() if key != "exports"}
            kept = run_of_files(json.loads(self._last.path(RUN_FILE).read_bytes()))
            write_run(self.path, own | {"files": [], KEPT: kept})
        log.warning(
            "this run ended before its first new reply, so %s still holds the results of the last "
            "finished run.",
            self.path,
        )

    def withdraw(self) -> None:
        """Remove the files of a pass that is not the last, so that the next starts from nothing."""
        self.has_started = True
        self._remove_own()

    def _remove_own(self) -> None:
        self._remove_partials()
        for name in self.published:
            (self.path / name).unlink(missing_ok=True)
        self.published, self.unwanted = [], None

    def release_space(self) -> None:
        """Drop what the next run rebuilds, to make room for the last replies on a full disk."""
        self._last.discard()
        self._remove_partials()

    def _remove_partials(self) -> None:
        for output in self._open.values():
            with suppress(OSError):
                output.close()
            output.partial.unlink(missing_ok=True)
        self._open.clear()

    def close(self) -> None:
        """Close all files, remove the scratch space and release the lock."""
        if self._is_cleared:
            with suppress(OSError, sqlite3.Error):
                if self._last.has(RUN_FILE) and not (self.has_started or self.replies.added):
                    self._restore_last()
                self._last.discard()
        for output in self._open.values():
            with suppress(OSError):
                output.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        with suppress(sqlite3.Error):
            self.journal.close()
