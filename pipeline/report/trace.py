"""Follow one row through every step, from the files of a run."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError
from pipeline.records.chat.tools import as_text
from pipeline.records.folder import OUTCOMES, read_run, step_file
from pipeline.records.last_results import KEPT, KEPT_NOTE, run_of_files
from pipeline.records.parts import result_folders
from pipeline.records.row import LISTS, Record
from pipeline.records.run_files import run_file_lines
from pipeline.report.flow import events, in_order_of_time
from pipeline.report.text import printable


def trace(folder: Path, row_id: str) -> str:
    """Return what each step did to the rows with this id, as `stepmill trace` prints it."""
    latest = read_run(folder)
    run, notes = run_of_files(latest), [KEPT_NOTE] if KEPT in latest else []
    # A position may be typed without its leading zeros.
    for spelling in dict.fromkeys((row_id, row_id.zfill(12) if row_id.isdigit() else row_id)):
        if lines := list(_steps(folder, run, spelling)):
            return printable("\n".join([*notes, *lines]))
    later = " It may not have been written yet." if not run["status"].startswith("done") else ""
    raise ConfigError(f'{folder}: no row has the id "{row_id}".{later}')


def _steps(folder: Path, run: dict[str, Any], row_id: str) -> Iterator[str]:
    records = (
        (step, kind, record)
        for step in run["steps"]
        for kind in OUTCOMES
        for own in result_folders(folder, run)
        for record in _records(own / step_file(step, kind), row_id)
    )
    before: Record = {}
    for _, visits in groupby(events(run, in_order_of_time(run, records)), lambda e: e.step):
        for event in visits:
            yield f"{event.step}: {event.title}"
            record, data = event.record, event.record["user_data"]
            for entry in event.entries:
                yield from [f"  round {entry['round']}:"] if event.entries[1:] else ()
                yield from _parts({k: v for k, v in entry.items() if k not in ("round", "earlier")})
            yield from _parts(
                {f"user_data.{k}": v for k, v in data.items() if before.get(k, ...) != v}
            )
            if event.kind == "post":
                yield from _parts({f"next {name}": record.get(name) for name in LISTS})
        before = data


def _parts(values: Record) -> Iterator[str]:
    for name, value in values.items():
        if name == "trace":
            yield from agent_calls(value)
        elif value not in ([], None):
            yield _line(name, value)


def _line(name: str, value: Any, indent: str = "  ") -> str:
    return f"{indent}{name}: " + as_text(value).replace("\n", f"\n{indent}  ")


def agent_calls(entries: list[Record]) -> Iterator[str]:
    """Yield the lines that show an agent's model and tool calls."""
    for number, entry in enumerate(entries, 1):
        if entry["type"] == "chat":
            yield f"  {number}. chat"
            lines = [(message["role"], message["content"]) for message in entry["messages"]]
            lines += [(key, entry[key]) for key in ("reasoning", "response") if entry.get(key)]
            asked = (call["function"] for call in entry.get("tool_calls", ()))
            lines += [("asks for", f"{call['name']} {call['arguments']}") for call in asked]
        else:
            yield f"  {number}. call {entry['function']} {as_text(entry['arguments'])}"
            result = entry.get("result")
            listed = isinstance(result, list) and result and isinstance(result[0], dict)
            shown = "\n".join(map(as_text, result or ())) if listed else result
            lines = [("result", shown)] if "result" in entry else []
        lines += [("error", entry["error"])] if "error" in entry else []
        yield from (_line(name, value, "     ") for name, value in lines)


def _records(path: Path, row_id: str) -> Iterator[Record]:
    needle = json.dumps(row_id, ensure_ascii=False)[1:-1].encode(errors="backslashreplace")
    for line in run_file_lines(path):
        if needle in line and line.endswith(b"\n"):  # a run may be writing the last one
            try:
                record = json.loads(line)
                if str(record["user_data"].get("id")) == row_id:
                    yield record
            except (ValueError, LookupError, TypeError):
                continue
