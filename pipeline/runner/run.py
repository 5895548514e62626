"""One run, from the first row to `run.json`, however it ends."""

import asyncio
import errno
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.engines.plan import Plan
from pipeline.errors import RunError, StepmillError
from pipeline.records.folder import FORMAT
from pipeline.records.run_folder import RunFolder
from pipeline.records.source import InputSummary
from pipeline.runner.cache.replies import JournalCache
from pipeline.runner.cache.results import ResultStore
from pipeline.runner.compiler.compile import compile_task
from pipeline.runner.cost.tracker import BudgetReached, CostTracker
from pipeline.runner.driver.dataflow import run_dataflow
from pipeline.runner.driver.segment import RowsWait
from pipeline.runner.driver.state import RunState
from pipeline.runner.event_loop import run_on_own_loop
from pipeline.runner.executors.local import LocalExecutor
from pipeline.runner.executors.protocol import ExecutorFactory
from pipeline.runner.shutdown import Shutdown
from pipeline.runner.stats.counts import RunStats
from pipeline.task.task import Task

OnProgress = Callable[[dict[str, Any]], None]  # gets what `run.json` would hold now
_TICK_SECONDS, _TICKS_PER_SAVE = 0.25, 4
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Run:
    """Runs a task in a locked folder, reports its progress, and saves `run.json` at any end."""

    state: RunState  # from the start of `execute`

    def __init__(
        self,
        task: Task,
        summary: InputSummary,
        plan: Plan,
        folder: RunFolder,
        media_roots: list[Path],
        make_executor: ExecutorFactory = LocalExecutor,
    ) -> None:
        self._task, self._summary, self._plan, self._folder = task, summary, plan, folder
        self._roots, self._make_executor = media_roots, make_executor
        self.amend: Callable[[dict[str, Any]], dict[str, Any]] = dict  # adds earlier passes
        self._status = "running"
        self._error: BaseException | None = None

    def execute(self, on_progress: OnProgress) -> dict[str, Any]:
        """Return what `run.json` holds. Raise what stopped the run, once its replies are saved."""
        return run_on_own_loop(lambda shutdown: self._execute(shutdown, on_progress))

    async def _execute(self, shutdown: Shutdown, on_progress: OnProgress) -> dict[str, Any]:
        self.set_up(shutdown, CostTracker(self._task, shutdown))
        shutdown.on_stop = self.state.executor.pause
        if error := await self.run_to_end(on_progress):
            raise error
        return self.report()

    def set_up(self, shutdown: Shutdown, costs: CostTracker) -> None:
        """Make the executor. This and `run_to_end` are `execute`, for a loop that runs several."""
        task, folder, roots = self._task, self._folder, self._roots
        segments, self._costs = compile_task(task, self._plan.phases), costs
        cache = JournalCache(folder.replies, task.save_dir, shutdown, costs)
        executor = self._make_executor(task, self._plan, roots, cache, shutdown)
        rows, results = self._summary.rows, ResultStore(cache)
        self.state = RunState(task, segments, rows, folder, roots, executor, shutdown, results)

    async def run_to_end(self, on_progress: OnProgress) -> BaseException | None:
        """Run all rows, and save `run.json`. Return what stopped the run, if anything did."""
        executor = self.state.executor
        self._error = await wait_for_end(
            self.state.shutdown,
            self._work,
            lambda: self._tick(on_progress),
            lambda: executor.in_flight,
        )
        try:
            self._conclude()
        finally:
            await executor.close()
        on_progress(self.report())
        return self._error

    async def _work(self) -> None:
        self._folder.compress = self._task.base.compress
        self._folder.clear()
        self._folder.save_run(self.report())
        await run_dataflow(self.state)

    async def _tick(self, on_progress: OnProgress) -> None:
        while True:
            for _ in range(_TICKS_PER_SAVE):
                await asyncio.sleep(_TICK_SECONDS)
                on_progress(self.report())
            self._folder.flush()
            self._folder.save_run(self.report())

    def _conclude(self) -> None:
        if isinstance(self._error, OSError) and self._error.errno in _DISK_FULL:
            self._folder.release_space()  # or the last results, held back, fill it in each rerun
        try:
            self._save()
        except (OSError, sqlite3.Error) as error:
            self._error = self._error or error
            self._folder.release_space()
            with suppress(OSError, sqlite3.Error):
                self._save()

    def _save(self) -> None:
        self._error = self._error and self._explained(self._error)
        failed = any(step["rows_failed"] for step in self.report()["steps"].values())
        self._status = "done_with_failures" if failed else "done"
        if isinstance(self._error, RowsWait):
            self._status = "running"
        elif self._error:
            self._status = (
                "interrupted" if isinstance(self._error, KeyboardInterrupt) else "stopped"
            )
        self._folder.replies.commit()
        self._folder.save_run(self.report())

    def _explained(self, error: BaseException) -> BaseException:
        if isinstance(error, sqlite3.OperationalError) or type(error) is sqlite3.DatabaseError:
            return self._folder.journal.explain(error)
        return explain_stop(error, self._task, self.report())

    def report(self) -> dict[str, Any]:
        """Return what `run.json` holds at this moment."""
        return self.amend(self.own_report())

    def own_report(self) -> dict[str, Any]:
        """Return that, without what earlier passes of a batch run have bought."""
        task, state, folder = self._task, self.state, self._folder
        for delta in state.executor.take_progress():
            state.stats.add(delta)
        shard = {
            "digest": state.shard_digest,
            "inputs": sorted(self._folder.inputs),
            "whole_rows": self._summary.rows,
        }
        own = {
            "status": self._status,
            "error": str(self._error) if isinstance(self._error, StepmillError) else None,
            "input_rows": min(state.input_rows, self._summary.rows),
            "files": sorted(folder.published),
            **({"exports": folder.exports} if folder.exports else {}),
            **({"shard": shard} if task.options.shard else {}),
        }
        run = _report(task, self._summary, folder.path, self._roots, state.stats, self._costs)
        steps = run.pop("steps")
        return run | own | {"steps": steps}


