"""`RowTree` runs rows through operations, and `RowOp` and `FlowOp` are what it asks of those."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pipeline.engines.protocol import Request
from pipeline.engines.structured import Accept
from pipeline.errors import Drop, RowError
from pipeline.media.loader import MediaInUse, MediaLoader
from pipeline.records.reply import Reply
from pipeline.records.row import PackedRow, Row, RowContext
from pipeline.records.sharing import MANY_ROWS, SharedValues
from pipeline.runner.cache.client import CachedClient
from pipeline.runner.cache.embedder import TextEmbedder
from pipeline.runner.cache.replies import ReplyCache
from pipeline.runner.cache.samples import Sampler
from pipeline.runner.rows.function_pool import FunctionPool
from pipeline.runner.rows.window import Window
from pipeline.runner.shutdown import Shutdown
from pipeline.runner.stats.counts import StatsDelta
from pipeline.runner.stats.recorder import Failure, Line, Recorder, StepFiles, split_visits
from pipeline.task.mcp import McpClients
from pipeline.task.task import Step


class RowOp(Protocol):
    """An operation on one row at a time. Every kind of step is one of these."""

    async def run(self, row: Row, tree: "RowTree") -> Row | list[Row] | None:
        """Change the row, or return the row that replaces it, or the rows of a fan-out.

        Raise Drop or RowError to end this row; any other exception stops the run. All rows share
        one event loop, so blocking work belongs in `tree.call`.
        """


class FlowOp:
    """An operation that holds other operations, or merges rows: a branch, a loop or a group."""

    gathers = False  # whether it needs the rows of a tree together, and not each as it comes

    async def run_rows(self, rows: list[Row], tree: "RowTree") -> list[Row]:
        """Return the rows that go on. Those that end here are given to `tree.recorder.end`."""
        raise NotImplementedError


Op = RowOp | FlowOp


def gathers(op: Op) -> bool:
    """Whether the rows of a tree must wait for each other before this operation."""
    return isinstance(op, FlowOp) and op.gathers


@dataclass(frozen=True)
class Services:
    """What operations use in the process where they run."""

    client: CachedClient
    cache: ReplyCache
    media: MediaLoader
    functions: FunctionPool
    shutdown: Shutdown
    files: StepFiles
    media_roots: list[Path]
    known_names: frozenset[str]  # see `Task.known_names`
    save_dir: Path
    embedder: TextEmbedder
    own_steps: frozenset[str]
    mcp: McpClients


class TreeResult(NamedTuple):
    """All that came of running a tree. Nothing is written or counted until the driver has it."""

    lines: list[Line]
    stats: StatsDelta
    failures: list[Failure]
    survivors: list[PackedRow]  # the rows for the next segment
    waits: bool = False  # for a batch service. Then none of this counts, and a later pass reruns it


class RowTree:
    """Runs one input row, and the rows that it fans out into, through a segment's operations.

    It is also the context that each operation gets, as `tree`, for `ask`, `call` and `services`.
    Its rows run concurrently, and wait for each other only at an operation that `gathers`.
    """

    def __init__(self, services: Services, window: Window, earlier_failures: list[Failure]) -> None:
        self.services, self.earlier_failures = services, earlier_failures
        self.recorder = Recorder(services.files)
        self.media_in_use: MediaInUse = set()  # kept loaded until the tree has finished
        self._window = window

    async def ask(
        self,
        step: Step,
        row: Row,
        request: Request,
        accept: Accept | None = None,
        sample_label: str = "",
    ) -> Reply:
        """Return the reply of the step's model, from the journal if possible, and count it.

        Equal requests of one row get one reply. For several samples above temperature 0, give each
        its own `sample_label`. A stored reply for which `accept` is false is requested again.
        """
        if "n" in request.sampling and request.sampling["temperature"] != 0:
            return await self.sampler(step, row, request, sample_label).take_n(accept)
        client, in_use = self.services.client, self.media_in_use
        reply, cached = await client.ask(step, row, request, in_use, accept, sample_label)
        self.recorder.stats.count_reply(step.name, request, reply, cached)
        return reply

    def sampler(self, step: Step, row: Row, request: Request, label: str = "") -> Sampler:
        """Return the source of a request's numbered samples, which counts those that it gives."""
        services, count = (
            self.services,
            partial(self.recorder.stats.count_reply, step.name, request),
        )
        in_use = self.media_in_use
        return Sampler(services.client, services.cache, step, row, request, in_use, count, label)

    async def call(self, function: Callable[[Any], Any], rows: Row | list[Row]) -> Any:
        """Return `function(rows)`, called in a thread. What it emits is kept unless it fails."""
        services, given = self.services, [rows] if isinstance(rows, Row) else rows[:]
        embed = partial(services.embedder.vectors, self.ask)
        context = RowContext(
            services.media_roots,
            [],
            services.known_names,
            save_dir=services.save_dir,
            embed=embed,
            own_steps=services.own_steps,
        )
        for row in given:
            row.context = context
            row.unshare()
        key = given[0].position.key
        try:
            result = await services.functions.call(function, rows)
        except Drop:
            self.recorder.write_emitted(context.emitted, key)
            raise
        if context.emitted:
            self.recorder.write_emitted(context.emitted, key)
        return result

    async def run(self, ops: Sequence[Op], rows: list[Row]) -> list[Row]:
        """Apply the operations in order, and return the rows that come out."""
        start = 0
        for at, op in enumerate(ops):
            if isinstance(op, FlowOp) and op.gathers:
                rows = await op.run_rows(await self._run_each(ops[start:at], rows), self)
                start = at + 1
        return await self._run_each(ops[start:], rows)

    def finish(self, survivors: list[Row]) -> TreeResult:
        """Return the result, with these rows stored for the next segment."""
        recorder, packed = self.recorder, []
        for row in survivors:
            try:
                packed.append(row.pack(recorder.encode))
            except RowError as error:
                recorder.end(row, error)
        recorder.lines.sort(key=itemgetter(1))
        return TreeResult(recorder.lines, recorder.stats, recorder.failures, packed)

    async def _run_each(self, ops: Sequence[Op], rows: list[Row]) -> list[Row]:
        if len(rows) < 2 or not ops:
            return await self._run_one(ops, rows[0]) if rows and ops else rows
        guard, tasks = self.services.shutdown.guard, []
        shared = SharedValues() if len(rows) > MANY_ROWS else None
        self._window.leave()  # each row takes a place of its own
        async with asyncio.TaskGroup() as group:
            for row in rows:
                await self._window.enter(len(row.position.key))
                tasks.append(group.create_task(guard(self._run_in_window, ops, row, shared)))
        self._window.reenter()
        return [row for task in tasks for row in task.result()]

    async def _run_in_window(
        self, ops: Sequence[Op], row: Row, shared: SharedValues | None
    ) -> list[Row]:
        rows = await self._run_one(ops, row)
        self._window.leave()
        if shared:  # the row that went in is held too, even if it has ended or was replaced
            for held in (row, *rows):
                shared.share(held)
        return rows

    async def _run_one(self, ops: Sequence[Op], row: Row) -> list[Row]:
        try:
            for after, op in enumerate(ops, 1):
                if row.shared:
                    row.unshare()
                if isinstance(op, FlowOp):
                    if len(rows := await op.run_rows([row], self)) != 1:
                        return await self._run_each(ops[after:], rows)
                    row = rows[0]
                elif isinstance(result := await op.run(row, self), list):
                    return await self._run_each(ops[after:], _fan_out(row, result))
                elif result is not None and result is not row:
                    result.derive_from(row, row.position, row.next_seed(), row.visits)
                    row = result
        except (Drop, RowError) as why:
            self.recorder.end(row, why)
            return []
        return [row]


def _fan_out(parent: Row, children: list[Row]) -> list[Row]:
    if not children:
        raise Drop("it gave no rows")
    position, seed = parent.position, parent.seed
    visits = split_visits(parent.visits, position.key, seed.rounds)
    for index, child in enumerate(children):
        child.derive_from(parent, position.child(index), seed, visits)
    return children
