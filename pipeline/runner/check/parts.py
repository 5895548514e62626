"""What the plan says about a task that runs in parts."""

from collections.abc import Iterator

from pipeline.engines.plan import Plan
from pipeline.task.task import Task


def part_notes(task: Task, plan: Plan) -> Iterator[str]:
    """Yield a line for each way in which parts change a run's results or its cost."""
    if not task.base.parts:
        return
    for step in task.steps:
        for function in (f for f in step.functions if f.form in ("stream", "file")):
            yield f'{function.name} in step "{step.name}" sees one part at a time, not all rows.'
        if step.spec.cascade:
            yield f'The cascade of step "{step.name}" takes a sample of each part, for that part.'
    if plan.phases[1:]:
        yield (
            "The models are not loaded all at once, so each part loads them again. "
            "Make the parts large, or serve a model with --endpoint."
        )
