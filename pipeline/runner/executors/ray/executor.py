"""Keep Ray workers running, and let each take row trees, or parts, from one queue as it has room.

Ray places the workers, notices their loss, and carries the messages.
"""

import asyncio
import logging
import math
import time
from collections import deque
from contextlib import suppress
from typing import Any, Generic, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError

from pipeline.engines.plan import Phase
from pipeline.errors import RunError
from pipeline.runner.cache.replies import JournalCache
from pipeline.runner.cost.tracker import CostTracker
from pipeline.runner.executors.protocol import WorkItem
from pipeline.runner.executors.ray import layout
from pipeline.runner.executors.ray.job import Job
from pipeline.runner.executors.ray.messages import EnterPhase, Pause, ToWorker
from pipeline.runner.executors.ray.worker import BaseWorker, Worker
from pipeline.runner.executors.ray.worker_handle import DriverSide, PendingWork, WorkerHandle
from pipeline.runner.rows.tree import TreeResult
from pipeline.runner.rows.window import Window
from pipeline.runner.shutdown import Shutdown, wait_for_cancel
from pipeline.runner.stats.counts import StatsDelta
from pipeline.task.task import Task

W = TypeVar("W")
R = TypeVar("R")
MOST_LOSSES = 4
_FIRST_WINDOW = 512
_START_SECONDS = 20  # for so long, rows are kept back for the workers that are still starting
# A call costs the driver about 0.7 ms, so messages gather for longer as the workers grow in number.
_LEAST_TICK, _TICK_PER_WORKER = 0.01, 0.002
_SILENT_SECONDS = 45
_SILENT = (
    f"A Ray worker has not answered for {_SILENT_SECONDS} s. If a function holds it, as a runaway "
    "regex does, that worker's .err file in Ray's logs names the function and the row."
)

log = logging.getLogger("stepmill")


