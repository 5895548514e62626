"""What the parts of the driver share."""

from pathlib import Path

from pipeline.errors import RowError
from pipeline.records.codec import joined
from pipeline.records.run_folder import RunFolder
from pipeline.runner.cache.results import ResultStore
from pipeline.runner.compiler.segments import Segment
from pipeline.runner.executors.protocol import Executor
from pipeline.runner.shutdown import Shutdown
from pipeline.runner.stats.counts import RunStats, StatsDelta
from pipeline.runner.stats.recorder import Failure, Line
from pipeline.task.task import Task


class RunState:
    """A run in progress: its task, folder, executor and totals. Use it only on the event loop."""

    def __init__(
        self,
        task: Task,
        segments: list[Segment],
        input_rows: int,
        folder: RunFolder,
        media_roots: list[Path],
        executor: Executor,
        shutdown: Shutdown,
        results: ResultStore,
    ) -> None:
        self.task, self.segments, self.folder = task, segments, folder
        self.media_roots, self.executor, self.shutdown = media_roots, executor, shutdown
        self.results = results  # for the `@cached` calls of stream and file functions
        self.input_rows = input_rows  # `--shard` and `--target` lower it
        self.shard_digest = ""  # of the task and the whole input
        self.stats = RunStats(task.steps, [s.barrier.step for s in segments if s.barrier])
        self.first_errors: dict[str, RowError | None] = {}  # by step
        self.failures: dict[int, list[Failure]] = {}  # by input position, for group functions
        self._has_groups = any(f.form == "group" for step in task.steps for f in step.functions)

    def add(self, stats: StatsDelta, failures: list[Failure]) -> None:
        """Take over the counts and failures of rows that have been run."""
        self.stats.add(stats)
        for key, step, error in failures:
            self.first_errors.setdefault(step, error)
            if self._has_groups:
                self.failures.setdefault(key[0], []).append(Failure(key, step))

    def write(self, lines: list[Line], writer: int) -> None:
        """Add lines to their files. Each writer's lines must come in order of key."""
        write = self.folder.write
        for name, key, text in lines:
            write(name, writer, key, joined(text))
