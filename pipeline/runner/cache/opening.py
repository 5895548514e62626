"""What a run notes in its journal as it begins and ends: `--fresh`, and its settings."""

import logging
from typing import Any

from pipeline.records.journal import Journal
from pipeline.runner.cache.changes import LAST_RUN, describe_run, warn_of_misses
from pipeline.task.task import Task

log = logging.getLogger("stepmill")


def begin_fresh(task: Task, rows: int, journal: Journal) -> None:
    """Act on `--fresh` and `--end_fresh`, for an input of so many rows."""
    if task.options.end_fresh:
        journal.end_fresh()
    if journal.fresh_rows:
        log.info(
            "Going on with the --fresh run that did not finish, so no older reply is used. "
            "--end_fresh gives it up."
        )
    if task.options.fresh:
        journal.start_fresh(_size(task, rows))


def compare_with_last_run(task: Task, journal: Journal) -> dict[str, Any]:
    """Warn of changes that make a step buy all again, and return the notes for `end_run`."""
    described, last = describe_run(task), journal.read_note(LAST_RUN)
    if not last:
        journal.write_notes({LAST_RUN: described})
    elif not journal.fresh_rows:
        warn_of_misses(task, last, described)
    return {LAST_RUN: described}


def end_run(task: Task, rows: int, status: str, notes: dict[str, Any], journal: Journal) -> None:
    """Note a run that has taken all its rows, and end a fresh run if none of them failed."""
    journal.write_notes(notes)
    # A few rows of a large fresh run don't finish it.
    if status == "done" and max(_size(task, rows), 1) >= journal.fresh_rows:
        journal.end_fresh()


def _size(task: Task, rows: int) -> int:
    return min(rows, task.options.target or rows)
