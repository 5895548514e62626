"""What an agent did, as history stores it: nothing in it changes between runs."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.errors import explain
from pipeline.media.messages import Message, stored
from pipeline.records.row import Record


class Trace:
    """The calls of an agent, or those made inside one tool call."""

    def __init__(self, label: str = "") -> None:
        self.label = label
        self.items: list[Record | Trace] = []  # in the order in which they began
        self.calls: list[Record | Trace] = []  # likewise the model calls, whole, for exports
        self._seen: Counter[str] = Counter()
        self._said: list[Message] = []

    def entries(self) -> list[Record]:
        """Return all calls as one list, each followed by those made inside it."""
        return [
            entry
            for item in self.items
            for entry in (item.entries() if isinstance(item, Trace) else [item])
        ]

    def exchanges(self) -> list[Record]:
        """Return the model calls that got a reply, as `transcript.exchange` records them."""
        nested = (item.exchanges() if isinstance(item, Trace) else [item] for item in self.calls)
        return [each for group in nested for each in group if each]

    def count(self, call: Any) -> int:
        """How many equal calls came before this one."""
        key = json.dumps(call, sort_keys=True)
        self._seen[key] += 1
        return self._seen[key] - 1

    @contextmanager
    def noting(self, entry: Record) -> Iterator[Record]:
        """Add a call's entry, with its error if the block raises."""
        self.items.append(entry)
        try:
            yield entry
        except BaseException as error:
            entry["error"] = explain(error) if isinstance(error, Exception) else "not finished"
            raise

    def unsaid(self, messages: list[Message]) -> list[Message]:
        """Return the messages that the trace lacks: those after the last chat and its reply."""
        same = 0
        while same < min(len(messages) - 1, len(self._said)) and messages[same] == self._said[same]:
            same += 1
        return messages[same:]

    def said(self, messages: list[Message], entry: Record) -> None:
        """Remember a chat and its reply, for `unsaid`."""
        calls = {"tool_calls": entry["tool_calls"]} if "tool_calls" in entry else {}
        self._said = [*messages, {"role": "assistant", "content": entry["response"], **calls}]


def shown(messages: list[Message]) -> list[Message]:
    """Return messages for a trace: without media bytes, or call ids, which differ between runs."""
    result = []
    for plain in stored(messages):
        message = {key: value for key, value in plain.items() if key != "tool_call_id"}
        if isinstance(message["content"], list):
            message["content"] = [_without_bytes(part) for part in message["content"]]
        if message.get("tool_calls"):
            message["tool_calls"] = shown_calls(message["tool_calls"])
        result.append(message)
    return result


def shown_calls(calls: list[Record]) -> list[Record]:
    """Return tool calls without their ids."""
    return [{"type": "function", "function": call["function"]} for call in calls]


def _without_bytes(part: Record) -> Record:
    kind = part["type"]
    if kind != "text" and part[kind].startswith("data:"):
        return {**part, kind: f"{part[kind][:100].partition(',')[0]},..."}
    return part
