"""Run a few rows in a folder of their own, with the journal of the full run."""

from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from pipeline.engines import embedded
from pipeline.engines.concurrency import START
from pipeline.engines.plan import make_plan
from pipeline.errors import ConfigError
from pipeline.media.locate import media_roots
from pipeline.records.folder import read_run
from pipeline.records.parts import part_folder
from pipeline.records.run_folder import RunFolder
from pipeline.runner.cache.namespaces import assign_namespaces
from pipeline.runner.run import OnProgress, Run
from pipeline.task.fields import check_fields
from pipeline.task.task import Task


def preview_task(task: Task, rows: int, on_progress: OnProgress) -> dict[str, Any]:
    """Return the preview's `run.json`, with `whole_rows` and `at_once` for the full run."""
    summary = task.source.scan()
    task = check_fields(task, summary)
    small = replace(
        task.map_steps(lambda step: replace(step, continued=True)),  # history keeps each prompt
        save_dir=task.save_dir / "preview",
        source=replace(task.source, limit=min(rows, summary.rows)),
        base=task.base.model_copy(update={"step_files": "all"}),
    )
    plan, names = make_plan(small), [step.name for step in task.steps]
    with (
        closing(RunFolder(task.save_dir, names)) as full,
        closing(RunFolder(small.save_dir, names, replies=full.journal)) as folder,
    ):
        with suppress(ConfigError):  # the first part has the replies of the first rows
            for name in read_run(task.save_dir).get("parts", [])[:1]:
                full.journal.also_read(part_folder(task.save_dir, name))
        small, notes = assign_namespaces(small, full.journal)
        full.journal.write_notes(notes)
        run = Run(
            small, replace(summary, rows=small.source.limit or 0), plan, folder, media_roots(small)
        )
        result = run.execute(on_progress)
    is_embedded = plan.engine == "transformers" and plan.loads
    at_once = task.options.concurrency or (embedded.BATCH if is_embedded else START)
    return {**result, "whole_rows": summary.rows, "at_once": at_once}
