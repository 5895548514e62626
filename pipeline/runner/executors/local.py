"""The executor that runs rows in this process. Each Ray worker has one too."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipeline.engines.manager import EngineManager
from pipeline.engines.plan import Phase, Plan
from pipeline.media.loader import MediaLoader
from pipeline.runner.cache.client import CachedClient
from pipeline.runner.cache.embedder import TextEmbedder
from pipeline.runner.cache.replies import ReplyCache
from pipeline.runner.cache.results import ResultStore
from pipeline.runner.compiler.compile import compile_task
from pipeline.runner.executors.protocol import WorkItem
from pipeline.runner.rows.function_pool import FunctionPool
from pipeline.runner.rows.tree import RowTree, Services, TreeResult
from pipeline.runner.rows.window import Window
from pipeline.runner.shutdown import Shutdown
from pipeline.runner.stats.counts import StatsDelta
from pipeline.runner.stats.recorder import StepFiles
from pipeline.task.mcp import McpClients
from pipeline.task.task import Task

_BURST_ROUNDS, _MOST_BURST = 6, 2048


class LocalExecutor:
    """An `Executor` that owns this process's engines, media loader and function threads."""

    def __init__(
        self,
        task: Task,
        plan: Plan,
        media_roots: list[Path],
        cache: ReplyCache,
        shutdown: Shutdown,
        *,
        engines: EngineManager | None = None,
        media: MediaLoader | None = None,
        client: Callable[..., CachedClient] = CachedClient,
    ) -> None:
        self.engines = engines or EngineManager(task, plan, shutdown.stop)
        media = media or MediaLoader(task.base, media_roots, cache)
        functions = [function for step in task.steps for function in step.functions]
        scorers = [s.samples.scorer for s in task.steps if s.samples and s.samples.scorer]
        self._services = Services(
            client(task, cache, self.engines, media, shutdown),
            cache,
            media,
            FunctionPool([*functions, *scorers], ResultStore(cache).attach, shutdown.watchdog),
            shutdown,
            StepFiles(task),
            media_roots,
            task.known_names,
            task.save_dir,
            TextEmbedder(task, shutdown),
            frozenset(step.name for step in task.steps),
            McpClients(),
        )
        self._segments = compile_task(task, plan.phases)
        self._running: set[RowTree] = set()

    async def run(self, work: WorkItem, window: Window) -> TreeResult:
        """Run one tree through its segment."""
        segment = self._segments[work.segment]
        self._running.add(tree := RowTree(self._services, window, work.earlier_failures))
        rows = await tree.run(segment.ops, work.rows)
        self._running.remove(tree)
        return tree.finish([] if segment.is_last else rows)

    def take_progress(self) -> list[StatsDelta]:
        """Return the counts so far of the running trees, since none is ever run twice."""
        deltas = (tree.recorder.stats for tree in self._running)
        return [delta.take_progress() for delta in deltas if delta.counts]

    @property
    def window_size(self) -> int:
        """Enough rows to have a request waiting for each free slot, with others in functions."""
        return self.engines.capacity * 3 // 2 + self._services.functions.capacity

    @property
    def final_burst(self) -> int:
        """The last rows start at once, so the run ends on one slow request, not a chain of them.

        Rows with media don't: their prefixes would leave the server's cache.
        """
        if self._services.media.used:
            return 0
        return min(self.engines.capacity * _BURST_ROUNDS, _MOST_BURST)

    @property
    def in_flight(self) -> int:
        """How many requests the models are working on."""
        return self.engines.in_flight

    async def enter_phase(self, phase: Phase) -> None:
        """Unload the models that this phase does not use."""
        await self.engines.enter(phase)

    def pause(self) -> None:
        """Finish the requests in flight, and send no more."""
        self.engines.pause()

    async def close(self) -> None:
        """Stop the threads and the engines."""
        self._services.functions.close()
        await asyncio.gather(
            self.engines.close(), self._services.media.close(), self._services.mcp.close()
        )


class ObservedExecutor(LocalExecutor):
    """Hands each tree's result, with all its counts, to a function that may amend it.

    It serves batches and estimates, whose client ends a row at a reply that the journal lacks.
    """

    def __init__(
        self,
        *arguments: Any,
        client: Callable[..., CachedClient],
        on_result: Callable[[WorkItem, TreeResult], TreeResult],
    ) -> None:
        super().__init__(*arguments, client=client)
        self._on_result = on_result

    async def run(self, work: WorkItem, window: Window) -> TreeResult:
        """Run one tree, and return what `on_result` makes of its result."""
        return self._on_result(work, await super().run(work, window))

    def take_progress(self) -> list[StatsDelta]:
        """Return nothing, since a tree that ends at a missing reply must not be counted."""
        return []
