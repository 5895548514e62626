"""Run parts in this process, on one set of engines. A part starts while the last one is ending."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.engines.manager import EngineManager
from pipeline.engines.plan import Phase, Plan
from pipeline.media.loader import MediaLoader
from pipeline.records import journal
from pipeline.records.parts import part_folder
from pipeline.records.run_folder import RunFolder
from pipeline.records.source import InputSummary
from pipeline.runner.cache.replies import JournalCache
from pipeline.runner.cache.results import ResultStore
from pipeline.runner.cost.tracker import Account, Charge, CostTracker
from pipeline.runner.executors.local import LocalExecutor
from pipeline.runner.executors.protocol import WorkItem
from pipeline.runner.parts.cut import Part
from pipeline.runner.parts.marks import Mark
from pipeline.runner.parts.reads import MediaReads, ProcessReads, Versions, write_reads
from pipeline.runner.parts.totals import Report
from pipeline.runner.rows.function_pool import FunctionPool
from pipeline.runner.rows.tree import TreeResult
from pipeline.runner.rows.window import Window
from pipeline.runner.run import Run
from pipeline.runner.shutdown import Shutdown, wait_for_cancel
from pipeline.task.reads import watching_reads
from pipeline.task.task import Task

_MOST_OPEN = 32
_LOCK_SECONDS = 120  # for the lock of a lost Ray worker, which a network file system frees late

log = logging.getLogger("stepmill")


class PartJob(NamedTuple):
    """All that a process needs to run one part, besides the task."""

    part: Part
    key: str  # for its `Mark`
    is_fresh: bool  # a `--fresh` run is unfinished
    target: int | None = None
    is_first: bool = False
    is_last: bool = False


class PartHost:
    """Runs the parts that it is given in their order, as many at once as keep the engines busy."""

    def __init__(
        self,
        task: Task,
        plan: Plan,
        roots: list[Path],
        shutdown: Shutdown,
        account: Account,
        *,
        engines: EngineManager | None = None,
        code_home: Path | None = None,
    ) -> None:
        """`code_home` has a Ray worker's copy of the user's code."""
        self.engines = engines or EngineManager(task, plan, shutdown.stop)
        self._progress: dict[str, Report] = {}  # by part
        self.on_change: Callable[[], None] = lambda: None  # `has_room` may have become true
        self._task, self._plan, self._roots = task, plan, roots
        self._shutdown, self._account = shutdown, account
        self._functions: FunctionPool | None = None  # whose limits and processes all parts share
        self._open: dict[str, _Load] = {}
        self._runs: set[asyncio.Task[Report | None]] = set()
        self._turn, self._changed = asyncio.Lock(), asyncio.Event()
        self._reads, self._stack = ProcessReads(task, [code_home] if code_home else []), ExitStack()
        self._stack.enter_context(watching_reads(self._reads.note))

    @property
    def has_room(self) -> bool:
        """Whether the open parts have too few rows left to keep the engines busy."""
        if not (loads := self._open.values()):
            return True
        # Parts in different phases would take each other's models away.
        if self._plan.phases[1:] or len(loads) == _MOST_OPEN or any(o.unstarted for o in loads):
            return False
        return sum(w.taken for o in loads for w in o.windows) < max(o.size for o in loads)

    async def run(self, job: PartJob) -> Report:
        """Return the part's `run.json` once it has finished. If the run stops, wait for ever."""
        async with self._turn:
            while not self.has_room:
                self._changed.clear()
                await self._changed.wait()
            if self._shutdown.cause:
                await wait_for_cancel()
            self._open[job.part.name] = _Load(job.part.piece.rows, self._notify)
        self._runs.add(run := asyncio.create_task(self._run_guarded(job)))
        run.add_done_callback(self._runs.discard)
        return await asyncio.shield(run) or await wait_for_cancel()

    def _notify(self) -> None:
        if self.has_room:
            self._changed.set()
            self.on_change()

    async def _run_guarded(self, job: PartJob) -> Report | None:
        self._reads.open_parts.append(reads := Versions())
        try:
            return await self._run(job, reads)
        except Exception as error:
            self._shutdown.stop(error)
            return None
        finally:
            self._reads.open_parts = [own for own in self._reads.open_parts if own is not reads]
            del self._open[job.part.name]
            self._notify()

    async def _run(self, job: PartJob, reads: Versions) -> Report | None:
        task, part = self._task_of(job), job.part
        path = part_folder(task.save_dir, part.name)
        mark = Mark(task.base.parts or "", part.piece.digest)
        await self._wait_for_lock(path)
        folder = await asyncio.to_thread(RunFolder, path, [step.name for step in task.steps])
        try:
            await asyncio.to_thread(self._prepare, folder, job, mark)
            await self.engines.enter(self._plan.phases[0])
            summary = InputSummary(part.piece.rows, bad_lines=part.piece.bad_lines)
            executor = partial(self._executor, job, reads)
            run = Run(task, summary, self._plan, folder, self._roots, executor)
            run.set_up(self._shutdown, _PartCosts(task, self._shutdown, self._account))
            if error := await run.run_to_end(partial(self._progress.__setitem__, part.name)):
                self._shutdown.stop(error, self._shutdown.deadline - time.monotonic())
                return None
            report, reads = run.report(), reads | self._reads.shared
            await asyncio.to_thread(self._finish, job, path, mark, report, reads)
            self._progress.pop(part.name, None)
            return report
        finally:
            await asyncio.to_thread(folder.close)

    def _task_of(self, job: PartJob) -> Task:
        # As without parts, only the first rows of the input can stop the run by failing.
        limit = self._task.base.stop_after_failures * job.is_first
        return replace(
            self._task,
            source=job.part.source,
            base=self._task.base.model_copy(update={"stop_after_failures": limit}),
            options=self._task.options.model_copy(update={"shard": None, "target": job.target}),
        )

    async def _wait_for_lock(self, path: Path) -> None:
        for attempt in range(_LOCK_SECONDS):
            if self._shutdown.cause or not journal.is_locked(path):
                return
            if attempt == 5:
                log.warning("%s is still locked by the process that last ran it. Waiting.", path)
            await asyncio.sleep(1)

    def _prepare(self, folder: RunFolder, job: PartJob, mark: Mark) -> None:
        task = self._task
        mark.write(folder.path)
        with folder.journal.explaining_errors():
            folder.journal.also_read(task.save_dir)
            if folder.journal.fresh_rows and not job.is_fresh:
                folder.journal.end_fresh()
        if job.target or task.source.limit is not None or task.base.parts == "file":
            folder.keep_larger_run(job.part.piece.rows, job.target)

    def _finish(self, job: PartJob, path: Path, mark: Mark, run: Report, reads: Versions) -> None:
        write_reads(path, reads)
        mark.finished(path, job.key, run).write(path)

    def _executor(
        self,
        job: PartJob,
        reads: Versions,
        task: Task,
        plan: Plan,
        roots: list[Path],
        cache: JournalCache,
        shutdown: Shutdown,
    ) -> LocalExecutor:
        media = MediaLoader(task.base, roots, MediaReads(cache, reads, roots))
        executor = _PartExecutor(
            task, plan, roots, cache, shutdown, engines=self.engines, media=media
        )
        self._functions = executor.share_functions(self._functions)
        executor.load, executor.is_last = self._open[job.part.name], job.is_last
        return executor

    def take_reports(self) -> dict[str, Report]:
        """Return the latest `run.json` of each unfinished part that has a new one."""
        taken = self._progress.copy()
        self._progress.clear()
        return taken

    @property
    def in_flight(self) -> int:
        """How many parts have yet to save their replies."""
        return len(self._open)

    async def enter_phase(self, phase: Phase) -> None:
        """Do nothing: each part goes through the phases by itself."""

    def pause(self) -> None:
        """Finish the requests in flight, and send no more."""
        self.engines.pause()

    async def close(self) -> None:
        """End the open parts now, and stop the engines."""
        if self._runs:
            self._shutdown.stop(KeyboardInterrupt(), 0)
            await asyncio.wait(self._runs)
        self._stack.close()
        if self._functions:
            self._functions.close()
        await self.engines.close()


