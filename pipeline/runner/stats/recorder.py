"""Record what becomes of rows. A row's count and its line in a file are always made together."""

from collections.abc import Iterable
from typing import NamedTuple

from pipeline.errors import Drop, RowError, TaskMistake
from pipeline.records.codec import Text, to_line_anyhow
from pipeline.records.folder import is_reserved, step_file, step_files
from pipeline.records.lineage import COUNTED, Key, Visit
from pipeline.records.reasons import INNER
from pipeline.records.row import UNANSWERED, Row
from pipeline.records.sharing import SharedLines
from pipeline.runner.stats.counts import Outcome, StatsDelta
from pipeline.task.task import Task

Line = tuple[str, Key, Text]  # a file's name, the row's key, the text


class Failure(NamedTuple):
    """A row that has failed, which fails its group at a later group function."""

    key: Key
    step: str
    error: RowError | None = None


class StepFiles:
    """Which step files a task writes, and whether their records hold the whole history."""

    def __init__(self, task: Task) -> None:
        every = task.base.step_files == "all"
        self.mid = {s.name: step_file(s.name, "mid") for s in task.steps if s.model and every}
        self.post = {s.name: step_file(s.name, "post") for s in task.steps[0 if every else -1 :]}
        self.reserved = step_files(step.name for step in task.steps)
        self.history = task.options.enable_history


class Recorder:
    """Collects the lines, counts and failures of some rows. It touches no file and no total."""

    __slots__ = ("encode", "failures", "files", "lines", "stats")

    def __init__(self, files: StepFiles) -> None:
        self.files, self.encode = files, SharedLines().encode
        self.lines: list[Line] = []
        self.stats = StatsDelta()
        self.failures: list[Failure] = []

    def write(self, row: Row, names: Iterable[str]) -> None:
        """Add the row, as it is now, to these files."""
        text: Text = b""
        for name in names:
            text = text or self.encode(row.to_record(history=self.files.history))
            self.lines.append((name, row.position.key, text))

    def write_emitted(self, emitted: list[tuple[str, bytes]], key: Key) -> None:
        """Add the lines that a function gave to `row.emit`."""
        for name, _ in emitted:
            if is_reserved(name, self.files.reserved):
                raise TaskMistake(f"row.emit can't write to {name}: the run needs that name")
        self.lines += [(name, key, line) for name, line in emitted]

    def enter(self, row: Row, visit: Visit) -> None:
        """Count a row into a step."""
        row.visits += (visit,)
        self.stats.counts[visit.step]["rows_in"] += 1

    def leave(self, row: Row) -> None:
        """Count a row out of its innermost step, as passed."""
        visit, row.visits = row.visits[-1], row.visits[:-1]
        self.settle(visit, Outcome.passed)
        self.stats.counts[visit.step]["rows_out"] += 1

    def end(self, row: Row, why: Drop | RowError) -> None:
        """Record a dropped or failed row, in its step and in each block around that."""
        outcome, field = (
            (Outcome.dropped, "reason") if isinstance(why, Drop) else (Outcome.failed, "error")
        )
        key, step, text = row.position.key, row.visits[-1].step, str(why) or "no reason given"
        if isinstance(why, RowError):
            self.failures.append(Failure(key, step, why))
        self.stats.losses.append((step, outcome, row.visits[-1].measures))
        record = row.to_record(history=self.files.history)
        if row.unanswered and self.files.history:
            record[UNANSWERED] = {name: part for name, part in row.unanswered.items() if part}
        for visit in reversed(row.visits):
            told = text if visit.step == step else f"{INNER}{step}: {text}"
            self.settle(visit, outcome)
            self.stats.counts[visit.step][f"rows_{outcome.name}"] += 1
            self.stats.reasons.append((visit.step, outcome, told))
            try:
                line = self.encode({**record, field: told})
            except RowError:
                line = to_line_anyhow({**record, field: told})
            self.lines.append((step_file(visit.step, outcome.name), key, line))

    def settle(self, visit: Visit, outcome: Outcome) -> None:
        """Count how a visit has ended for one row."""
        if visit.split_id is None:
            self.stats.counts[visit.step][outcome.name] += 1
        elif visit.split_id != COUNTED:
            splits, key = self.stats.splits, (visit.step, visit.split_id)
            splits[key] = max(outcome, splits.get(key, outcome))


def split_visits(visits: tuple[Visit, ...], key: Key, rounds: Key = ()) -> tuple[Visit, ...]:
    """Return the visits of a row's parts. Their id needs no counter, so any process can make it."""
    split_id = hash((key, rounds))  # never -1, which is COUNTED
    return tuple(v._replace(split_id=split_id) if v.split_id is None else v for v in visits)
