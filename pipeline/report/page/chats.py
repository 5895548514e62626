"""Show a conversation, in any form that a task can read, turn by turn."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pipeline.errors import RowError
from pipeline.records.chat.model import Turn
from pipeline.records.chat.read import read_chat
from pipeline.records.values import as_list
from pipeline.report.page.blocks import Block, block, media_blocks, text_of

_STYLES = {"assistant": "reply", "tool": "code"}
_SPEAKER_KEYS, _LIST_KEYS = {"role", "from"}, {"messages", "conversations", "contents"}


def chat_field_blocks(name: str, value: Any) -> list[Block] | None:
    """Return the turns of a field that holds a conversation, or None for any other value."""
    if isinstance(value, str) and value.startswith('[{"'):  # as a CSV holds one
        value = _decoded(value)
    is_request = isinstance(value, dict) and bool(value.keys() & _LIST_KEYS)
    if not (is_request or (isinstance(value, list) and value and _is_message(value[0]))):
        return None
    try:
        turns = read_chat(value).turns
    except RowError:
        return None
    if not all(turn.content or turn.calls or turn.reasoning for turn in turns[:1]):
        return None  # such as a list of people, each with a role
    blocks = [one for turn in turns for one in _turn(turn)]
    if is_request and (rest := {key: value[key] for key in value if key not in _LIST_KEYS}):
        blocks.append(block("Other keys", rest, "folded"))
    return [one | {"chat": text_of(name)[:200]} for one in blocks]


def message_blocks(messages: Any) -> list[Block]:
    """Return the turns of a list of messages. What can't be read as such is shown as JSON."""
    try:
        return [one for turn in read_chat(as_list(messages)).turns for one in _turn(turn)]
    except RowError:
        return [block("Messages", messages, "code")]


def call_blocks(calls: Any) -> Iterator[Block]:
    """Yield a block for each tool call, with its arguments decoded."""
    for call in as_list(calls):
        function = call.get("function", call) if isinstance(call, dict) else None
        if isinstance(function, dict):
            arguments = _decoded(function.get("arguments", {}))
            yield block(f"Call {text_of(function.get('name'))}", arguments, "call")
        elif isinstance(call, list):  # those of one sample
            yield from call_blocks(call)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & _SPEAKER_KEYS)


def _turn(turn: Turn) -> Iterator[Block]:
    label = "Tool result" if turn.role == "tool" else text_of(turn.role).capitalize()
    if turn.reasoning:
        yield block("Reasoning", turn.reasoning, "folded")
    for part in turn.parts or ([] if turn.calls or turn.reasoning else [""]):
        if not isinstance(part, str):
            yield from media_blocks(part.kind, [part.reference] if part.reference else [])
        elif part or not turn.calls:
            yield block(label, part, _STYLES.get(turn.role, "prompt"))
    yield from call_blocks(turn.calls)


def _decoded(value: Any) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value
