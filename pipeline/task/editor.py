"""A JSON Schema of task files, by which editors complete and check them."""

from typing import Any

from pipeline.task.spec import (
    BaseConfig,
    CascadeSpec,
    Ray,
    RequestArgs,
    Role,
    SamplesSpec,
    Section,
    StepSpec,
)
from pipeline.task.vllm_names import MODEL_ARGS

_TEXT = {"type": "string"}
_TEXTS = {"anyOf": [_TEXT, {"type": "array", "items": _TEXT}, {"type": "null"}]}
_CONDITION = {"type": ["string", "boolean", "null"]}
_STEP = {"$ref": "#/definitions/step"}
_FUNCTION = {"anyOf": [_TEXT, {"type": "object", "maxProperties": 1}]}


def task_schema() -> dict[str, Any]:
    """Return the schema. It spells out the specs' short forms, such as one text for a list."""
    request = _section(
        RequestArgs,
        stop=_TEXTS,
        bad_words=_TEXTS,
        logprobs={"type": ["integer", "boolean", "null"]},
    )
    engine: dict[str, Any] = {
        "type": ["object", "null"],
        "properties": {name: {} for name in sorted(MODEL_ARGS)},
        "patternProperties": {"^--": {}},
        "additionalProperties": False,
    }
    role = _section(Role, endpoint=_TEXTS, model_args=engine)
    roles = {"type": ["object", "null"], "additionalProperties": {"anyOf": [_TEXT, role]}}
    step = _section(
        StepSpec,
        prompt=_TEXTS,
        system=_TEXTS,
        samples={**_section(SamplesSpec, until=_CONDITION), "type": ["object", "null"]},
        cascade={**_section(CascadeSpec), "type": ["object", "null"]},
        when=_CONDITION,
        until=_CONDITION,
        steps={"type": "object", "additionalProperties": _STEP},
        pp_func={"anyOf": [_FUNCTION, {"type": "array", "items": _FUNCTION}, {"type": "null"}]},
        request_args={**request, "type": ["object", "null"]},
        model_args=engine,
        args={**engine, "properties": {**engine["properties"], **request["properties"]}},
    )
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Stepmill task",
        "type": "object",
        "properties": {
            "base_config": _section(BaseConfig, endpoint=_TEXTS, models=roles, ray=_section(Ray))
        },
        "additionalProperties": _STEP,
        "definitions": {"step": step},
    }


def _section(spec: type[Section], **replaced: Any) -> dict[str, Any]:
    schema = spec.model_json_schema()
    schema.pop("$defs", None)  # an inner section is always among the replaced
    for name, shape in replaced.items():
        schema["properties"][name] = {
            **shape,
            "description": schema["properties"][name].get("description", ""),
        }
    return schema
