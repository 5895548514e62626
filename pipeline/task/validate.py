"""Check a part of a task against its spec, and word the mistakes."""

from typing import Any, TypeVar, cast, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pipeline.errors import nearest
from pipeline.records.row import MEDIA
from pipeline.task.document import Document, Place
from pipeline.task.spec import RequestArgs, Section, StepSpec
from pipeline.task.vllm_names import MODEL_ARGS

S = TypeVar("S", bound=Section)


def subject(place: Place) -> str:
    """Name a place as its author would: `step "score"`, or `request_args of step "score"`."""
    owner = "base_config" if place[0] == "base_config" else f'step "{place[0]}"'
    inner = ".".join(str(key) for key in place[1:] if isinstance(key, str))
    return f"{inner} of {owner}" if inner else owner


def validate(spec: type[S], values: Any, place: Place, document: Document) -> S | None:
    """Return the section without its mistaken keys, so that the rest of it is checked too."""
    if not isinstance(values, dict):
        document.complain(place, f"{subject(place)} must be a mapping, with its keys indented.")
        return None
    try:
        return spec.model_validate(values)
    except ValidationError as error:
        mistakes = error.errors()
    for mistake in mistakes:
        document.complain((*place, *mistake["loc"]), _describe(spec, place, mistake))
    wrong = {mistake["loc"][0] for mistake in mistakes}
    try:
        return spec.model_validate({k: v for k, v in values.items() if k not in wrong})
    except ValidationError:
        return None


def _describe(spec: type[Section], place: Place, mistake: ErrorDetails) -> str:
    key, value = str(mistake["loc"][0]), mistake["input"]
    if mistake["type"] == "extra_forbidden" and mistake["loc"][1:]:
        declared = spec.model_fields[key].annotation
        inner = cast(type[Section], next(iter(get_args(declared)), declared))  # it may be optional
        return _describe(inner, (*place, key), {**mistake, "loc": mistake["loc"][1:]})
    if mistake["type"] == "model_type" or key == "headers":  # whose value may hold a key
        return f"{subject((*place, key))} must be a mapping, with its keys indented."
    if mistake["type"] == "extra_forbidden":
        return f'{subject(place)} has the unknown key "{key}".{_hint(spec, key)}'
    if mistake["type"] == "missing":
        return f'{subject((*place, *mistake["loc"][:-1]))} lacks the key "{mistake["loc"][-1]}".'
    what = subject((*place, *mistake["loc"]))
    if mistake["type"] == "string_type" and key in MEDIA and isinstance(value, list):
        joined = f'{{fields: {{{key}: "[{", ".join(map(str, value))}]"}}}}'
        return (
            f"{what} names one field. To send several, write `{key}: {key}`, and join them in an "
            f"earlier step with pp_func.std.set: {joined}"
        )
    if mistake["type"] == "string_type":
        example = ', as in "{}"' if isinstance(value, dict) else ""
        return f"{what} must be text. Put it in quotes{example}."
    rule = mistake["msg"].replace(" after validation", "").removeprefix("Input ")
    given = f", not {value!r}" if isinstance(value, str | int | float) else ""
    return f"{what}: {rule[0].lower()}{rule[1:]}{given}."


def _hint(spec: type[Section], key: str) -> str:
    known = [field.alias or name for name, field in spec.model_fields.items()]
    if key == "logits_processors":
        return " A vLLM server takes none: use logit_bias or bad_words."
    if spec is StepSpec and key in RequestArgs.model_fields:
        return " It belongs under request_args."
    if spec in (StepSpec, RequestArgs) and key in MODEL_ARGS:
        return " It belongs under model_args."
    if key == "model" and "model_id_or_path" in known:
        return ' Did you mean "model_id_or_path"?'
    if spec is RequestArgs:
        return nearest(key, known) or " To send it unchecked, put it under extra_body."
    return nearest(key, known) or f" The keys are: {', '.join(known)}."
