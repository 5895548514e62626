"""Stream rows through one segment, and write their lines in input order."""

import asyncio
import math
from collections.abc import AsyncIterator

from pipeline.errors import RunError
from pipeline.records.codec import size_of
from pipeline.records.compressed import SUFFIX
from pipeline.records.folder import step_file
from pipeline.records.row import PackedRow, Row
from pipeline.runner.compiler.segments import Segment
from pipeline.runner.driver.reorder import ReorderBuffer
from pipeline.runner.driver.state import RunState
from pipeline.runner.executors.protocol import WorkItem
from pipeline.runner.rows.tree import TreeResult
from pipeline.runner.rows.window import Window
from pipeline.runner.shutdown import wait_for_cancel
from pipeline.runner.stats.counts import Outcome
from pipeline.runner.stats.recorder import Line

_BURST_BYTES = 16 * 2**20  # of the rows that start beyond the window, at the end of the input


class RowsWait(Exception):
    """Ends a pass of a batch run: all rows have come as far as they can without new replies."""


class SegmentRunner:
    """Gives the executor as many row trees as its window holds, and collects their results."""

    def __init__(
        self,
        state: RunState,
        segment: Segment,
        writer: int,
        survivors: ReorderBuffer[PackedRow] | None,
    ) -> None:
        self._state, self._segment, self._writer = state, segment, writer
        self._survivors = survivors
        self._lines: ReorderBuffer[Line] = ReorderBuffer(state.folder.scratch)
        self._window = Window(self._window_size)
        self._started, self._has_succeeded, self._has_all_trees = 0, False, False
        self._only_failed = segment.steps[:]  # the steps that have not yet passed or dropped a row
        self._row_bytes = 1  # the most that a finished row has had
        self.in_progress = 0
        self.has_waiting = False  # a tree waits for a batch, so the later ones stay in the buffers

    async def run(self, trees: AsyncIterator[list[Row]]) -> None:
        """Run all trees, each given as its rows, and publish the segment's step files."""
        folder, guard = self._state.folder, self._state.shutdown.guard
        for name in self._segment.files:
            folder.create(name, shared=False)
        async with asyncio.TaskGroup() as group:
            group.create_task(guard(self._start_trees, trees, group))
            group.create_task(guard(self._write_lines))
        folder.publish(self._segment.files)  # now, because a later file function may read them

    def _window_size(self) -> int:
        executor, left = self._state.executor, self._state.input_rows - self._started
        burst = executor.final_burst if self._has_succeeded and not self._segment.number else 0
        burst = min(burst, _BURST_BYTES // self._row_bytes)
        return executor.window_size + (burst if left <= burst else 0)

    async def _start_trees(self, trees: AsyncIterator[list[Row]], group: asyncio.TaskGroup) -> None:
        shutdown = self._state.shutdown
        async for rows in trees:
            if self._only_failed:
                await self._stop_if_all_fail()
            await self._window.enter(0)
            if shutdown.cause:
                await wait_for_cancel()
            self.in_progress += 1
            group.create_task(shutdown.guard(self._run_tree, self._started, rows))
            self._started += 1
        self._lines.end(self._started)
        if self._survivors:
            self._survivors.end(self._started)
        self._has_all_trees = True
        self._end_pass_if_waiting()

    def _end_pass_if_waiting(self) -> None:
        if self.has_waiting and self._has_all_trees and not self.in_progress:
            self._state.shutdown.stop(RowsWait(), math.inf)

    async def _run_tree(self, number: int, rows: list[Row]) -> None:
        state = self._state
        work = WorkItem(self._segment.number, rows, state.failures.get(rows[0].position.key[0], []))
        result = await state.executor.run(work, self._window)
        if result.waits:
            self.has_waiting, self._only_failed = True, []
        else:
            self._take(number, result)
        self.in_progress -= 1
        self._window.leave()
        self._end_pass_if_waiting()

    def _take(self, number: int, result: TreeResult) -> None:
        lines, stats, failures, survivors, _ = result
        self._state.add(stats, failures)
        self._has_succeeded = self._has_succeeded or not failures
        sizes = [size_of(line[2]) + 128 for line in lines]
        self._lines.put(number, lines, sum(sizes))
        if self._survivors:
            sizes += (own := [row.size for row in survivors])
            self._survivors.put(number, survivors, sum(own))
        self._row_bytes = max([self._row_bytes, *sizes])
        if survivors and (barrier := self._segment.barrier) and barrier.step in self._only_failed:
            self._only_failed.remove(barrier.step)  # they are counted only after the barrier

    async def _write_lines(self) -> None:
        while batch := await self._lines.take():
            if self._state.shutdown.cause:
                await wait_for_cancel()
            for lines in batch:
                self._state.write(lines, self._writer)

    def _has_only_failed(self, step: str) -> bool:
        counts = self._state.stats.steps[step].counts
        worked = counts["rows_out"] > counts["skipped"] or counts["rows_dropped"]
        return step in self._only_failed and not worked

    async def _stop_if_all_fail(self) -> None:
        """`stop_after_failures`: a step that fails every row would waste the whole input."""
        self._only_failed = list(filter(self._has_only_failed, self._only_failed))
        limit = self._state.task.base.stop_after_failures
        for step in self._only_failed[:] if limit else ():
            stats = self._state.stats.steps[step]
            if stats.counts["rows_failed"] < limit:
                continue
            # Failures come back sooner than replies, so wait for the rows in progress.
            while self.in_progress and self._has_only_failed(step):
                await asyncio.sleep(0.02)
            if self._has_only_failed(step):
                self._state.folder.has_started = True  # so the file that is named here stays
                name = step_file(step, "failed.partial") + SUFFIX * self._state.folder.compress
                raise RunError(
                    f'every row so far has failed in step "{step}" '
                    f"({stats.counts['rows_failed']:,} rows, in {name}). The commonest cause:\n"
                    f"  {stats.reasons[Outcome.failed].commonest()[0]['example']}\n"
                    "If only these rows are bad, set base_config.stop_after_failures=0."
                )
