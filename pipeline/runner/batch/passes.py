"""Run a task again and again, with its batches in between, until no row waits."""

import asyncio
import logging
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from pipeline.errors import RunError, StepmillError
from pipeline.records.batches import BatchStore
from pipeline.records.run_folder import RunFolder
from pipeline.runner.batch.client import BatchQueue
from pipeline.runner.batch.exchange import Exchange
from pipeline.runner.driver.segment import RowsWait
from pipeline.runner.event_loop import run_on_own_loop
from pipeline.runner.executors.protocol import ExecutorFactory
from pipeline.runner.run import OnProgress, Run
from pipeline.runner.shutdown import Shutdown
from pipeline.runner.stats.counts import BOUGHT, MONEY, add_bought
from pipeline.task.price import DIGITS
from pipeline.task.task import Task

log = logging.getLogger("stepmill")


def run_in_passes(
    task: Task,
    folder: RunFolder,
    make_run: Callable[[Task, ExecutorFactory], Run],
    on_progress: OnProgress,
) -> dict[str, Any]:
    """Return the last pass's `run.json`, with the requests and the cost of the whole command."""
    with closing(BatchStore(folder.path)) as store:
        exchange, queue = Exchange(task, folder, store), BatchQueue(task, store)
        _await(exchange, lambda: None, wait=False)
        if not task.uses_batches and (left := store.open_batches()):
            log.warning(
                "%d batches are still open, and their requests are now sent live. To wait for "
                "them, stop this run and give their role batch: true.",
                len(left),
            )
        used_before, bought = Counter[str](), set[str]()
        while True:
            store.clear_queue()
            run = make_run(_with_budget_left(task, exchange), queue.executor)
            run.amend = partial(_with_earlier, task, exchange)
            try:
                result = run.execute(on_progress)
            except RowsWait:
                first = next(step.name for step in task.steps if step.name in queue.steps_waiting)
                is_stuck = first in bought and queue.replies_used[first] <= used_before[first]
                used_before = queue.replies_used
                bought = _between_passes(run, exchange, folder, on_progress, first * is_stuck)
                continue
            except RunError:
                store.forget_outcomes()
                raise
            store.finish()
            return result


def _between_passes(
    run: Run, exchange: Exchange, folder: RunFolder, show: OnProgress, stuck_step: str
) -> set[str]:
    """Submit what a pass has queued, wait for it, and return the steps that got replies."""
    last: dict[str, Any] = run.own_report() | {"files": []}
    for name, step in last["steps"].items():
        exchange.bought[name].update({key: step.get(key, 0) for key in BOUGHT})
        step.update({key: 0 for key in BOUGHT if key in step})
    folder.withdraw()

    def save(**ending: Any) -> None:
        folder.save_run(report := run.amend(last) | ending)
        show(report)

    before = {name: counts["requests"] for name, counts in exchange.bought.items()}
    try:
        if stuck_step:
            raise RunError(
                f'step "{stuck_step}" makes other requests in each pass, so batches would never '
                "end. Draw random values from row.rng, and keep times and ids out of prompts and "
                "out of the errors of tools."
            )
        _await(exchange, save, wait=True)
    except KeyboardInterrupt:
        save(status="interrupted")
        raise
    except StepmillError as error:
        save(status="stopped", error=str(error))
        raise
    return {name for name, count in before.items() if exchange.bought[name]["requests"] > count}


def _await(exchange: Exchange, on_change: Callable[[], None], *, wait: bool) -> None:
    """Let the exchange work. A signal ends that at once, since the batches go on without us."""

    async def main(shutdown: Shutdown) -> None:
        work = asyncio.create_task(exchange.run(on_change, wait=wait))
        stopping = asyncio.create_task(shutdown.stopping.wait())
        await asyncio.wait([work, stopping], return_when=asyncio.FIRST_COMPLETED)
        work.cancel()
        stopping.cancel()
        await asyncio.wait([work, stopping])
        if shutdown.cause:
            raise shutdown.cause
        work.result()

    try:
        run_on_own_loop(main)
    except (OSError, sqlite3.Error) as error:
        raise RunError(f"the batches can't be stored: {error}. Check the disk's space.") from None


def _with_budget_left(task: Task, exchange: Exchange) -> Task:
    if task.options.budget is None:
        return task
    left = max(0, task.options.budget - exchange.spent - exchange.reserved)
    return replace(task, options=task.options.model_copy(update={"budget": left}))


def _with_earlier(task: Task, exchange: Exchange, report: dict[str, Any]) -> dict[str, Any]:
    """What earlier passes and batches have bought is cached for this pass, but not for the run."""
    bought = {name: +exchange.bought[name] for name in report["steps"]}  # without the zeros
    steps = {name: add_bought(step, bought[name]) for name, step in report["steps"].items()}
    whole = report | {"steps": steps}
    for key in MONEY:
        if total := sum(step.get(key, 0) for step in steps.values()):
            whole[key] = round(total, DIGITS)
    if task.options.budget is not None and "cost" in whole:
        whole["budget"] = task.options.budget
    return whole | ({"batches": batches} if (batches := exchange.open_batches()) else {})