class _Load:
    """How much work an open part has for the engines."""

    def __init__(self, rows: int, notify: Callable[[], None]) -> None:
        self.unstarted, self.notify = rows, notify
        self.windows: set[Window] = set()
        self.size = 1  # how many rows in progress keep the engines busy


class _PartExecutor(LocalExecutor):
    load: _Load
    is_last: bool

    def share_functions(self, shared: FunctionPool | None) -> FunctionPool:
        """Keep to the limits of `shared`, or else offer its own. Return the pool that has them."""
        own = self._services
        if shared:
            own.functions.close()
        shared = shared or own.functions
        pool = shared.sharing_limits(ResultStore(own.cache).attach, own.shutdown.watchdog)
        self._services = replace(own, functions=pool)
        return shared

    async def run(self, work: WorkItem, window: Window) -> TreeResult:
        load = self.load
        load.windows.add(window)
        if not work.segment:
            load.unstarted -= 1
            if not load.unstarted:
                load.size = self.window_size
                load.notify()
        result = await super().run(work, window)
        if not load.unstarted:
            load.size = self.window_size + 1  # this row is about to leave its window
            load.notify()
        return result

    @property
    def final_burst(self) -> int:
        return super().final_burst if self.is_last else 0

    async def close(self) -> None:
        self._services.functions.close()
        await self._services.media.close()  # and the engines stay, for the next part


class _PartCosts(CostTracker):
    """Counts what one part spends, and takes the money from the whole run's account."""

    def __init__(self, task: Task, shutdown: Shutdown, whole: Account) -> None:
        super().__init__(task, shutdown)
        self._whole, self._has_budget = whole, task.options.budget is not None

    async def reserve(self, step: str, amount: float, *, wait: bool) -> bool:
        return await self._whole.reserve(step, amount, wait=wait)

    def charge(self, charge: Charge) -> None:
        super().charge(charge._replace(released=0))
        if self._has_budget:  # else a Ray worker would tell the driver of each request
            self._whole.charge(charge)
