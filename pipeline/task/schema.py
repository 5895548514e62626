"""The shape that a reply must have: a JSON Schema, or a pydantic model."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from pipeline.errors import RowError, explain
from pipeline.records.values import as_list

_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL | re.IGNORECASE)


class Invalid(Exception):
    """A reply does not fit. The message is written for the model as much as for the user."""


class Schema:
    """A reply's schema, ready to send and to parse with. Raises ValueError for a bad one."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._check: Callable[[Any], Any]
        if isinstance(source, type) and issubclass(source, BaseModel):
            self.json: dict[str, Any] = source.model_json_schema()
            self._check = lambda value: _by_model(source, value)
        elif isinstance(source, dict):
            self.json, self._check = source, _validator(source)
        else:
            raise ValueError("it must be a JSON Schema, or a pydantic model or its dotted path.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self._source,)  # a validator can't be pickled for a Ray worker

    @property
    def response_format(self) -> dict[str, Any]:
        """The request field that holds a server to the schema."""
        return {"type": "json_schema", "json_schema": {"name": "reply", "schema": self.json}}

    def parse(self, text: str) -> Any:
        """Return the reply's value. A server that can't constrain a model may add a code fence."""
        fenced = None if text.lstrip().startswith(("{", "[", '"')) else _FENCED.search(text)
        try:
            value = json.loads(fenced[1] if fenced else text, parse_constant=_refuse)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"it is not JSON ({error})") from None
        return self._check(value)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is no JSON number")


def _by_model(model: type[BaseModel], value: Any) -> Any:
    try:
        return model.model_validate_json(json.dumps(value)).model_dump(mode="json")
    except ValidationError as error:
        mistakes = [f"{'.'.join(map(str, e['loc'])) or 'it'}: {e['msg']}" for e in error.errors()]
        raise Invalid("; ".join(mistakes[:5])) from None
    except Exception as error:
        raise RowError(explain(error)) from None


def _validator(schema: dict[str, Any]) -> Callable[[Any], Any]:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    registry: Registry[Any] = Registry()  # empty, so that no $ref is fetched
    try:
        kind.check_schema(schema)
        resolver = registry.resolver_with_root(DRAFT202012.create_resource(schema))
        for reference in _references(schema):
            resolver.lookup(reference)
    except jsonschema.SchemaError as error:
        raise ValueError(f"it is no valid JSON Schema: {error.message}.") from None
    except Unresolvable as error:
        raise ValueError(f'the $ref "{error.ref}" leads to nothing in the schema.') from None
    if not schema.keys() & {
        "type",
        "properties",
        "enum",
        "const",
        "$ref",
        "anyOf",
        "oneOf",
        "allOf",
    }:
        raise ValueError(
            "it would accept any reply. Write it as in "
            "{type: object, properties: {score: {type: integer}}, required: [score]}."
        )
    validator = kind(schema, registry=registry)

    def check(value: Any) -> Any:
        if mistake := jsonschema.exceptions.best_match(validator.iter_errors(value)):
            raise Invalid(f"{mistake.json_path}: {mistake.message[:300]}")
        return value

    return check


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(value.get("$ref"), str):
        yield value["$ref"]
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)


def example(schema: Any, variant: int = 0, root: Any = None, depth: int = 0) -> Any:
    """Return a value that is likely to fit, for a trial without a model.

    Each `variant` takes other choices, truth values and bounds, so that one may pass a filter.
    """
    root = root or schema
    if not isinstance(schema, dict) or depth > 8:
        return None

    def inner(part: Any) -> Any:
        return example(part, variant, root, depth + 1)

    def one_of(options: list[Any]) -> Any:
        return options[variant % len(options)]

    if "$ref" in schema:
        target = root
        for key in schema["$ref"].split("/")[1:]:
            target = target[int(key) if isinstance(target, list) else key]
        return inner(target)
    if "const" in schema or "enum" in schema:
        return one_of(schema.get("enum") or [schema.get("const")])
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return inner(options[0])
    kind = as_list(schema.get("type", "object"))[0]
    if kind == "object":
        return {key: inner(part) for key, part in schema.get("properties", {}).items()}
    if kind == "array":
        return [inner(schema.get("items"))] * max(1, schema.get("minItems", 1))
    if kind == "string":
        text = "This sentence is a placeholder for a reply." if variant else "placeholder"
        return text.ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]
    if kind in ("boolean", "null"):
        return one_of([True, False]) if kind == "boolean" else None
    return one_of([schema[end] for end in ("maximum", "minimum") if end in schema] or [1])
