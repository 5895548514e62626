"""Tool definitions and tool calls, from each provider's form into OpenAI's."""

import json
from typing import Any

from pipeline.errors import RowError
from pipeline.records.row import Record
from pipeline.records.values import as_list

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # OpenAI, Anthropic, MCP
_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "set": "array",
    "dict": "object",
}
_JSON_TYPES = {*_TYPES.values(), "null"}


def as_text(value: Any) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def from_text(value: Any) -> Any:
    """Parse JSON text, as a CSV cell holds a list. Any other value is returned as it is."""
    return json.loads(value) if isinstance(value, str) else value


def without_nulls(value: Any) -> Any:
    """Remove the keys that Parquet adds, with null, to give all objects of a column one shape."""
    if isinstance(value, list):
        return list(map(without_nulls, value))
    if not isinstance(value, dict):
        return value
    kept = (key for key in value if value[key] is not None or key in ("default", "const"))
    return {key: without_nulls(value[key]) for key in kept}


def read_tools(value: Any) -> list[Record]:
    """Return definitions in OpenAI's form, from a list or JSON text of wrapped or bare ones."""
    try:
        tools = [without_nulls(from_text(tool)) for tool in as_list(from_text(value or None))]
        return [_definition(each) for tool in tools for each in _declared(tool)]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        shape = 'a list of {"name", "description", "parameters"}, or that as JSON text'
        raise RowError(f"the row's tools must be {shape}") from None


def _declared(tool: Record) -> list[Record]:
    """Gemini holds several functions in one tool."""
    return tool.get("functionDeclarations") or tool.get("function_declarations") or [tool]


def _definition(tool: Record) -> Record:
    bare = {key: value for key, value in tool.items() if key != "type"}
    function = dict(tool.get("function") or bare)
    if not isinstance(function["name"], str):
        raise TypeError
    for key in (key for key in _SCHEMA_KEYS if key in function):
        schema = from_text(function[key])
        if key != "parameters":
            del function[key]
        function["parameters"] = _with_json_types(_as_schema(schema))
    return {"type": "function", "function": function}


def _as_schema(parameters: Record) -> Record:
    """xLAM lists the parameters with no object around them, and marks the optional ones."""
    if not parameters or "properties" in parameters:
        return parameters
    if not all(isinstance(each, dict) and "type" in each for each in parameters.values()):
        return parameters
    required = [
        name
        for name, each in parameters.items()
        if "default" not in each and "optional" not in str(each["type"]).lower()
    ]
    return {"type": "object", "properties": parameters, "required": required}


def _with_json_types(schema: Any) -> Any:
    """Data sets also name types as Python does (`List[int]`, `dict`), and Gemini in capitals."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if isinstance(kind := schema.get("type"), str) and kind not in _JSON_TYPES:
        kind = kind.partition(",")[0].partition("[")[0].strip().lower()
        schema["type"] = _TYPES.get(kind, kind)
        if schema["type"] not in _JSON_TYPES:
            del schema["type"]
    if isinstance(inner := schema.get("properties"), dict):
        schema["properties"] = {name: _with_json_types(each) for name, each in inner.items()}
    if "items" in schema:
        schema["items"] = _with_json_types(schema["items"])
    return schema


def read_call(call: Record, *, padded: bool = False) -> Record:
    """Return a call in OpenAI's form. `padded` says that its nulls are Parquet's."""
    function = call.get("function") or call
    given = (function.get(key) for key in ("arguments", "input", "args", "parameters"))
    arguments: Any = next((value for value in given if value is not None), {})
    text = as_text(without_nulls(arguments) if padded else arguments)
    own = {"name": function["name"], "arguments": text}
    if not isinstance(own["name"], str):
        raise TypeError
    if function is not call:  # further keys stay: some services want their signature back
        kept = {key: value for key, value in call.items() if value is not None}
        return {**kept, "type": "function", "function": own}
    call_id = call.get("call_id") or call.get("id")
    return {**({"id": call_id} if call_id else {}), "type": "function", "function": own}


class _Arguments(dict[str, Any]):
    """A template shows these as JSON, and can go inside them."""

    def __str__(self) -> str:
        return as_text(self)


def call_names(call: Record) -> Record:
    """Return what a template finds under `call`."""
    function = call["function"]
    try:
        arguments = _Arguments(arguments_of(call))
    except ValueError:
        arguments = function["arguments"]
    return {"id": call["id"], "name": function["name"], "arguments": arguments}


def arguments_of(call: Record) -> Record:
    """Return a call's arguments. Raises ValueError if they are no JSON object."""
    try:
        arguments = json.loads(call["function"]["arguments"].strip() or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise ValueError(
            f'the arguments of the call of "{call["function"]["name"]}" are no JSON object'
        )
    return arguments
