"""Read a conversation from any of the forms in which data sets and services store one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pipeline.errors import RowError
from pipeline.records.chat.model import (
    REASONING_KEYS,
    UNSENT_REASONING,
    Chat,
    Turn,
    take_call,
)
from pipeline.records.chat.parts import Content, read_content, read_result
from pipeline.records.chat.tools import as_text, from_text, read_call, read_tools
from pipeline.records.row import Record
from pipeline.records.values import as_list

SHAREGPT_ROLES = {"user": "human", "assistant": "gpt", "tool": "observation"}
_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "function_response", "ipython"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "function_call"),
    "tool_response": "tool",
    "system": "system",
}
_LISTS = ("messages", "conversations", "contents")  # where a whole request has its turns
_ITEMS = ("function_call", "function_call_output", "reasoning")  # of OpenAI's Responses API
_SHAPE = 'a list of {"role", "content"} or of {"from", "value"}'
_BEFORE_CALLS = re.compile(
    r"(?:<think>(?P<thought>.*?)</think>)?(?:(?P<text>.*)<tool_call>|\s*)"
    r"(?P<calls>\s*[\[{].*?)(?:</tool_call>\s*)?",
    re.DOTALL,
)


def read_chat(value: Any, columns: Mapping[str, Any] | None = None) -> Chat:
    """Return the conversation in a value. Raises RowError if it holds none.

    `columns` are the fields beside it. ShareGPT, Anthropic and Gemini keep the system prompt and
    the tools there, outside the turns.
    """
    try:
        around, items = _unwrapped(value)
        reader = _Reader(padded=any(_is_padded(item) for item in items))
        for item in items:
            reader.add(item)
        around = around or (columns if columns and reader.uses_columns else {})
        turns = list(_linked(reader.turns))
        system = around.get("system") or around.get("systemInstruction")
        if system and not any(turn.role == "system" for turn in turns):
            parts = as_list(system["parts"] if isinstance(system, dict) else system)
            turns.insert(0, Turn("system", read_content(parts).joined))
        return Chat(turns, read_tools(around.get("tools")))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise RowError(f"the row's messages must be {_SHAPE}") from None


def extended(value: Any, turns: list[Turn]) -> Any:
    """Return a value that `read_chat` has read, with more turns. The earlier ones are unchanged."""
    around, items = _unwrapped(value)
    added = [turn.stored() for turn in turns]
    for message in (message for message in added if UNSENT_REASONING in message):
        message["reasoning_content"] = message.pop(UNSENT_REASONING)
    if items and "from" in items[0]:
        added = [
            {
                "from": SHAREGPT_ROLES[message.pop("role")],
                "value": message.pop("content"),
                **message,
            }
            for message in added
        ]
    key = next((key for key in _LISTS if key in around), None)
    return {**around, key: items + added} if key else items + added


def _unwrapped(value: Any) -> tuple[Mapping[str, Any], list[Record]]:
    """Return the request that the turns lie in, if any, and the turns."""
    value = [] if value in (None, "") else from_text(value)
    if isinstance(value, dict):
        if key := next((key for key in _LISTS if key in value), None):
            return value, _unwrapped(value[key])[1]
        if not all(isinstance(column, list) for column in value.values()):
            return {}, [value]
        # Hugging Face's `Sequence` stores a list of objects as an object of lists.
        value = [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    return {}, list(map(from_text, value))


def _is_padded(item: Record) -> bool:
    return item.get("role") == "user" and item.get("tool_calls", ()) is None


class _Reader:
    def __init__(self, *, padded: bool) -> None:
        self.turns: list[Turn] = []
        self.uses_columns = False
        self._padded = padded  # Parquet gives every object every key

    def add(self, item: Record) -> None:
        keys = {key: value for key, value in item.items() if value is not None}
        if keys.get("type") in _ITEMS and "role" not in keys:
            content = read_content([keys])
            self.turns += content.results
            if not content.results:
                self._join(_turn("assistant", content, {}))
            return
        weight = keys.get("weight")
        role, said = self._role(keys), None
        for key in ("content", "value", "parts"):
            said = keys.pop(key, said)
        if role == "function_call":
            self.uses_columns = True
            self._join(_function_call(said))
        elif role == "tool":
            call_id = keys.pop("tool_call_id", None)
            self.turns.append(Turn(role, read_result(said), call_id=call_id, extra=keys))
        else:
            self._add_message(role, said, keys, is_gemini="parts" in item)
        if weight is not None:
            self.turns[-1] = replace(self.turns[-1], weight=weight)

    def _role(self, keys: Record) -> str:
        """Take the role out of the keys. Only `role` may hold one that a template has made up."""
        key = next((key for key in ("role", "from") if key in keys), "type")
        named = keys.pop(key)
        if keys.get("type") == "message":
            keys.pop("type"), keys.pop("id", None), keys.pop("status", None)
        if key != "role":
            self.uses_columns = True
            if named.lower() not in _ROLES:
                raise RowError(f'a message has the unknown role "{named}"')
            for name in keys.keys() - {
                "value",
                "content",
                "tool_calls",
                "tool_call_id",
                *REASONING_KEYS,
            }:
                del keys[name]
        return _ROLES.get(named.lower(), str(named))

    def _add_message(self, role: str, said: Any, keys: Record, *, is_gemini: bool) -> None:
        has_parts = isinstance(said, list | dict)
        content = read_content(as_list(said)) if has_parts else Content()
        for key in filter(keys.get, ("tool_calls", "function_call")):
            calls = as_list(from_text(keys.pop(key)))
            content.calls += [read_call(from_text(call), padded=self._padded) for call in calls]
        turn = _turn(role, content, keys)
        if content.has_blocks or is_gemini:
            self.uses_columns = True
        elif said is not None:
            turn = replace(turn, content=content.parts if has_parts else as_text(said))
        self.turns += content.results
        last = self.turns[-1] if self.turns else turn
        if role == "assistant" and last.reasoning and not (last.content or last.calls):
            self._join(turn)
        elif turn.content or not content.results:
            self.turns.append(turn)

    def _join(self, turn: Turn) -> None:
        """Some forms give an assistant's reasoning, text and each call as turns of their own."""
        last = self.turns[-1] if self.turns else None
        if not last or last.role != "assistant" or (last.content and turn.content):
            self.turns.append(turn)
            return
        self.turns[-1] = Turn(
            "assistant",
            last.content or turn.content,
            last.reasoning or turn.reasoning,
            last.calls + turn.calls,
            extra=turn.extra | last.extra,
        )


