"""Estimate a task, with or without parts."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError
from pipeline.records.journal import ReadOnlyJournal
from pipeline.runner.cache.namespaces import assign_namespaces
from pipeline.runner.estimate.parts import Figures, estimate_parts, with_replies
from pipeline.runner.estimate.replay import earlier_runs, follow_fresh, replay
from pipeline.runner.estimate.scale import scale_up
from pipeline.runner.parts.marks import read_marks
from pipeline.task.fields import check_fields
from pipeline.task.task import Task


def estimate_task(task: Task) -> dict[str, Any]:
    """Return `{"steps": {NAME: figures}}`: what a run with the same arguments would buy."""
    if task.options.target:
        raise ConfigError(
            "estimate takes no target, since replies decide how many rows that needs. Use limit."
        )
    with tempfile.TemporaryDirectory() as scratch:
        return {"steps": (estimate_parts if task.base.parts else _estimate)(task, Path(scratch))}


def _estimate(task: Task, scratch: Path) -> Figures:
    home = with_replies(task.run_dir, list(read_marks(task.run_dir)), scratch)
    with closing(ReadOnlyJournal(home)) as journal, journal.explaining_errors():
        if task.options.shard:
            journal.also_read(task.save_dir)
        summary = task.source.scan()
        task, _ = assign_namespaces(check_fields(task, summary), journal)
        follow_fresh(task, summary.rows, journal)
        run, misses = replay(task, summary, journal)
    return scale_up(task, run, misses, earlier_runs(task))