class WorkerPool(Generic[W, R]):
    """Ray workers that turn work of type W into results of type R. Lost work is run again."""

    _worker: type[BaseWorker[Any]]
    _noun: str  # for its work, in messages

    def __init__(
        self,
        task: Task,
        shape: layout.Layout,
        job: Job,
        shutdown: Shutdown,
        account: CostTracker,
        cache: JournalCache | None = None,
    ) -> None:
        self._task, self._shape, self._job = task, shape, ray.put(job)
        self._driver, self._shutdown = DriverSide(shutdown, account, cache), shutdown
        self._actor = ray.remote(self._worker).options(**layout.resources(task, shape.gpus))
        self._queue: deque[PendingWork] = deque()
        self._workers: list[WorkerHandle] = []  # those that have started
        self._supervisors: list[asyncio.Task[None]] = []  # one for each worker that is wanted
        self._sharing, self._began = asyncio.Lock(), time.monotonic()
        self._phase = self._unfinished = self._left_out = 0
        self._grow(layout.wanted(task, shape.gpus))
        self.window_size = 2 * _FIRST_WINDOW * len(self._supervisors)
        self._watcher = asyncio.create_task(shutdown.guard(self._watch))

    async def _submit(self, work: W) -> R:
        """Queue work for the next worker with room."""
        done: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._queue.append(PendingWork(work, done))
        self._unfinished += 1
        result = await done
        self._unfinished -= 1
        return result

    async def _watch(self) -> None:
        warned = False
        while True:
            await asyncio.sleep(1)
            self._grow(await asyncio.to_thread(layout.wanted, self._task, self._shape.gpus))
            # Twice what the workers hold, so that the queue always has rows for them.
            self.window_size = (
                2 * sum(worker.window_size for worker in self._workers) or self.window_size
            )
            waiting = self._expected - len(self._workers)
            if waiting and not warned and time.monotonic() > self._began + 3 * _START_SECONDS:
                log.warning("%d workers wait for Ray to find them room. See: ray status", waiting)
                warned = True

    def _grow(self, count: int) -> None:
        if (more := count - len(self._supervisors)) > 0:
            each = f", with {self._shape.gpus} GPU(s) each" if self._shape.gpus else ""
            log.info("Ray: %d worker(s)%s.", count, each)
            guard = self._shutdown.guard
            self._supervisors += [asyncio.create_task(guard(self._supervise)) for _ in range(more)]

    async def _supervise(self) -> None:
        """Start one worker, and another whenever it is lost."""
        failed_starts = 0
        while not self._shutdown.cause:
            worker = WorkerHandle(self._actor.remote(), self._driver)
            try:
                if problem := await worker.actor.start.remote(self._job):
                    raise RunError(f"a Ray worker can't start: {problem}")
                failed_starts = 0
                await self._work(worker)
            except RayError as error:
                if worker in self._workers and not isinstance(error, RayTaskError):
                    self._lose(worker, error)
                    await self._share()
                elif (failed_starts := failed_starts + 1) == MOST_LOSSES or worker in self._workers:
                    raise layout.cannot_start(error) from None
            finally:
                if worker not in self._workers:
                    ray.kill(worker.actor)

    async def _work(self, worker: WorkerHandle) -> None:
        worker.outgoing += [EnterPhase(self._phase), *[Pause()] * bool(self._shutdown.cause)]
        worker.is_busy = False
        self._workers.append(worker)
        await self._share()
        while True:
            warning = asyncio.get_running_loop().call_later(_SILENT_SECONDS, log.warning, _SILENT)
            try:
                await worker.exchange(max(_LEAST_TICK, _TICK_PER_WORKER * len(self._workers)))
            finally:
                warning.cancel()
            is_early = time.monotonic() < self._began + _START_SECONDS
            count = self._expected if is_early else len(self._workers)
            if worker.failure:
                if count == 1:
                    self._shutdown.stop(RunError(worker.failure))
                elif not worker.is_busy:
                    await self._leave_out(worker)
                continue
            # No more than its share of all the work, so that a short input is spread too.
            share = math.ceil(self._unfinished / count)
            for _ in range(
                min(len(self._queue), min(worker.window_size, share) - len(worker.work))
            ):
                worker.assign(self._queue.popleft())

    @property
    def _expected(self) -> int:
        return len(self._supervisors) - self._left_out

    async def _leave_out(self, worker: WorkerHandle) -> None:
        """Give a worker's rows to the others. It stays, idle, so that no new one gets its GPUs."""
        self._left_out += 1
        self._workers.remove(worker)
        self._queue.extendleft(reversed(worker.abandon()))
        log.warning(
            "%s\nThat Ray worker is left out, and %d remain.", worker.failure, self._expected
        )
        await asyncio.gather(worker.actor.close.remote(), self._share(), return_exceptions=True)
        await wait_for_cancel()

    async def _share(self) -> None:
        """Divide each endpoint's limits. A new worker's part is free once the others' shrink."""
        async with self._sharing:
            workers = self._workers[:]
            shares = [
                worker.actor.share.remote(n, len(workers)) for n, worker in enumerate(workers)
            ]
            await asyncio.gather(*shares, return_exceptions=True)  # each notices its own loss

    def _lose(self, worker: WorkerHandle, error: Exception) -> None:
        self._workers.remove(worker)
        lost = worker.abandon()
        self._queue.extendleft(reversed(lost))
        for pending in lost:
            pending.losses += 1
            if pending.losses == MOST_LOSSES:
                raise RunError(
                    f"{MOST_LOSSES} Ray workers died while they held the same rows, so a function "
                    f"may be crashing them or using all their memory. Their .err files in Ray's "
                    f"logs name it. Ray says: {error}"
                )
        log.warning("A Ray worker was lost. Its %d %s go on elsewhere.", len(lost), self._noun)

    @property
    def in_flight(self) -> int:
        """How many workers may still deliver replies."""
        return sum(worker.is_busy for worker in self._workers)

    async def enter_phase(self, phase: Phase) -> None:
        """Have all workers change to the models of this phase."""
        self._phase = self._shape.plan.phases.index(phase)
        self._tell_all(EnterPhase(self._phase))

    def pause(self) -> None:
        """Have all workers finish their requests in flight, and send no more."""
        self._tell_all(Pause())

    def _tell_all(self, message: ToWorker) -> None:
        for worker in self._workers:
            worker.outgoing.append(message)

    async def close(self) -> None:
        """End all workers, after they have stopped their engines."""
        for task in (tasks := [self._watcher, *self._supervisors]):
            task.cancel()
        await asyncio.wait(tasks)
        with suppress(TimeoutError):
            async with asyncio.timeout(15):
                closing = [worker.actor.close.remote() for worker in self._workers]
                await asyncio.gather(*closing, return_exceptions=True)
        for worker in self._workers:
            ray.kill(worker.actor)


class RayExecutor(WorkerPool[WorkItem, TreeResult]):
    """An `Executor` whose trees run in Ray workers."""

    _worker, _noun = Worker, "rows"
    final_burst = 0

    async def run(self, work: WorkItem, window: Window) -> TreeResult:
        """Queue a tree for the next worker with room, which has a window of its own."""
        return await self._submit(work)

    def take_progress(self) -> list[StatsDelta]:
        """Return nothing: an unfinished tree may be lost and run again, and must count once."""
        return []
