"""Ray workers that run whole parts. The driver hears only of counts, and of money for a budget."""

import asyncio
import logging
import os
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path

from pipeline.engines.manager import EngineManager
from pipeline.errors import RunError, StepmillError
from pipeline.records.parts import index_folder
from pipeline.runner.executors.ray import messages
from pipeline.runner.executors.ray.executor import WorkerPool
from pipeline.runner.executors.ray.remote_cache import RemoteAccount
from pipeline.runner.executors.ray.worker import BaseWorker
from pipeline.runner.parts.host import PartHost, PartJob
from pipeline.runner.parts.scan import Unit, scan_unit
from pipeline.runner.parts.totals import Report
from pipeline.task.task import Task

# Counts are sent less often than rows would be. A part's end, or room for one, is told at once.
_SLOWER, _LEAST_SECONDS, _MOST_SECONDS = 5, 0.5, 5


def _check_shared(*paths: Path) -> None:
    for path in (path for path in paths if not path.exists()):
        raise RunError(
            f'the node {os.uname().nodename} can\'t see "{path}". With parts, put the input and '
            "the save_dir on a disk that every node mounts at the same path."
        )


def scan_there(
    job: tuple[Unit, Path, Path], cwd: str, environment: dict[str, str]
) -> tuple[StepmillError | None, list[str]]:
    """Call `scan_unit` in a Ray task. Return its error, which Ray would wrap, and its warnings."""
    os.environ.update(environment)
    log, handler, error = logging.getLogger("stepmill"), BufferingHandler(1000), None
    log.addHandler(handler)
    try:
        _check_shared(Path(cwd, job[1]))
        with suppress(OSError):
            os.chdir(cwd)
        scan_unit(*job)
    except StepmillError as raised:
        error = raised
    finally:
        log.removeHandler(handler)
    return error, [record.getMessage() for record in handler.buffer]


class PartWorker(BaseWorker[PartHost]):
    """A `PartHost` behind Ray calls."""

    def _make_executor(self, task: Task, roots: list[Path], engines: EngineManager) -> PartHost:
        _check_shared(index_folder(task.save_dir))
        account, home = RemoteAccount(self._outbox), Path(self._home.name)
        host = PartHost(
            task, self._plan, roots, self._shutdown, account, engines=engines, code_home=home
        )
        self._has_budget, self._held = task.options.budget is not None, 0
        self._has_news, self._had_room = asyncio.Event(), True
        host.on_change = self._on_room
        return host

    def _on_room(self) -> None:
        if not self._had_room:
            self._has_news.set()

    async def _run(self, work: PartJob) -> Report:
        self._held += 1
        report = await self._executor.run(work)
        self._held -= 1
        self._has_news.set()
        return report

    async def _gather(self, seconds: float) -> None:
        if self._has_budget or self._shutdown.cause:
            await asyncio.sleep(seconds)
        else:
            await asyncio.sleep(0)  # so that a part which has just come takes its place
            self._had_room = self._had_room and self._executor.has_room
            seconds = min(max(seconds * _SLOWER, _LEAST_SECONDS), _MOST_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), seconds)
        self._has_news.clear()
        self._had_room = self._executor.has_room
        if reports := self._executor.take_reports():
            self._outbox.send(messages.Progress(reports))

    @property
    def _window_size(self) -> int:
        return self._held + self._executor.has_room


class RayParts(WorkerPool[PartJob, Report]):
    """A `PartExecutor` whose parts run in Ray workers. A lost worker's parts run again."""

    _worker, _noun = PartWorker, "parts"

    async def run(self, job: PartJob) -> Report:
        """Queue a part for the next worker with room."""
        return await self._submit(job)

    def take_reports(self) -> dict[str, Report]:
        """See `PartExecutor.take_reports`."""
        taken, self._driver.progress = self._driver.progress, {}
        return taken
