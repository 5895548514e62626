"""Check a reply's tool calls against the tools that were offered."""

import functools
import json

from pipeline.errors import RowError
from pipeline.media.messages import Message, sendable_value
from pipeline.records.chat.tools import arguments_of
from pipeline.records.reply import Choice
from pipeline.records.row import Record
from pipeline.task.schema import Invalid, Schema

_AGAIN = "Nothing was run. Answer the last message again, and don't mention this error."


class ValidCalls:
    """The `Form` of a reply that calls only these tools, with arguments that fit their schemas.

    Raises RowError for a definition whose parameters are no JSON Schema.
    """

    def __init__(self, tools: list[Record]) -> None:
        functions = (tool["function"] for tool in tools)
        self._parameters = {each["name"]: each.get("parameters") or {} for each in functions}
        for name, parameters in self._parameters.items():
            _schema(name, json.dumps(parameters))

    def read(self, choice: Choice) -> None:
        """Raise Invalid for the first wrong call. A reply in text alone fits."""
        for problem in filter(None, map(self._problem, choice.tool_calls or ())):
            raise Invalid(problem)

    def correction(self, choice: Choice, problem: str) -> list[Message]:
        """Return the calls, and an error as the result of each."""
        calls, results = choice.tool_calls or [], []
        for call in calls:
            error = f"Error: {self._problem(call) or 'another call is wrong'}. {_AGAIN}"
            results.append({"role": "tool", "tool_call_id": call["id"], "content": error})
        asked = {"role": "assistant", "content": choice.answer}
        turns: list[Message] = [asked | {"tool_calls": list(map(_parsable, calls))}, *results]
        return list(map(sendable_value, turns))

    def _problem(self, call: Record) -> str | None:
        name = call["function"]["name"]
        if name not in self._parameters:
            return f'there is no tool "{name}". There are: {", ".join(self._parameters)}'
        try:
            return call_problem(name, arguments_of(call), self._parameters[name])
        except ValueError as error:
            return str(error)


def call_problem(name: str, arguments: Record, parameters: Record) -> str | None:
    """Say why the arguments miss a tool's JSON Schema, if they do."""
    try:
        _schema(name, json.dumps(parameters)).parse(json.dumps(arguments))
    except Invalid as error:
        return f'the arguments of "{name}" miss its schema: {error}'
    return None


@functools.lru_cache(4096)
def _schema(name: str, parameters: str) -> Schema:
    try:
        return Schema({"type": "object", **json.loads(parameters)})
    except (ValueError, TypeError) as error:
        raise RowError(f'the parameters of the tool "{name}": {error}') from None


def _parsable(call: Record) -> Record:
    """Servers refuse a request in which an earlier call's arguments are no JSON."""
    try:
        arguments_of(call)
    except ValueError:
        return call | {"function": call["function"] | {"arguments": "{}"}}
    return call
