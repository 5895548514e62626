"""Compare the parts of the input with those in the run folder: which must run, and which not."""

import logging
from collections.abc import Iterator
from pathlib import Path

from pipeline.media.locate import media_roots
from pipeline.records.codec import short_hash
from pipeline.records.journal import Journal
from pipeline.records.parts import part_folder
from pipeline.runner.parts.cut import Cut, Part
from pipeline.runner.parts.digest import task_digest
from pipeline.runner.parts.marks import Mark
from pipeline.runner.parts.reads import Versions, changed_reads
from pipeline.runner.parts.totals import Report
from pipeline.runner.run import blank_report
from pipeline.task.task import Task

log = logging.getLogger("stepmill")


def rows_out(run: Report) -> int:
    """Return how many rows have passed the last step."""
    return int(list(run["steps"].values())[-1]["rows_out"])


def is_whole(run: Report) -> bool:
    """Whether a part took all its rows and kept all that passed, whatever its `--target`."""
    return run["target"] is None or rows_out(run) < run["target"]


def own_parts(task: Task, parts: list[Part]) -> list[Part]:
    """Return the parts that this command runs. Shards take turns."""
    number, count = task.options.shard or (0, 1)
    return parts[number::count]


def moved_parts(task: Task, cut: Cut, marks: dict[str, Mark]) -> tuple[list[str], list[str]]:
    """Return the parts whose rows have changed, and those that the input no longer has.

    Their rows may now be in any other part, which must find their replies.
    """
    digests = {part.name: part.piece.digest for part in cut.parts}
    changed = [name for name, mark in marks.items() if digests.get(name, mark.rows) != mark.rows]
    gone = [
        name
        for name, mark in marks.items()
        if name not in digests and (task.source.limit is None or mark.setting != task.base.parts)
    ]
    return changed, gone


class PartsState:
    """The parts of a task whose fields are checked, and how far the run folder has come."""

    def __init__(self, task: Task, cut: Cut, journal: Journal) -> None:
        """`journal` is the run folder's own, which knows how far `--fresh` has come."""
        self.task, self.cut, self.own = task, cut, own_parts(task, cut.parts)
        self.roots, self.is_fresh = media_roots(task), bool(journal.fresh_rows)
        digest = [task_digest(task), journal.generation]
        self.keys = {part.name: short_hash([digest, part.input_key]) for part in cut.parts}
        self.blank = blank_report(task, cut.summary, task.save_dir, self.roots)
        self.finished: dict[str, Report] = {}  # of its own parts, those that need not run
        self._checked: Versions = {}
        self._causes: list[str] = []

    def folder(self, part: Part) -> Path:
        """Return a part's run folder."""
        return part_folder(self.task.save_dir, part.name)

    def holds(self, part: Part, mark: Mark | None) -> bool:
        """Whether a part has finished, and nothing that decided its results has changed since."""
        if not (mark and mark.run) or not (is_whole(mark.run) or self.task.options.target):
            return False
        if cause := next(self._changes(part, mark), None):
            self._causes.append(cause)
        return not cause

    def _changes(self, part: Part, mark: Mark) -> Iterator[str]:
        if mark.key != self.keys[part.name]:
            yield "the task, its code or their rows"
        yield from mark.changed_files(self.folder(part))
        yield from changed_reads(self.folder(part), self.roots, self._checked)

    def find_finished(self, marks: dict[str, Mark]) -> None:
        """Fill `finished`. A part with failed rows runs again, to try those."""
        self._causes.clear()
        for part in self.own:
            mark = marks.get(part.name)
            if mark and mark.run and mark.run["status"] == "done" and self.holds(part, mark):
                self.finished[part.name] = mark.run

    def describe(self) -> str:
        """Say how many parts are skipped, and why any that had finished are not."""
        text = f"Parts: {len(self.own):,}, of which {len(self.finished):,} are finished."
        if self._causes and not self.task.options.fresh:
            text += f" {len(self._causes):,} run again, after a change to {self._causes[0]}."
        return text

    @property
    def unfinished(self) -> list[Part]:
        """Its own parts that are not in `finished`."""
        return [part for part in self.own if part.name not in self.finished]
