"""Read a model's reply: our JSON, or a call such as `text_input(text="02139", uid="a1")`.

The checkpoints' calls are not valid code, so they are read here. Other forms go to `read_calls`.
"""

import json
import re
from contextlib import suppress
from typing import Any

from pipeline.agents.browser.turn_io.budget import shorten
from pipeline.agents.schemas import TEXT, object_schema
from pipeline.engines.tool_reader import read_calls
from pipeline.errors import RowError
from pipeline.records.reply import Choice
from pipeline.records.row import Record

# WebLlama's clients expect the spelling "textinput".
ARGUMENTS = {
    "click": ("uid",),
    "textinput": ("uid", "text"),
    "change": ("uid", "value"),
    "submit": ("uid",),
    "load": ("url",),
    "scroll": ("x", "y"),
    "say": ("utterance",),
}
_TOOLS = [
    {"function": {"name": intent, "parameters": object_schema(dict.fromkeys(names, TEXT))}}
    for intent, names in ARGUMENTS.items()
]
_CALL = re.compile(rf"\b(action|text_input|{'|'.join(ARGUMENTS)})\(", re.IGNORECASE)
_NAME = re.compile(r"[\s,]*([\w-]+)\s*=\s*")
_AFTER_VALUE = re.compile(r"\s*+(,\s*[\w-]+\s*=|,?\s*\)|$)")
_BARE = re.compile(r"\{[^}]*\}|[^,)]*")
_QUOTE = re.compile(r"""\\.|["']""", re.DOTALL)
_ESCAPES = re.compile(r"""(?:\\(?:["\\/nt]|u[0-9a-fA-F]{4}))+|\\'""")


class NoAction(RowError):
    """The model's reply names no action that can be carried out."""


def plain_intent(intent: Any) -> str:
    """Normalise an intent's spelling, so that `text_input` and `textInput` are equal."""
    return str(intent).strip().lower().replace("_", "")


def parse_action(reply: str) -> tuple[str, Record]:
    """Return the intent and its arguments. Only x and y are numbers. Raises NoAction."""
    try:
        return _complete(_from_json(reply) or _from_call(reply))
    except ValueError as error:
        with suppress(ValueError):
            (call,) = read_calls(Choice(reply), _TOOLS).calls
            return _complete(call.arguments | {"intent": call.name})
        quoted = json.dumps(shorten(reply, 200), ensure_ascii=False)
        raise NoAction(f"the model's reply is no action, since {error}: {quoted}") from None


def _from_json(reply: str) -> Record | None:
    text = reply.strip().removeprefix("```json").strip("`")
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_int=str, parse_float=str)
        if isinstance(value, dict):
            return value["action"] if isinstance(value.get("action"), dict) else value
    return None


def _from_call(reply: str) -> Record:
    if not (call := _CALL.search(reply)):
        return {}
    fields, at = {"intent": call[1]}, call.end()
    while name := _NAME.match(reply, at):
        fields[name[1]], at = _value(reply, name.end())
        wanted = ARGUMENTS.get(plain_intent(fields["intent"]))
        if wanted and fields.keys() >= set(wanted):  # the rest may have been cut off
            break
    return fields


def _value(reply: str, start: int) -> tuple[str, int]:
    """Return the value that starts here, and where it ends."""
    quote = reply[start : start + 1]
    if quote not in ('"', "'"):
        bare = _BARE.match(reply, start)
        assert bare
        return bare[0].strip(), bare.end()
    # The checkpoints learned to leave inner quotes unescaped. So a string ends at a quote after
    # which the call can go on, if possible one that leaves the inner quotes in pairs.
    marks = [mark.end() for mark in _QUOTE.finditer(reply, start + 1) if mark[0] == quote]
    for choices in (marks[::2] if quote == '"' else [], marks):
        for end in (end for end in choices if _AFTER_VALUE.match(reply, end)):
            return _ESCAPES.sub(_unescape, reply[start + 1 : end - 1]), end
    raise ValueError("a text in it has no end")


def _unescape(escapes: re.Match[str]) -> str:
    return "'" if escapes[0] == "\\'" else str(json.loads(f'"{escapes[0]}"'))


def _complete(fields: Record) -> tuple[str, Record]:
    if (intent := plain_intent(fields.get("intent"))) not in ARGUMENTS:
        raise ValueError(f"it names none of {', '.join(ARGUMENTS)}")
    if intent == "scroll" and fields.keys() & {"x", "y"}:
        try:
            return intent, {name: round(float(fields.get(name, 0))) for name in ("x", "y")}
        except (ValueError, TypeError, OverflowError):
            raise ValueError("x or y is no number") from None
    for name in ARGUMENTS[intent]:
        if not isinstance(fields.get(name), str):
            raise ValueError(f"it gives no {name}")
    # In the checkpoints' order. The model can't speak as the user, whatever it writes.
    args = {name: fields[name] for name in reversed(ARGUMENTS[intent])}
    return intent, {"speaker": "navigator", **args} if intent == "say" else args