def _turn(role: str, content: Content, keys: Record) -> Turn:
    if content.thoughts:
        keys["reasoning_content"] = "\n\n".join(content.thoughts)
    given = (keys.pop(UNSENT_REASONING, None), *map(keys.get, REASONING_KEYS))
    reasoning = next((text for text in given if text and isinstance(text, str)), None)
    return Turn(role, content.joined, reasoning, content.calls, extra=keys)


def _function_call(value: Any) -> Turn:
    """LLaMA-Factory's turn is JSON, which may stand in `<tool_call>` after reasoning and text."""
    content = Content()
    if isinstance(value, str) and not value.lstrip().startswith(("{", "[")):
        match = _BEFORE_CALLS.fullmatch(value)
        if not match:
            raise ValueError
        content.thoughts = list(filter(None, [(match["thought"] or "").strip()]))
        content.parts = [match["text"]] if (match["text"] or "").strip() else []
        value = match["calls"]
    content.calls = [read_call(call) for call in as_list(from_text(value))]
    return _turn("assistant", content, {})


def _linked(turns: list[Turn]) -> Iterator[Turn]:
    """Give each call an id, and each result that of its call, as servers demand."""
    waiting: list[Record] = []
    count = 0
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        if turn.role != "tool":
            # Mistral's templates take only ids of nine letters and digits.
            ids = ({"id": f"call{count + n:05}"} for n in range(len(turn.calls)))
            waiting = [made | call for made, call in zip(ids, turn.calls, strict=True)]
            count += len(waiting)
            yield replace(turn, calls=waiting[:]) if waiting else turn
        elif turn.call_id is not None:
            take_call(waiting, "id", turn.call_id)
            yield turn
        else:
            is_last = not following or following.role != "tool"
            for result in _each_result(turn, len(waiting) if is_last else 1):
                call = take_call(waiting, "name", result.extra.get("name"))
                yield replace(result, call_id=call["id"]) if call else result


def _each_result(turn: Turn, calls: int) -> list[Turn]:
    """ShareGPT answers parallel calls in one turn, with a list."""
    with suppress(ValueError):
        if (
            calls > 1
            and isinstance(results := from_text(turn.text), list)
            and len(results) == calls
        ):
            return [replace(turn, content=as_text(result)) for result in results]
    return [turn]
