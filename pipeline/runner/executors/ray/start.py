"""All that `--ray` does before a run."""

from contextlib import ExitStack
from pathlib import Path

from pipeline.engines.plan import Plan
from pipeline.runner.executors.protocol import ExecutorFactory
from pipeline.runner.executors.ray.connect import connected
from pipeline.task.task import Task


def prepare_cluster(
    task: Task, roots: list[Path], media: list[str], stack: ExitStack
) -> tuple[Plan, ExecutorFactory]:
    """Connect until `stack` closes, plan the workers, and pack the task and its code for them."""
    environment = stack.enter_context(connected(task.options.ray or ""))
    # Only now: Ray reads its settings as it is imported.
    from pipeline.runner.executors.ray.executor import RayExecutor
    from pipeline.runner.executors.ray.job import pack
    from pipeline.runner.executors.ray.layout import lay_out

    shape = lay_out(task)
    job = pack(task, shape.plan, environment, roots, media)
    return shape.plan, lambda task, _, __, cache, stop: RayExecutor(
        task, shape, job, stop, cache.account, cache
    )
