"""Find a conversation in a row: in one of its fields, or in the history of one of its steps."""

import os
from typing import Any
from urllib.parse import urlsplit

from pipeline.errors import RowError, TaskMistake
from pipeline.records.chat.markers import fill, media_of
from pipeline.records.chat.model import Chat, Turn, continued
from pipeline.records.chat.read import read_chat
from pipeline.records.chat.tools import read_call, read_tools
from pipeline.records.row import Record, Row
from pipeline.records.values import as_list, field_of, has_media_suffix, may_be_medium
from pipeline.task.names import look_up, parse_name


def step_named(row: Row, name: str) -> str | None:
    """Return the step that a name stands for, or None if it stands for a field."""
    if name.startswith("history."):
        step = name.removeprefix("history.")
        return step if step in row.history or "." not in step else None
    return name if name in row.history and name not in row.user_data else None


def value_named(row: Row, name: str) -> Any:
    """Return the value of a name, or None if the row has none."""
    whole = field_of(row.user_data, name.removeprefix("user_data."))  # a column may have a dot
    return look_up(row, parse_name(name)) if whole is None else whole


def field_named(row: Row, name: str) -> str:
    """Return the row's own spelling of a field, such as "Chat Log" for chat_log."""
    name = name.removeprefix("user_data.")
    spelling: str | None = field_of({key: key for key in row.user_data}, name)
    return spelling or name


def find_chat(row: Row, name: str) -> Chat:
    """Return the conversation in a field, or that of a step with its reply."""
    step = step_named(row, name)
    if step is None:
        return _with_offered_tools(row, name)
    entry = row.history.get(step, {})
    if "appended_to" in entry:
        return _with_offered_tools(row, entry["appended_to"])
    chat, replies = asked_chat(row, step), reply_turns(step, entry)
    if entry.get("open_turn"):
        return Chat([*chat.turns[:-1], continued(chat.turns[-1], replies[0].text)], chat.tools)
    if "last_reply" in entry:  # an agent's answer need not be its model's words
        replies[-1:] = read_chat([entry["last_reply"]]).turns
    return Chat([*chat.turns, *replies], chat.tools)


def field_chat(row: Row, name: str) -> Chat:
    """Return the conversation in a field, with only the tools that its form holds."""
    return read_chat(value_named(row, name), row.user_data)


def _with_offered_tools(row: Row, name: str) -> Chat:
    chat = field_chat(row, name)
    field = name.removeprefix("user_data.")
    for entry in reversed(entries(row).values()):
        if entry.get("appended_to") in (field, f"user_data.{field}") and "tools" in entry:
            return Chat(chat.turns, offered_tools(row, entry))
    return chat


def asked_chat(row: Row, step: str) -> Chat:
    """Return what a step sent to its model, without the reply."""
    entry = row.history.get(step, {})
    if "messages" not in entry:
        cause = ". Step files hold it only if the step's own task reads it." if entry else ""
        raise RowError(f'the row has no conversation "{step}"{cause}')
    return Chat(read_chat(entry["messages"]).turns, offered_tools(row, entry))


def offered_tools(row: Row, entry: Record) -> list[Record]:
    """Return the tools of a step's request. Its entry holds them, or the name of their field."""
    tools = entry.get("tools")
    return read_tools(value_named(row, tools) if isinstance(tools, str) else tools)


def reply_turns(step: str, entry: Record) -> list[Turn]:
    """Return a step's reply, after the calls and results of the Python tools that led to it."""
    if "tool_turns" not in entry:
        return [reply_turn(step, entry)]
    return [*read_chat(entry["tool_turns"]).turns, reply_turn(step, entry)]


def reply_turn(step: str, entry: Record, sample: int | None = None) -> Turn:
    """Return a step's reply as an assistant's turn, or one of its samples."""
    values = [entry.get(key) for key in ("response", "reasoning", "tool_calls")]
    text, reasoning, calls = values if sample is None else [v and v[sample] for v in values]
    if isinstance(text, list):
        remedy = "Choose one with std.vote, std.best or std.split."
        raise TaskMistake(f'step "{step}" has several samples. {remedy}')
    if not isinstance(text, str):
        raise RowError(f'the reply of step "{step}" is no text')
    calls = () if "tool_turns" in entry else calls  # those have been answered
    calls = [{"id": f"call{n:05}"} | read_call(call) for n, call in enumerate(calls or ())]
    return Turn("assistant", text, reasoning if isinstance(reasoning, str) else None, calls)


def entries(row: Row) -> dict[str, Record]:
    """Return the history entries that hold a reply, the latest last."""
    return {n: e for n, e in row.history.items() if isinstance(e, dict) and "response" in e}


def media_column(row: Row, kind: str) -> list[Any]:
    """Return the row's field `images`, or else `image`; and likewise for videos and sounds."""
    values = (field_of(row.user_data, name) for name in (kind, kind[:-1]))
    return as_list(next(filter(None, values), None))


def own_media(row: Row, kind: str, *, has_place: bool = False) -> list[Any]:
    """As `media_column`, but empty if the field holds other text, such as `nginx:1.25`.

    If the row's text `has_place` for a medium, any URL counts, and the name of a missing file.
    """
    column = media_column(row, kind)
    if has_place and any(may_be_medium(kind, str(value)) for value in column):
        return column
    return column if any(is_medium(row, kind, value) for value in column) else []


def is_medium(row: Row, kind: str, value: Any) -> bool:
    """Whether a step has sent this value as a medium, or it plainly is one."""
    if any(value in as_list(entry.get(kind)) for entry in entries(row).values()):
        return True
    if isinstance(value, list):  # the frames of a video
        return any(is_medium(row, "images", frame) for frame in value)
    if not isinstance(value, str | os.PathLike):
        return False
    text = str(value)
    try:
        if text.startswith("data:") or "://" in text:
            return has_media_suffix(kind, text if text.startswith("data:") else urlsplit(text).path)
        place = row.media_path(text)
        return has_media_suffix(kind, text) if "://" in place else os.path.isfile(place)
    except ValueError:  # no URL or path, such as text with a null character
        return False


def with_columns(turns: list[Turn], row: Row, given: dict[str, list[Any]]) -> list[Turn]:
    """Fill the parts that name no medium: from `given`, which loses them, else from the row."""
    for kind in {part.kind for turn in turns for part in turn.media}:
        if None in media_of(turns, kind):
            turns = fill(turns, kind, given.pop(kind, []) or media_column(row, kind))
    return turns