def blank_report(
    task: Task, summary: InputSummary, folder: Path, roots: list[Path]
) -> dict[str, Any]:
    """Return what `run.json` holds before the first row."""
    stats, costs = RunStats(task.steps, ()), CostTracker(task, Shutdown())
    return _report(task, summary, folder, roots, stats, costs)


def _report(
    task: Task,
    summary: InputSummary,
    folder: Path,
    roots: list[Path],
    stats: RunStats,
    costs: CostTracker,
) -> dict[str, Any]:
    given = task.source.given
    return {
        "format": FORMAT,
        "status": "running",
        "error": None,
        "task": task.name,
        "input_file": task.source.name,
        **({"input_types": given.types} if given and given.types else {}),
        "input_rows": summary.rows,
        "target": task.options.target,
        **costs.report(),
        "bad_lines": summary.bad_lines,
        "save_dir": str(folder),
        "media_roots": list(map(str, roots)),
        "files": [],
        "steps": {
            step.name: {
                "label": step.spec.name or step.name,
                "model": step.model and step.model.id,
                **task.structure(step),
                **stats.steps[step.name].report(),
                **costs.report_step(step),
            }
            for step in task.steps
        },
    }


async def wait_for_end(
    shutdown: Shutdown,
    work: Callable[[], Awaitable[None]],
    tick: Callable[[], Awaitable[None]],
    in_flight: Callable[[], int],
) -> BaseException | None:
    """Await `work`, with `tick` beside it. After a stop, wait for replies and return the cause."""
    main = asyncio.create_task(shutdown.guard(work))
    others = [
        asyncio.create_task(shutdown.guard(tick)),
        asyncio.create_task(shutdown.stopping.wait()),
    ]
    await asyncio.wait([main, *others], return_when=asyncio.FIRST_COMPLETED)
    error = None if main.done() else shutdown.cause
    while error and in_flight() and time.monotonic() < shutdown.deadline:
        await asyncio.sleep(0.02)
    for running in (main, *others):
        running.cancel()
    await asyncio.wait([main, *others])
    return error


def explain_stop(error: BaseException, task: Task, run: dict[str, Any]) -> BaseException:
    """Return the error to show for what has stopped a run, whose `run.json` is `run`."""
    if isinstance(error, BudgetReached):
        return RunError(
            f"{error}\nRows left: {_rows_left(task, run)}. The same command goes on, with a new "
            "budget; `stepmill estimate` says what the rest would cost."
        )
    if not isinstance(error, OSError):
        return error
    remedy = " Free some space on the disk." if error.errno in _DISK_FULL else ""
    return RunError(f"{error.filename or run['save_dir']}: {error.strerror or error}.{remedy}")


def _rows_left(task: Task, run: dict[str, Any]) -> str:
    arriving, left = run["input_rows"], []
    for name in (step.name for step in task.top_level):
        counts = run["steps"][name]
        if (rows := arriving - counts["passed"] - counts["dropped"] - counts["failed"]) > 0:
            left.append(f'{rows:,} from step "{name}" on')
        arriving = counts["rows_out"]
    return ", ".join(left)
