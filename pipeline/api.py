"""Run, check and preview a task from a program. The commands of those names call these too."""

import asyncio
import contextvars
import logging
import os
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pipeline import cancellation
from pipeline.errors import ConfigError, RunError
from pipeline.records.folder import current_run
from pipeline.records.readers.entries import warn_once
from pipeline.report.estimate import Estimate
from pipeline.report.notebook import Text
from pipeline.report.progress import show_progress
from pipeline.report.result import Preview, Result
from pipeline.report.summary import warnings
from pipeline.report.text import printable
from pipeline.runner.check.report import check_task
from pipeline.runner.estimate.task import estimate_task
from pipeline.runner.preview import preview_task
from pipeline.runner.start import run_task
from pipeline.task.load import load_task
from pipeline.task.options import Options
from pipeline.task.task import Task

Config = str | os.PathLike[str] | Mapping[str, Any]
_loading = threading.RLock()  # loading a task imports pp_func anew, for the whole process


def run(config: Config, *overrides: str, **flags: Any) -> Result:
    """Run a task, and return what its `run.json` holds, with methods that read its rows.

    `config` is a dict, a path or a shipped task's name. `overrides` are `key=value` texts, and
    `flags` are those of `stepmill run`. In place of `input_file`, `data` gives the rows: an
    iterable of dicts, a pandas or polars frame, an Arrow table or a `datasets` Dataset.
    Failed rows raise nothing: see `status`.

    Raises ConfigError before anything starts, RunError if the run can't finish, and
    KeyboardInterrupt if it is interrupted.
    """
    with show_progress() as watch:
        task = _task(config, overrides, flags)
        result = run_task(task, watch)
        for warning in warnings(result):
            logging.getLogger("stepmill").warning("%s", warning)
        return Result(result, Path(result["save_dir"]))


async def arun(config: Config, *overrides: str, **flags: Any) -> Result:
    """As `run`, without blocking the event loop.

    If it is cancelled, it waits up to 20 s for the requests in flight, saves their replies and
    frees the folder before it raises CancelledError. A second cancellation does not wait for them.
    """
    stop = cancellation.Cancellation()

    def work() -> Result:
        cancellation.current.set(stop)
        try:
            return run(config, *overrides, **flags)
        except KeyboardInterrupt:  # it would end the caller's whole event loop
            raise RunError("the run was interrupted.") from None

    outcome = asyncio.get_running_loop().run_in_executor(None, contextvars.copy_context().run, work)
    cancelled = None
    while not outcome.done():
        try:
            # Jupyter's stop button takes effect only when the event loop next wakes.
            await asyncio.wait([outcome], timeout=0.1)
        except asyncio.CancelledError as error:
            cancelled = error
            stop.requests += 1
    if cancelled:
        outcome.exception()  # or asyncio would log it as never retrieved
        raise cancelled
    return outcome.result()


def load(folder: str | os.PathLike[str]) -> Result:
    """Return the result in a run folder, as `run` gave it."""
    path = Path(os.path.expanduser(folder))
    return Result(current_run(path), path)


def check(config: Config, *overrides: str, **flags: Any) -> str:
    """Find a task's mistakes with no model and no network. It takes the arguments of `run`.

    Returns the plan as text. Raises ConfigError, whose `problems` lists every mistake.
    """
    with show_progress():
        return Text(printable("\n".join(check_task(_task(config, overrides, flags)))))


def preview(config: Config, *overrides: str, rows: int = 3, **flags: Any) -> Result:
    """Run the first `rows` through the real models. It takes the arguments of `run`.

    Printed, the result shows each prompt and reply, and what the whole input would take.
    """
    if rows < 1:
        raise ConfigError("-n: should be at least 1.")
    with show_progress() as watch:
        result = preview_task(_task(config, overrides, flags), rows, watch)
        return Preview(result, Path(result["save_dir"]))


def estimate(config: Config, *overrides: str, **flags: Any) -> dict[str, Any]:
    """Say what `run` would buy with these arguments, with no model and no change to the folder.

    Returns `{"steps": {NAME: {"cached": ..., "new": ..., "waiting": ..., "cost": ...}}}`, which
    prints as a table.
    """
    with show_progress():
        return Estimate(estimate_task(_task(config, overrides, flags)))


def _task(config: Config, overrides: Iterable[str], flags: dict[str, Any]) -> Task:
    if not isinstance(config, str | os.PathLike | Mapping):
        raise ConfigError(
            f"a task is a dict of named steps, a path or a name, not a {type(config).__name__}."
        )
    if wrong := [value for value in overrides if not isinstance(value, str)]:
        raise ConfigError(
            f"after the task come key=value texts, not a {type(wrong[0]).__name__}. "
            "Give the rows as data=..."
        )
    warn_once.cache_clear()  # a notebook's next run must warn again
    with _loading:
        source = config if isinstance(config, Mapping) else os.fspath(config)
        return load_task(source, overrides, Options.from_flags(flags))
