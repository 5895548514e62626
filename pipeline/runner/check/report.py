"""Gather all checks of a task, and word their result."""

from pipeline.engines.endpoint.describe import describe_service
from pipeline.engines.plan import Plan, make_plan
from pipeline.errors import ConfigError, RunError, need_extras
from pipeline.media.survey import OPENED, survey_media
from pipeline.records.inputs import HUB
from pipeline.runner.check.dry_run import ROWS, Findings, dry_run, media_fields
from pipeline.runner.check.parts import part_notes
from pipeline.task.fields import check_fields
from pipeline.task.task import Task


def check_task(task: Task) -> list[str]:
    """Return the lines of a report, or raise ConfigError with every mistake."""
    if task.source.name.startswith(HUB):
        lines, unknown = list[str](), ["anything about the rows, which are on the hub"]
    else:
        lines, unknown = _check_rows(task)
    plan = make_plan(task, offline=True)
    served = dict.fromkeys(step.model for step in task.steps if step.model and step.model.endpoints)
    lines += [describe_service(model, task) for model in served]
    lines += [*plan.describe(), f"Model loads: {plan.loads}."]
    lines += [*part_notes(task, plan), *(f"Warning: {text}" for text in plan.warnings)]
    if obstacle := plan.obstacle or _missing_engine(plan):
        lines.append(f"On this machine the run would stop: {obstacle}")
    if any(step.model for step in task.steps):
        unknown.append("whether the models load and answer well; `stepmill preview` shows that")
    return [*lines, *(f"Not known: {what}" for what in unknown), "No mistakes found."]


def _missing_engine(plan: Plan) -> str | None:
    try:
        if plan.engine == "transformers" and plan.loads:
            need_extras("The embedded engine", "local")
    except RunError as error:
        return str(error)
    return None


def _check_rows(task: Task) -> tuple[list[str], list[str]]:
    summary = task.source.scan()
    try:
        task = check_fields(task, summary)
        findings = dry_run(task, summary)
    except ConfigError:
        if not task.document.problems:
            raise
        findings = Findings()  # the problems are raised below, with those of the media
    for step, message in findings.errors:
        task.document.complain((step,), f'step "{step}" fails on the first rows: {message}')
    media = survey_media(task, media_fields(task, findings))
    more = [f"In all, {media.bad:,} of {media.files:,} media files can't be used."] * (
        media.bad > 1
    )
    task.document.problems += [(10**9, text) for text in (*media.examples, *more)]
    task.document.raise_problems()

    tried = f"{min(ROWS, summary.rows)} were tried with placeholder replies"
    lines = [f"{task.source.name}: {summary.rows:,} rows; {tried}."]
    if media.files:
        lines.append(
            f"Media: {media.files:,} files found, {min(OPENED, media.files)} of them opened."
        )
    lines += [f"Warning: {text}" for text in findings.warnings]
    return lines, findings.unknown + [f"whether {media.urls:,} media URLs answer"] * bool(
        media.urls
    )
