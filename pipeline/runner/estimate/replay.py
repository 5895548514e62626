"""Run a task in a temporary folder, over the journal of its real folder."""

import tempfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.engines.plan import Phase, Plan
from pipeline.errors import ConfigError, RowError
from pipeline.media.locate import media_roots
from pipeline.records.folder import read_run
from pipeline.records.journal import ReadOnlyJournal
from pipeline.records.last_results import run_of_files
from pipeline.records.row import Row
from pipeline.records.run_folder import RunFolder
from pipeline.records.source import InputSummary
from pipeline.runner.driver.barrier import BarrierFailure
from pipeline.runner.estimate.misses import MISSING, Misses
from pipeline.runner.run import Run
from pipeline.task.functions import Function
from pipeline.task.task import Step, Task


def follow_fresh(
    task: Task, rows: int, journal: ReadOnlyJournal, *, is_going_on: bool = True
) -> None:
    """Hide the replies that `--fresh` would. A part's journal `is_going_on` if its run's is."""
    if task.options.end_fresh or not is_going_on:
        journal.end_fresh()
    if task.options.fresh:
        journal.start_fresh(rows)


def earlier_runs(task: Task) -> list[dict[str, Any]]:
    """Return the `run.json` of each run that may tell how long replies are."""
    earlier = []
    for folder in dict.fromkeys((task.run_dir, task.save_dir, task.save_dir / "preview")):
        with suppress(ConfigError):
            earlier.append(run_of_files(read_run(folder)))
    return earlier


def replay(
    task: Task, summary: InputSummary, journal: ReadOnlyJournal
) -> tuple[dict[str, Any], Misses]:
    """Return the `run.json` of a run that sends nothing, and the requests that it lacked."""
    misses, names = Misses(journal), [step.name for step in task.steps]
    with tempfile.TemporaryDirectory() as name:
        trial = replace(
            task,
            save_dir=Path(name),
            base=task.base.model_copy(update={"stop_after_failures": 0}),
        )
        roots = list(dict.fromkeys([*media_roots(task), trial.save_dir]))
        with closing(RunFolder(trial.save_dir, names, replies=journal)) as folder:
            run = Run(
                trial, summary, Plan("", [Phase("")], {}, None), folder, roots, misses.executor
            )
            try:
                return run.execute(lambda _: None), misses
            except BarrierFailure as failure:
                failed = failure.step
                if not any(misses.steps[name].rows for name in names[: names.index(failed) + 1]):
                    raise
    # The function may have failed only because rows are missing, so all rows wait for it.
    held = task.map_steps(lambda step: _without_barriers(step) if step.name == failed else step)
    return replay(held, summary, journal)


def _without_barriers(step: Step) -> Step:
    def wait(row: Row) -> None:
        raise RowError(MISSING)

    functions = (
        Function(f.name, "row", wait) if f.form in ("stream", "file") else f for f in step.functions
    )
    return replace(step, functions=tuple(functions))
