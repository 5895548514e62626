"""Hold the rows of a step with a cascade until a sample has shown whose label may stand.

A guarantee for all rows needs a sample of all rows, so none passes before the last has come.
"""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import closing

from pipeline.records.row import Row
from pipeline.runner.compiler.segments import Segment
from pipeline.runner.driver.cascade.rows import WaitingRows
from pipeline.runner.driver.cascade.threshold import MOST_DRAWS, RISK, ThresholdSearch
from pipeline.runner.driver.segment import RowsWait
from pipeline.runner.driver.state import RunState
from pipeline.runner.executors.protocol import WorkItem
from pipeline.runner.ops.cascade import DECISION, SMALL_STANDS
from pipeline.runner.rows.window import Window
from pipeline.runner.shutdown import wait_for_cancel
from pipeline.task.cascade import small_name


class CascadeGate:
    """Runs a sample of the rows through a segment that asks the large model, then passes all on."""

    def __init__(self, state: RunState, segment: Segment) -> None:
        assert segment.cascade and segment.cascade.spec.cascade
        self._state, self._segment, self._step = state, segment.number, segment.cascade.name
        self._agreement = segment.cascade.spec.cascade.agreement
        self._window = Window(lambda: state.executor.window_size)
        self._rows = self._ranked = 0
        self._must_wait = False  # for a batch service

    async def run(self, trees: AsyncIterator[list[Row]]) -> AsyncIterator[list[Row]]:
        """Yield the same trees, with the decision on each row that the large model need not get."""
        with closing(WaitingRows(self._state.folder.scratch, self._step)) as waiting:
            async for rows in trees:
                waiting.add_tree(rows, list(map(self._count, rows)))
            accepted, sampled, saved = await self._search(waiting)
            last = await asyncio.to_thread(waiting.place_of, accepted - 1) if saved else None
            self._state.stats.steps[self._step].cascade = {
                "small_step": small_name(self._step),
                "agreement": self._agreement,
                "threshold": last and -last[0],
                "rows": self._rows,
                "without_confidence": self._rows - self._ranked,
                "sampled": sampled,
                "calls_saved": saved,
            }
            for tree in waiting.trees(last):
                for row, stands in tree:
                    if stands:  # a sampled row keeps the large model's label
                        row.extra.setdefault(DECISION, SMALL_STANDS)
                yield [row for row, _ in tree]

    def _count(self, row: Row) -> float | None:
        """Count a row that the step does not skip, and return its confidence."""
        if row.visits[-1].skipped:
            return None
        confidence: float | None = row.history.get(small_name(self._step), {}).get("confidence")
        self._rows += 1
        self._ranked += confidence is not None
        return confidence

    async def _search(self, waiting: WaitingRows) -> tuple[int, int, int]:
        """Return how many ranks may stand, the size of the sample, and the calls saved."""
        numbers, ranks = await asyncio.to_thread(waiting.draw, MOST_DRAWS)
        # The whole holds if every shard does, so they share the risk.
        shards = shard.of if (shard := self._state.task.options.shard) else 1
        search = ThresholdSearch(self._rows, self._ranked, ranks, self._agreement, RISK / shards)
        sampled = 0
        while sample := search.next_sample():
            search.record(await self._ask_all(waiting, numbers[sampled : sample.stop].tolist()))
            sampled = sample.stop
        return (
            search.accepted,
            sampled,
            search.accepted - int(sum(ranks[:sampled] < search.accepted)),
        )

    async def _ask_all(self, waiting: WaitingRows, numbers: list[int]) -> list[bool]:
        """Return for each row whether the models agree. One with no large label counts as not."""
        state, agrees = self._state, [False] * len(numbers)

        async def ask(index: int, number: int) -> None:
            work = WorkItem(self._segment, [waiting.get(number)], [])
            result = await state.executor.run(work, self._window)
            if result.waits:
                self._must_wait = True
            elif result.survivors:
                state.add(result.stats, [])
                waiting.replace(number, result.survivors[0])
                agrees[index] = result.survivors[0].unpack().extra[DECISION].get("agrees", False)
            self._window.leave()

        async with asyncio.TaskGroup() as group:
            for index, number in enumerate(numbers):
                await self._window.enter(0)
                if state.shutdown.cause:
                    await wait_for_cancel()
                group.create_task(state.shutdown.guard(ask, index, number))
        if self._must_wait:
            state.shutdown.stop(RowsWait(), math.inf)
            await wait_for_cancel()
        return agrees
