"""Start a run: check all that can be checked, lock the folder, and choose the executor."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from pipeline.engines.plan import Plan, make_plan
from pipeline.media.locate import media_roots
from pipeline.media.survey import sample_media
from pipeline.records import batches, journal
from pipeline.records.folder import keep_inputs
from pipeline.records.run_folder import RunFolder
from pipeline.records.source import InputSummary
from pipeline.runner.cache.namespaces import assign_namespaces
from pipeline.runner.cache.opening import begin_fresh, compare_with_last_run, end_run
from pipeline.runner.executors.local import LocalExecutor
from pipeline.runner.executors.protocol import ExecutorFactory
from pipeline.runner.parts.marks import read_marks, retire
from pipeline.runner.run import OnProgress, Run
from pipeline.task.fields import check_fields
from pipeline.task.markers import OutputFile
from pipeline.task.task import Task

log = logging.getLogger("stepmill")


def run_task(task: Task, on_progress: OnProgress) -> dict[str, Any]:
    """Run a loaded task, and return what its `run.json` holds."""
    if task.base.parts:
        from pipeline.runner.parts.start import run_in_parts

        return run_in_parts(task, on_progress)
    with ExitStack() as stack:

        def lock_folder() -> RunFolder:
            folder = RunFolder(task.run_dir, names, is_shard=bool(task.options.shard))
            stack.enter_context(closing(folder))
            stack.enter_context(folder.journal.explaining_errors())
            if task.options.shard:
                folder.journal.also_read(task.save_dir)
            return folder

        # A folder in use is refused before a long input is read; a new one is made only after.
        names, inputs = [step.name for step in task.steps], task.source.files_inside()
        has_run = any((path / journal.NAME).exists() for path in (task.run_dir, task.save_dir))
        folder = lock_folder() if has_run else None
        earlier = folder.journal.files() if folder else ()
        outputs = [name for s in task.steps for f in s.functions for name in f.marked(OutputFile)]
        keep_inputs(task.save_dir, inputs, names, [*outputs, *earlier])
        summary = task.source.scan()
        task, notes = assign_namespaces(
            check_fields(task, summary), folder.journal if folder else None
        )
        roots = media_roots(task)
        make_executor: ExecutorFactory = LocalExecutor
        if task.options.ray:
            plan, make_executor = _prepare_ray(task, summary, roots, stack)
        else:
            plan = make_plan(task)
        folder = folder or lock_folder()
        folder.inputs = inputs
        folder.keep_larger_run(summary.rows, task.options.target)
        folder.journal.write_notes(notes)
        _take_over_parts(task, folder)
        begin_fresh(task, summary.rows, folder.journal)
        notes = compare_with_last_run(task, folder.journal)

        def make_run(task: Task, make_executor: ExecutorFactory) -> Run:
            return Run(task, summary, plan, folder, roots, make_executor)

        if task.uses_batches or ((folder.path / batches.NAME).exists() and not task.options.ray):
            from pipeline.runner.batch.passes import run_in_passes

            result = run_in_passes(task, folder, make_run, on_progress)
        else:
            result = make_run(task, make_executor).execute(on_progress)
        end_run(task, summary.rows, result["status"], notes, folder.journal)
        return result


def _take_over_parts(task: Task, folder: RunFolder) -> None:
    """Keep the replies that an earlier run in parts has bought."""
    names = list(read_marks(task.save_dir))
    if not task.options.shard:
        retire(task.save_dir, names, folder.journal)
    elif names:
        log.warning(
            "shards without base_config.parts don't find the replies of the parts in %s, unless "
            "those were merged. Ctrl-C stops the run.",
            task.save_dir,
        )


def _prepare_ray(
    task: Task, summary: InputSummary, roots: list[Path], stack: ExitStack
) -> tuple[Plan, ExecutorFactory]:
    from pipeline.runner.check.dry_run import dry_run, media_fields
    from pipeline.runner.executors.ray.start import prepare_cluster

    # Functions choose the media, so only a dry run shows which files each worker must see.
    media = sample_media(task, media_fields(task, dry_run(task, summary)), roots)
    return prepare_cluster(task, roots, media, stack)
