"""Tally the notes that exported rows leave, for `dataset_info.json`, `run.json` and the card."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from pipeline.records.codec import to_line
from pipeline.records.row import MEDIA, Record

DATASET_INFO = "dataset_info.json"  # LLaMA-Factory finds and reads a file by its entry there
_OPENAI_TAGS = {
    "role_tag": "role",
    "content_tag": "content",
    "user_tag": "user",
    "assistant_tag": "assistant",
    "system_tag": "system",
}


class Tally(NamedTuple):
    """What a run has exported."""

    entries: dict[str, Record]  # the content of dataset_info.json
    exports: dict[str, Record]  # by file: its format, its split and its counts


def llama_factory_entry(line: Record, *, has_calls: bool) -> Record:
    """Return how LLaMA-Factory reads this exported line."""
    columns = {kind: name for kind in MEDIA for name in (kind, kind[:-1]) if name in line}
    columns["messages"] = "messages" if "messages" in line else "conversations"
    columns |= {"tools": "tools"} if "tools" in line else {}
    entry = {"formatting": "sharegpt", "columns": columns}
    if "messages" not in line:
        return entry
    if has_calls or "tools" in line:  # its ShareGPT reader knows no `tool_calls`
        return entry | {"formatting": "openai", "tags": _OPENAI_TAGS | {"observation_tag": "tool"}}
    return entry | {"tags": _OPENAI_TAGS}


def tally(lines: Iterable[bytes]) -> Tally:
    """Merge the rows' notes: a file has a column if any of its rows has."""
    result = Tally({}, {})
    for line, rows in Counter(lines).items():
        note = json.loads(line)
        if facts := note.pop("export", None):  # shards of earlier versions have none
            left_out = rows if facts.pop("reasoning_left_out", False) else 0
            counts = result.exports.setdefault(
                note["file_name"], facts | {"rows": 0, "reasoning_left_out": 0}
            )
            counts["rows"] += rows
            counts["reasoning_left_out"] += left_out
        if "formatting" in note:
            _merge(result.entries, note)
    return result


def notes_of(info: Path, exports: dict[str, Record]) -> Iterator[bytes]:
    """Yield lines whose `tally` is a finished run's `dataset_info.json` and its `exports`."""
    entries = json.loads(info.read_bytes()).values() if info.exists() else ()
    yield from map(to_line, entries)
    for file, counts in exports.items():
        facts = {key: counts[key] for key in counts if key not in ("rows", "reasoning_left_out")}
        left_out = counts["reasoning_left_out"]
        for is_left_out, rows in (True, left_out), (False, counts["rows"] - left_out):
            note = {"file_name": file, "export": facts | {"reasoning_left_out": is_left_out}}
            yield from repeat(to_line(note), rows)


def _merge(entries: dict[str, Record], entry: Record) -> None:
    name = Path(entry["file_name"]).stem
    if entries.get(name, entry)["file_name"] != entry["file_name"]:
        name = entry["file_name"].replace(".", "_")
    known = entries.get(name, entry)
    columns = known["columns"] | entry["columns"]
    entries[name] = (entry if entry["formatting"] == "openai" else known) | {"columns": columns}
