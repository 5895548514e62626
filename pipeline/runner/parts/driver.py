"""Have all parts run, here or on Ray, and keep the totals however the run ends."""

import asyncio
import math
import time
from collections.abc import Callable
from itertools import takewhile
from typing import Protocol

from pipeline.errors import RunError, StepmillError
from pipeline.records.folder import step_file
from pipeline.records.parts import PARTS
from pipeline.runner.cost.tracker import CostTracker
from pipeline.runner.event_loop import run_on_own_loop
from pipeline.runner.parts.cut import Part
from pipeline.runner.parts.host import PartJob
from pipeline.runner.parts.state import PartsState, is_whole, rows_out
from pipeline.runner.parts.totals import (
    Report,
    add_parts,
    as_skipped,
    done_status,
    with_purchases,
)
from pipeline.runner.run import OnProgress, explain_stop, wait_for_end
from pipeline.runner.shutdown import Shutdown

_TICK_SECONDS, _SAVE_SECONDS = 0.25, 1
_TICK_SHARE = 0.02  # of the time, at most, goes into adding up the open parts
_AIM, _MAX_GROWTH = 0.9, 20  # for `--target`, as in `next_batch`


class PartExecutor(Protocol):
    """Runs whole parts, in this process or on a cluster."""

    async def run(self, job: PartJob) -> Report:
        """Return the part's `run.json` once it has finished."""

    def take_reports(self) -> dict[str, Report]:
        """Return the latest `run.json` of each unfinished part that has a new one."""

    @property
    def in_flight(self) -> int:
        """Above 0 while there are replies worth waiting for when the run stops."""

    def pause(self) -> None:
        """Finish the requests in flight, and send no more."""

    async def close(self) -> None:
        """Stop the engines and the workers."""


MakeExecutor = Callable[[Shutdown, CostTracker], PartExecutor]


