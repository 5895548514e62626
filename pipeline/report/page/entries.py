"""Show one step's history entry as blocks: its prompt, trace, replies and other values."""

from collections.abc import Iterator
from typing import Any

from pipeline.records.reply import INPUT_CUT
from pipeline.records.row import MEDIA, Record
from pipeline.records.values import as_list
from pipeline.report.page.blocks import Block, block, media_blocks, text_of
from pipeline.report.page.chats import call_blocks, message_blocks
from pipeline.report.page.prompts import prompt_blocks
from pipeline.report.page.values import replies

_DRAWN = {*MEDIA, "prompt_raw", "query_items", "response", "finish_reason", "reasoning"}
_DRAWN |= {"parsed", "trace", "messages", "round", "earlier", "tool_turns", "multi_turn"}
_DRAWN |= {"tool_calls", "probabilities", "confidence", "answered_by", "prompt_suffix"}
_LABELS_SHOWN = 8


def entry_blocks(step: str, entry: Record, mid: Record | None) -> Iterator[Block]:
    """Yield the blocks of a history entry. `mid` is the row's record before the functions."""
    for kind in MEDIA:
        yield from media_blocks(kind, as_list(entry.get(kind)))
    messages = as_list(entry.get("messages"))
    if messages and not entry.get("trace"):
        yield from message_blocks(messages)  # the whole request, which ends with the prompt
    else:
        yield from prompt_blocks(step, entry, mid)
        yield from [block("messages", messages, "folded")] if messages else ()
    yield from trace_blocks(entry.get("trace"))
    yield from message_blocks(entry.get("tool_turns"))
    answers, thoughts = replies(entry), as_list(entry.get("reasoning"))
    scores = as_list(entry.get("score"))
    ends = as_list(entry.get("finish_reason"))
    for n, (reply, cut) in enumerate(answers):
        number = f" {n + 1}" if len(answers) > 1 else ""
        if any(thoughts[n : n + 1]):
            yield block(f"Reasoning{number}", thoughts[n], "folded")
        number += f", score {scores[n]}" if len(scores) == len(answers) else ""
        yield block(f"Reply{number}", reply, "reply") | ({"cut": _cut(ends[n])} if cut else {})
    if "tool_turns" not in entry:
        yield from call_blocks(entry.get("tool_calls"))
    yield from _label_blocks(entry)
    if ends == [INPUT_CUT]:
        yield block("", "The text was too long, so the model read only its start.", "note")
    if "parsed" in entry:
        yield block("Parsed", entry["parsed"], "code")
    for name, value in entry.items():
        if name not in _DRAWN and value not in (None, []):
            yield block(name, value, "folded")


def trace_blocks(trace: Any) -> Iterator[Block]:
    """Yield an agent's model and tool calls, numbered."""
    for turn, event in enumerate(as_list(trace), 1):
        yield from (one | {"turn": turn} for one in _event(event))


def _label_blocks(entry: Record) -> Iterator[Block]:
    given = entry.get("probabilities")
    if isinstance(given, dict) and all(
        type(p) in (int, float) and 0 <= p <= 1 for p in given.values()
    ):
        likeliest = sorted(given.items(), key=lambda item: -item[1])[:_LABELS_SHOWN]
        shares = [[text_of(label)[:200], share] for label, share in likeliest]
        yield block("Probabilities", given, "shares") | {"shares": shares}
    elif given is not None:
        yield block("probabilities", given, "folded")
    for name in ("confidence", "answered_by"):
        if entry.get(name) is not None:
            yield block(name, entry[name])


def _cut(finish_reason: Any) -> str:
    return "cut at max_tokens" if finish_reason == "length" else f"cut: {text_of(finish_reason)}"


def _event(event: Any) -> Iterator[Block]:
    kind = event.get("type") if isinstance(event, dict) else None
    if kind == "chat":
        yield from message_blocks(event.get("messages"))
        if event.get("reasoning"):
            yield block("Reasoning", event["reasoning"], "folded")
        if event.get("response"):
            yield block("Model", event["response"], "reply")
        if event.get("tool_calls"):
            yield block("Tool calls", event["tool_calls"], "folded")
    elif kind == "call":
        yield block(f"Call {text_of(event.get('function'))}", event.get("arguments"), "call")
        if "error" in event:
            yield block("Error", event["error"], "error")
        else:
            yield block("Result", event.get("result"), "code")
    else:
        yield block("Event", event, "code")
