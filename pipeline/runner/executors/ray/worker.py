"""The Ray actor, which runs row trees with one replica of each model on the GPUs that it got."""

import asyncio
import gc
import logging
import math
import os
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, assert_never

from pipeline.engines.manager import EngineManager
from pipeline.engines.plan import Phase, Plan
from pipeline.errors import RunError, StartError, StepmillError, explain
from pipeline.runner.event_loop import GC_THRESHOLD
from pipeline.runner.executors.local import LocalExecutor
from pipeline.runner.executors.protocol import WorkItem
from pipeline.runner.executors.ray import messages
from pipeline.runner.executors.ray.job import Job, unpack
from pipeline.runner.executors.ray.remote_cache import Outbox, RemoteCache
from pipeline.runner.rows.tree import TreeResult
from pipeline.runner.rows.window import Window
from pipeline.runner.shutdown import Shutdown
from pipeline.task.task import Task


class _Executor(Protocol):
    engines: EngineManager

    @property
    def in_flight(self) -> int: ...
    async def enter_phase(self, phase: Phase) -> None: ...
    def pause(self) -> None: ...
    async def close(self) -> None: ...


E = TypeVar("E", bound=_Executor)


class BaseWorker(Generic[E]):
    """An executor of type E behind Ray calls, with the engines for the GPUs that it got."""

    def _make_executor(self, task: Task, roots: list[Path], engines: EngineManager) -> E:
        raise NotImplementedError

    async def _run(self, work: Any) -> Any:
        raise NotImplementedError

    @property
    def _window_size(self) -> int:
        """How much work it should have, for now."""
        raise NotImplementedError

    async def _gather(self, seconds: float) -> None:
        """Wait while messages for the driver gather."""
        await asyncio.sleep(seconds)

    async def start(self, job: Job) -> str | None:
        """Set up, or return what prevents that. Ray would wrap an exception in a traceback."""
        gc.set_threshold(GC_THRESHOLD)
        os.environ.pop("OMP_NUM_THREADS", None)  # Ray sets 1, which would hold back a model
        self._home = tempfile.TemporaryDirectory(prefix="stepmill-", ignore_cleanup_errors=True)
        try:
            self._set_up(*unpack(job, Path(self._home.name)), job.roots)
        except RunError as error:
            return str(error)
        return None

    def _set_up(self, task: Task, plan: Plan, roots: list[Path]) -> None:
        _name_gpus(plan)
        self._plan, self._outbox, self._shutdown = plan, Outbox(), Shutdown()
        log = logging.getLogger("stepmill")
        log.setLevel(logging.INFO)
        log.addHandler(self._outbox)

        # The engines write only vLLM's logs, which stay on this node. Their path names it.
        logs = Path(tempfile.gettempdir(), f"stepmill-logs-{os.uname().nodename}-{os.getpid()}")
        engines = EngineManager(replace(task, save_dir=logs), plan, self._shutdown.stop)
        self._executor = self._make_executor(task, roots, engines)
        self._shutdown.on_stop = self._on_stop
        self._running: set[asyncio.Task[None]] = set()

    async def exchange(self, batch: bytes, seconds: float) -> bytes:
        """Act on the driver's messages, and return a `WorkerUpdate` after `seconds`."""
        message: messages.ToWorker
        for message in pickle.loads(batch):
            match message:
                case messages.Answer(query, value):
                    self._outbox.answer(query, value)
                case messages.RunWork():
                    task = asyncio.create_task(self._shutdown.guard(self._answer, message))
                    self._running.add(task)
                    task.add_done_callback(self._running.discard)
                case messages.EnterPhase(number):
                    await self._executor.enter_phase(self._plan.phases[number])
                case messages.Pause():
                    self._shutdown.stop(KeyboardInterrupt(), math.inf)  # the driver has a deadline
                case _:
                    assert_never(message)
        await self._gather(seconds)
        is_busy = not self._shutdown.cause or self._executor.in_flight > 0
        update = messages.WorkerUpdate(self._outbox.take(), self._window_size, is_busy)
        return pickle.dumps(update)

    async def _answer(self, message: messages.RunWork) -> None:
        self._outbox.send(messages.WorkDone(message.work_id, await self._run(message.work)))

    def _on_stop(self) -> None:
        # Once only: the driver answers a stop with a pause for all workers, which stops them again.
        self._shutdown.on_stop = self._executor.pause
        self._executor.pause()
        if isinstance(cause := self._shutdown.cause, Exception):
            known = isinstance(cause, StepmillError)
            text = str(cause) if known else f"in a Ray worker: {explain(cause)}"
            self._outbox.send(messages.Stop(text, isinstance(cause, StartError)))

    async def share(self, index: int, count: int) -> None:
        """Use only this worker's part of each endpoint's limits."""
        await self._executor.engines.take_share(index, count)

    async def close(self) -> None:
        """Cancel the running work, and stop the engines."""
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._executor.close()
        self._home.cleanup()


class Worker(BaseWorker[LocalExecutor]):
    """Runs row trees. Its reply cache is the driver's."""

    def _make_executor(
        self, task: Task, roots: list[Path], engines: EngineManager
    ) -> LocalExecutor:
        self._window, cache = Window(lambda: self._window_size), RemoteCache(self._outbox)
        return LocalExecutor(task, self._plan, roots, cache, self._shutdown, engines=engines)

    async def _run(self, work: WorkItem) -> TreeResult:
        await self._window.enter(0)
        result = await self._executor.run(work, self._window)
        self._window.leave()
        return result

    @property
    def _window_size(self) -> int:
        return self._executor.window_size


def _name_gpus(plan: Plan) -> None:
    own = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    for phase in plan.phases:
        for model, placement in phase.models.items():
            replicas = [[own[int(number)] for number in gpus] for gpus in placement.replicas]
            phase.models[model] = placement._replace(replicas=replicas)
