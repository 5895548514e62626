"""Estimate a run in parts: replay each part that it would run, and add up their figures."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.records import journal
from pipeline.records.journal import Journal, ReadOnlyJournal
from pipeline.records.parts import index_folder, part_folder, refuse_if_in_use
from pipeline.records.source import InputSummary
from pipeline.runner.cache.namespaces import assign_namespaces
from pipeline.runner.estimate.misses import Misses
from pipeline.runner.estimate.replay import earlier_runs, follow_fresh, replay
from pipeline.runner.estimate.scale import scale_up
from pipeline.runner.parts.cut import Cut
from pipeline.runner.parts.marks import read_marks, take_replies
from pipeline.runner.parts.state import PartsState, moved_parts
from pipeline.runner.parts.totals import add_parts, as_skipped
from pipeline.runner.stats.counts import add_up
from pipeline.task.fields import check_fields
from pipeline.task.task import Task

Figures = dict[str, dict[str, Any]]  # by step


def estimate_parts(task: Task, scratch: Path) -> Figures:
    """Return each step's figures. Nothing is written but in `scratch`."""
    refuse_if_in_use(task.save_dir)
    (index := scratch / "index").mkdir()
    for path in index_folder(task.save_dir).glob("*"):
        (index / path.name).symlink_to(path.absolute())  # a scan replaces the link
    cut = Cut(task.source, task.base.parts or "", index)
    task, marks = check_fields(task, cut.summary), read_marks(task.save_dir)
    changed, gone = moved_parts(task, cut, marks)
    home = with_replies(task.save_dir, [*changed, *gone], scratch)
    with _reading(home) as whole:
        task, _ = assign_namespaces(task, whole)
        follow_fresh(task, cut.summary.rows, whole)
        state = PartsState(task, cut, whole)
        state.find_finished(marks)
        cut.restore_copies(state.unfinished)
        skipped = [as_skipped(run, state.blank) for run in state.finished.values()]
        earlier, finished = earlier_runs(task), add_parts(state.blank, skipped)
        each = [scale_up(task, finished, Misses(whole), earlier)]
        earlier.append(finished | {"status": "done"})
    options = task.options.model_copy(update={"shard": None})
    for part in state.unfinished:
        with _reading(state.folder(part)) as own:
            own.also_read(home)
            follow_fresh(task, cut.summary.rows, own, is_going_on=state.is_fresh)
            one = replace(task, source=part.source, options=options)
            each.append(scale_up(one, *replay(one, InputSummary(part.piece.rows), own), earlier))
    return {name: _added([figures[name] for figures in each]) for name in each[0]}


def with_replies(save_dir: Path, names: list[str], scratch: Path) -> Path:
    """Return a folder whose journal is what the run folder's is with these parts' replies."""
    if not names:
        return save_dir
    with _reading(save_dir):  # for its lock
        for path in save_dir.glob(f"{journal.NAME}*"):
            shutil.copyfile(path, scratch / path.name)
    with closing(Journal(scratch)) as copy, copy.explaining_errors():
        take_replies([part_folder(save_dir, name) for name in names], copy)
    return scratch


@contextmanager
def _reading(folder: Path) -> Iterator[ReadOnlyJournal]:
    with closing(ReadOnlyJournal(folder)) as replies, replies.explaining_errors():
        yield replies


def _added(figures: list[dict[str, Any]]) -> dict[str, Any]:
    largest = (key for key in ("scaled_from", "cascade") if key in figures[0])
    return add_up(figures) | {key: max(own[key] for own in figures) for key in largest}
