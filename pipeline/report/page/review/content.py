"""A row's content: the fields and replies that are shown for review, and the key they give it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.media.item import Unusable
from pipeline.media.locate import locate
from pipeline.records.remote import StorageError
from pipeline.records.row import Record
from pipeline.records.stored import file_digest
from pipeline.records.values import as_list
from pipeline.report.page.blocks import Block, block, media_blocks
from pipeline.report.page.chats import call_blocks, message_blocks
from pipeline.report.page.entries import trace_blocks
from pipeline.report.page.timeline import image_fields
from pipeline.report.page.values import entry_of
from pipeline.report.page.views import field_blocks, result_field

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class Part(NamedTuple):
    """A field of a row, or a piece of one step's reply."""

    name: str  # as a task would write it: `question`, `judge` or `judge.score`
    value: Any
    kind: str = "field"  # or "response", "parsed", or another key of the history entry
    step: str = ""


def parts_of(record: Record, inputs: set[str]) -> list[Part]:
    """Return all that could be shown of a row. A field that only copies a reply is left out."""
    data, history = record["user_data"], record["history"]
    replies = [part for step in history for part in _reply_parts(step, record)]
    copies = [_bare(part.value) for part in replies]
    copies += [entry["parsed"] for step in history if "parsed" in (entry := entry_of(record, step))]
    given, made = [], []
    for name, value in data.items():
        part = Part(f"user_data.{name}" if name in history else name, value)
        if name in inputs and name != "id":
            given.append(part)
        elif name != "id" and _bare(value) not in copies:
            made.append(part)
    return [*given, *replies, *made]


def _bare(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _reply_parts(step: str, record: Record) -> Iterator[Part]:
    entry = entry_of(record, step)
    if "appended_to" in entry or ("trace" in entry and result_field(entry) in record["user_data"]):
        return  # a field holds the same
    calls = "tool_turns" if "tool_turns" in entry else "trace" if "trace" in entry else "tool_calls"
    for kind in (calls, "reasoning"):
        if entry.get(kind):
            yield Part(f"{step}.{kind}", entry[kind], kind, step)
    if isinstance(parsed := entry.get("parsed"), dict):
        yield from (Part(f"{step}.{key}", value, "parsed", step) for key, value in parsed.items())
    elif (response := entry.get("response")) is not None and (
        response or calls != "tool_calls" or calls not in entry
    ):
        yield Part(step, response, "response", step)


def content_of(parts: list[Part]) -> Record:
    """Return the parts by name, as a label stores them."""
    content: Record = {}
    for part in parts:  # a parsed reply may have a key such as `reasoning` as well
        name = f"{part.step}.parsed{part.name.removeprefix(part.step)}"
        content[name if part.name in content else part.name] = part.value
    return content


def key_of(content: Record) -> str:
    """Return the hash under which labels are kept. It is part of the format of labels.jsonl."""
    return hashlib.sha256(_canonical(content).encode()).hexdigest()[:32]


def media_digest(blocks: list[Block], roots: list[Path]) -> str:
    """Return a hash of the image files that these blocks show, or nothing if there are none."""
    digests = []
    for source in (one["source"] for one in blocks if "source" in one):
        with suppress(Unusable, OSError, StorageError, ValueError):
            if not source.startswith(("data:", "file://")):
                digests.append(file_digest(locate(source, roots)[0]))
    return key_of({"images": sorted(set(digests))}) if digests else ""


def blocks_of(parts: list[Part]) -> list[Block]:
    """Return the blocks that show these parts, the images first."""
    images = image_fields({part.name: part.value for part in parts if part.kind == "field"})
    blocks = media_blocks("images", images)
    for part in parts:
        if not (part.value and all(item in images for item in as_list(part.value))):
            blocks += _blocks(part)
    return blocks


def _blocks(part: Part) -> list[Block]:
    name, value, kind, step = part
    if kind in ("field", "parsed"):
        return field_blocks(name, value, "prompt" if kind == "field" else "reply")
    if kind == "tool_calls":
        return list(call_blocks(value))
    if kind in ("tool_turns", "trace"):
        return list(message_blocks(value) if kind == "tool_turns" else trace_blocks(value))
    label, style = (step, "reply") if kind == "response" else ("Reasoning", "folded")
    samples = as_list(value)
    return [
        block(f"{label} {number}" if samples[1:] else label, sample, style)
        for number, sample in enumerate(samples, 1)
        if sample is not None
    ]
