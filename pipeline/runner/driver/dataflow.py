"""Connect the input, the segments and the barriers between them, and run them all at once."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from pipeline.media.inline import store_inline_media
from pipeline.records.codec import to_line
from pipeline.records.folder import BAD_LINES
from pipeline.records.readers import BadLine
from pipeline.records.row import PackedRow, Row
from pipeline.records.sharing import MANY_ROWS, SharedValues
from pipeline.runner.compiler.segments import Segment
from pipeline.runner.driver.barrier import BarrierRunner
from pipeline.runner.driver.file_function import run_file_function
from pipeline.runner.driver.reorder import ReorderBuffer
from pipeline.runner.driver.segment import RowsWait, SegmentRunner
from pipeline.runner.driver.shard import shard_rows
from pipeline.runner.driver.state import RunState
from pipeline.runner.driver.stream_function import run_stream_function
from pipeline.runner.driver.target import keep_first, take_in_batches
from pipeline.runner.rows.tree import gathers

_WRITERS = 3  # for each segment: its own, its barrier's, and one for the rows that this left out


async def run_dataflow(state: RunState) -> None:
    """Run the whole input through the task, and publish the files."""
    runners: list[SegmentRunner] = []
    buffers: list[ReorderBuffer[PackedRow]] = []
    buffers_before: list[int] = []  # for each runner, how many of those lead up to it
    started: list[asyncio.Task[None]] = []

    def new_buffer() -> ReorderBuffer[PackedRow]:
        buffers.append(ReorderBuffer(state.folder.scratch))
        return buffers[-1]

    def is_idle() -> bool:
        if any(runner.in_progress for runner in runners):
            return False
        for runner, count in zip(runners, buffers_before, strict=True):
            if runner.has_waiting and all(buffer.drained for buffer in buffers[:count]):
                state.shutdown.stop(RowsWait(), math.inf)
                return False
        return all(buffer.drained for buffer in buffers)

    trees = _read_input(state)
    if state.task.options.target:
        trees = take_in_batches(state, trees, is_idle)
    async with asyncio.TaskGroup() as group:

        def start(work: Callable[..., Awaitable[None]], *args: Any) -> None:
            started.append(group.create_task(state.shutdown.guard(work, *args, started[:])))

        for segment in state.segments:
            if segment.cascade:
                from pipeline.runner.driver.cascade.gate import CascadeGate  # it imports numpy

                trees = CascadeGate(state, segment).run(trees)
                continue
            writer, later = segment.number * _WRITERS, state.segments[segment.number + 1 :]
            buffers_before.append(len(buffers))
            out = new_buffer() if later else None
            runners.append(SegmentRunner(state, segment, writer, out))
            start(_run_segment, state, segment, runners[-1], trees)
            if out and (barrier := segment.barrier):
                given, out = out, new_buffer()
                function = barrier.function or keep_first(state)
                runner = BarrierRunner(state, barrier, function, given, out, writer + 1)
                runner.group_follows = any(gathers(op) for other in later for op in other.ops)
                is_file = function.form == "file"
                start(runner.run, run_file_function if is_file else run_stream_function)
            if out:
                trees = _unpacked(out)
    state.folder.publish()


async def _run_segment(
    state: RunState,
    segment: Segment,
    runner: SegmentRunner,
    trees: AsyncIterator[list[Row]],
    earlier: list[asyncio.Task[None]],
) -> None:
    if segment.phase:
        await asyncio.wait(earlier)
        await state.executor.enter_phase(segment.phase)
    await runner.run(trees)


async def _read_input(state: RunState) -> AsyncIterator[list[Row]]:
    folder, task = state.folder, state.task

    def note(file: str, line: int, bad: BadLine) -> None:
        entry = {"file": file, "line": line, "error": bad.error, "text": bad.text}
        folder.write(BAD_LINES, 0, (), to_line(entry))

    shard = task.options.shard
    rows = task.source.rows(folder.scratch, (lambda *_: None) if shard and shard.number else note)
    for row in shard_rows(state, rows) if shard else rows:
        store_inline_media(row, task.save_dir)
        yield [row]


async def _unpacked(buffer: ReorderBuffer[PackedRow]) -> AsyncIterator[list[Row]]:
    while batch := await buffer.take():
        for rows in filter(None, batch):
            unpacked = map(PackedRow.unpack, rows)
            yield list(map(SharedValues().share, unpacked) if len(rows) > MANY_ROWS else unpacked)
