"""Parts with `--ray`: the cluster is joined only when there is something to scan or to run."""

import logging
import os
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path

from pipeline.engines.plan import Plan
from pipeline.errors import StepmillError
from pipeline.media.survey import sample_media
from pipeline.runner.check.dry_run import dry_run, media_fields
from pipeline.runner.executors.ray.connect import connected
from pipeline.runner.parts.cut import scan_here
from pipeline.runner.parts.driver import MakeExecutor
from pipeline.runner.parts.scan import Unit
from pipeline.runner.parts.state import PartsState

log = logging.getLogger("stepmill")


class Cluster:
    """The Ray cluster at an address. The connection lasts until `stack` closes.

    Modules that import Ray are imported after it is made, since Ray then reads its settings.
    """

    def __init__(self, address: str, stack: ExitStack) -> None:
        self._address, self._stack = address, stack

    @cached_property
    def _environment(self) -> dict[str, str]:
        return self._stack.enter_context(connected(self._address))

    def scan(self, jobs: list[tuple[Unit, Path, Path]]) -> None:
        """As `scan_here`, with a Ray task for each unit. The first broken one is reported."""
        if not jobs or jobs[0][0].source.given:
            return scan_here(jobs)
        environment = self._environment
        import ray

        from pipeline.runner.executors.ray.layout import cannot_start
        from pipeline.runner.parts.ray_worker import scan_there

        cpus = min(1, int(ray.cluster_resources().get("CPU", 0)))
        scan = ray.remote(num_cpus=cpus)(scan_there)
        results, logged = [scan.remote(job, os.getcwd(), environment) for job in jobs], set[str]()
        try:
            while results:
                error, warnings = ray.get(results[0])
                for text in (text for text in warnings if text not in logged):
                    logged.add(text)
                    log.warning("%s", text)
                if isinstance(error, StepmillError):
                    raise error
                del results[0]
        except ray.exceptions.RayError as failure:
            raise cannot_start(failure) from None
        finally:
            for result in results:
                ray.cancel(result, force=True)

    def prepare(self, state: PartsState) -> tuple[Plan, MakeExecutor]:
        """Plan the workers, and pack the task and its code for them."""
        task, roots, environment = state.task, state.roots, self._environment
        from pipeline.runner.executors.ray.job import pack
        from pipeline.runner.executors.ray.layout import lay_out
        from pipeline.runner.parts.ray_worker import RayParts

        media = sample_media(task, media_fields(task, dry_run(task, state.cut.summary)), roots)
        shape = lay_out(task)
        job = pack(task, shape.plan, environment, roots, media)
        return shape.plan, partial(RayParts, task, shape, job)