class PartsRun:
    """Runs the parts that are this command's and are not finished."""

    _counted: set[str]  # the finished parts that the results consist of
    _sum: Report  # of those

    def __init__(
        self, state: PartsState, make_executor: MakeExecutor | None, save: OnProgress
    ) -> None:
        """`save` gets the totals every second."""
        self.error: BaseException | None = None
        self._state, self._task = state, state.task
        self._make_executor, self._save = make_executor, save
        self._executor: PartExecutor | None = None  # made only if there is a part to run
        self._costs: CostTracker | None = None
        self._status = "running"
        self._finished = {n: as_skipped(run, state.blank) for n, run in state.finished.items()}
        self._open: dict[str, Report] = {}
        self._count([] if self._task.options.target else list(self._finished))

    def execute(self, on_progress: OnProgress) -> None:
        """Run to the end, or until `error` stops the run and its replies are saved."""
        run_on_own_loop(lambda shutdown: self._execute(shutdown, on_progress))

    async def _execute(self, shutdown: Shutdown, on_progress: OnProgress) -> None:
        self._shutdown, self._costs = shutdown, CostTracker(self._task, shutdown)
        work = self._reach_target if self._task.options.target else self._run_rest
        try:
            self.error = await wait_for_end(
                shutdown,
                work,
                lambda: self._tick(on_progress),
                lambda: self._executor.in_flight if self._executor else 0,
            )
        finally:
            if self._executor:
                await self._executor.close()
        self._status = done_status(run := self.report())
        if self.error:
            self.error = explain_stop(self.error, self._task, run)
            self._status = "interrupted" if isinstance(self.error, KeyboardInterrupt) else "stopped"
        on_progress(self.report())

    async def _tick(self, on_progress: OnProgress) -> None:
        pause, saved = _TICK_SECONDS, time.monotonic()
        while True:
            await asyncio.sleep(pause)
            began = time.thread_time()
            on_progress(report := self.report())
            if time.monotonic() > saved + _SAVE_SECONDS:
                saved = time.monotonic()
                self._save(report)
            pause = max(_TICK_SECONDS, (time.thread_time() - began) / _TICK_SHARE)

    async def _run_rest(self) -> None:
        await self._run([part for part in self._state.own if part.name not in self._finished])

    async def _run(self, parts: list[Part], target: int | None = None) -> None:
        if not parts:
            return
        state, guard = self._state, self._shutdown.guard
        if not self._executor:
            assert self._costs and self._make_executor
            self._executor = self._make_executor(self._shutdown, self._costs)
            self._shutdown.on_stop = self._executor.pause
        async with asyncio.TaskGroup() as group:
            runs = []
            for part in parts:
                ends = part is state.own[0], part is parts[-1]
                job = PartJob(part, state.keys[part.name], state.is_fresh, target, *ends)
                runs.append(group.create_task(guard(self._run_part, job)))
            for run in runs:  # in order, since parts that fail end sooner than others
                await run
                await guard(self._stop_if_all_fail)

    async def _run_part(self, job: PartJob) -> None:
        assert self._executor
        name, run = job.part.name, await self._executor.run(job)
        if name in self._finished:
            run = with_purchases(run, self._finished[name])
        self._finished[name], self._sum = run, add_parts(self._sum, [run])
        self._counted.add(name)
        self._open.pop(name, None)
        # Only now, since a part runs again if its worker is lost before it has reported.
        if job.part.source.copy and run["status"] == "done" and not self._task.options.target:
            job.part.source.copy.unlink(missing_ok=True)

    async def _stop_if_all_fail(self) -> None:
        """`stop_after_failures`, for parts that are each too small to reach it."""

        def has_worked(step: Report) -> bool:
            return bool(step["rows_out"] > step["skipped"] or step["rows_dropped"])

        limit = self._task.base.stop_after_failures or math.inf
        for name, step in self._sum["steps"].items():
            if step["rows_failed"] < limit or has_worked(step):
                continue
            # Failures come back sooner than replies, so wait for the rows in progress.
            waited_for = set(self._open)
            while not has_worked(self.report()["steps"][name]):
                if waited_for <= self._counted:
                    raise RunError(
                        f'every row so far has failed in step "{name}" ({step["rows_failed"]:,} '
                        f"rows, in {PARTS}/*/{step_file(name, 'failed')}). The commonest cause:\n"
                        f"  {step['errors'][0]['example']}\n"
                        "If only these rows are bad, set base_config.stop_after_failures=0."
                    )
                await asyncio.sleep(_TICK_SECONDS)

    async def _reach_target(self) -> None:
        """Run whole parts while they will fall short, and then one with what is left as its target.

        Which parts run depends on no timing, so a resumed run takes the same ones.
        """
        parts, target = self._state.own, self._task.options.target or 0
        while True:
            left, kept = target, list[str]()
            for part in parts:
                run = self._finished.get(part.name)
                if not (left and run and _fits(run, left)):
                    break
                kept.append(part.name)
                left -= rows_out(run)
            self._count(kept)
            if not (left and (rest := parts[len(kept) :])):
                break
            taken, passed = sum(self._finished[name]["input_rows"] for name in kept), target - left
            rows = min(taken * _MAX_GROWTH, _AIM * left * taken / passed if passed else taken)
            unrun = takewhile(lambda part: part.name not in self._finished, rest)
            wave = _first_parts(list(unrun), rows)
            await asyncio.to_thread(self._state.cut.restore_copies, wave or rest[:1])
            await self._run(wave or rest[:1], None if wave else left)
        for name in self._finished.keys() - self._counted:  # they were not needed after all
            self._sum = with_purchases(self._sum, self._finished[name])

    def _count(self, names: list[str]) -> None:
        self._counted = set(names)
        self._sum = add_parts(self._state.blank, [self._finished[name] for name in names])

    def report(self) -> Report:
        """Return the totals of this command's parts, as `run.json` holds them."""
        if self._executor:
            latest = self._executor.take_reports().items()
            self._open |= {name: run for name, run in latest if name not in self._counted}
        own, runs = self._state.own, self._open | {n: self._finished[n] for n in self._counted}
        names = [part.name for part in own if part.name in runs]
        run = add_parts(self._sum, list(self._open.values()))
        if self._status != "running":  # in input order, so that the same run gives the same file
            in_order = add_parts(self._state.blank, [runs[name] for name in names])
            run = run if self._task.options.target else in_order
        rows = sum(part.piece.rows for part in own)
        if self._task.options.target:
            rows = sum(runs[name]["input_rows"] for name in names)
        run |= {
            "status": self._status,
            "error": str(self.error) if isinstance(self.error, StepmillError) else None,
            "input_rows": rows,
            "parts": names,
            "parts_left": 0 if self._status.startswith("done") else len(own) - len(self._counted),
        }
        if self._costs and self._task.options.budget is not None:  # it knows of lost workers too
            run |= self._costs.report()
            for step in self._task.steps:
                run["steps"][step.name] |= self._costs.report_step(step)
        return run


def _fits(run: Report, left: int) -> bool:
    """Whether a finished part is what a run of it with the target `left` would give."""
    return run["target"] == left or (is_whole(run) and rows_out(run) <= left)


def _first_parts(parts: list[Part], rows: float) -> list[Part]:
    for number, part in enumerate(parts):
        if (rows := rows - part.piece.rows) < 0:
            return parts[:number]
    return parts
