"""A step's `cascade`. Its small model gets a step of its own, with counts, a price and files."""

from collections.abc import Iterator
from dataclasses import replace

from pipeline.task.arguments import Setting
from pipeline.task.document import Document
from pipeline.task.options import Options
from pipeline.task.roles import Roles
from pipeline.task.task import Step

_NOT_FOR_SMALL = {"cascade", "pp_func", "to", "name", "model_args"}


def small_name(step: str) -> str:
    """Return the name of the step in which a cascade's small model answers."""
    return f"{step}_small"


def with_small_steps(
    steps: tuple[Step, ...], roles: Roles, options: Options, document: Document
) -> tuple[Step, ...]:
    """Return the top-level steps, with one for the small model before each that has a cascade."""
    result = []
    for top in steps:
        for step in (step for step in top.walk() if step.spec.cascade):
            mistakes = list(_mistakes(step, options, document))
            for why in mistakes:
                document.complain((step.name, "cascade"), f'cascade of step "{step.name}": {why}')
            if step.labels and step.model and not mistakes:
                result.append(_small_step(step, roles, document))
        result.append(top)
    return tuple(result)


def _mistakes(step: Step, options: Options, document: Document) -> Iterator[str]:
    spec = step.spec
    assert spec.cascade
    if spec.labels is None:
        yield "it needs labels, whose probabilities say how sure the small model is."
    elif step.labels and "logprobs" not in step.sampling:
        yield "it needs log probabilities, which request_args turns off."
    if spec.cascade.model == spec.model_id_or_path:
        yield "its model is the step's own. Name a smaller one."
    if spec.repeat or step.name in document.block_of:
        yield "it samples from all rows, so it can't be in a block or a loop."
    if options.target:
        yield "it samples from all rows, so --target can't tell when to stop. Use --limit."
    if small_name(step.name) in document.values:
        yield f'its small model needs the step name "{small_name(step.name)}". Rename that step.'


def _small_step(step: Step, roles: Roles, document: Document) -> Step:
    spec, name = step.spec, small_name(step.name)
    assert spec.cascade
    given = document.values[step.name]
    values = {key: value for key, value in given.items() if key not in _NOT_FOR_SMALL}
    document.values[name] = values | {"model_id_or_path": spec.cascade.model}
    document.origins[(name,)] = document.origin((step.name, "cascade"))
    # The step's other engine settings, such as a revision, are those of its own model.
    limit = spec.limit_mm_per_prompt
    settings: list[Setting] = [((name, "limit_mm_per_prompt"), limit)] if limit else []
    own = {"model_id_or_path": spec.cascade.model, "on_truncated": "keep"}
    unset = {key: type(spec).model_fields[key].default for key in _NOT_FOR_SMALL}
    return replace(
        step,
        name=name,
        spec=spec.model_copy(update=own | unset),
        model=roles.model(spec.cascade.model, name, settings, "chat"),
        price=roles.price(spec.cascade.model),
        functions=(),
        continued=False,
        small_of=step.name,
    )
