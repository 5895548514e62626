"""Format a preview: each row's prompts, replies and outcome, and an estimate for the full run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.errors import cut_short
from pipeline.records.folder import OUTCOMES, step_file
from pipeline.records.readers import read_good_rows
from pipeline.records.reply import is_truncated
from pipeline.records.row import Record
from pipeline.records.run_files import find_run_file
from pipeline.records.values import as_list
from pipeline.report.cascade import cascade_warnings
from pipeline.report.flow import events
from pipeline.report.measures import measure_lines
from pipeline.report.summary import sample_lines, unpriced_note
from pipeline.report.text import duration, printable
from pipeline.report.trace import agent_calls
from pipeline.task.price import Price, money

_MOST_PER_STEP = 10


def show_preview(run: dict[str, Any]) -> str:
    """Return the text that `stepmill preview` prints."""
    blocks = [block for step in run["steps"] for block in _step(run, step)]
    figures = [*sample_lines(run), *measure_lines(run)]
    return printable("\n\n".join([*blocks, *figures, "\n".join(_estimate(run))]))


def _step(run: dict[str, Any], step: str) -> Iterator[str]:
    folder = Path(run["save_dir"])
    paths = {k: path for k in OUTCOMES if (path := find_run_file(folder / step_file(step, k)))}
    ends = list(events(run, ((step, k, r) for k in paths for r in read_good_rows(paths[k]))))
    for event in ends[:_MOST_PER_STEP]:
        lines = [f"== {step}, row {event.record['user_data'].get('id')}: {event.title}"]
        for entry in event.entries:
            lines += [f"round {entry['round']}:"] if event.entries[1:] else []
            lines += agent_calls(entry.get("trace", []))
            exchange = (f"{label}: {text}" for label, text in _exchange(entry))
            lines += [text.replace("\n", "\n    ") for text in exchange]
        yield "\n".join(lines)
    if len(ends) > _MOST_PER_STEP:
        yield f"== {step}: {len(ends) - _MOST_PER_STEP:,} more rows are in {folder}"


def _exchange(entry: Record) -> Iterator[tuple[str, Any]]:
    sent = () if "trace" in entry else entry.get("messages", ())
    for message in (*sent, *entry.get("tool_turns", ())):
        content = message["content"]
        if isinstance(content, list):
            content = "".join(p["text"] if "text" in p else f"[{p[p['type']]}] " for p in content)
        if content or not message.get("tool_calls"):
            yield "prompt" if message["role"] == "user" else message["role"], content
        yield from _calls(message.get("tool_calls"))
    for label, field in (("thinking", "reasoning"), ("reply", "response")):
        values = entry.get(field)
        yield from (
            (label, v) for v in (values if isinstance(values, list) else [values]) if v is not None
        )
    yield from (("result", text) for text in entry.get("results", ())[:-1])
    yield from () if "tool_turns" in entry else _calls(entry.get("tool_calls"))
    for label in ("answer", "score", "scores", "feedback", "probabilities", "answered_by", "error"):
        if entry.get(label) not in (None, ""):
            yield label, entry[label]
    if "dimensions" in entry:
        yield "vector", f"{entry['dimensions']} numbers"
    for reason in dict.fromkeys(filter(is_truncated, as_list(entry.get("finish_reason")))):
        yield "note", cut_short(None, str(reason))


def _calls(calls: Any) -> Iterator[tuple[str, str]]:
    for call in calls or ():
        if isinstance(call, dict):
            yield "calls", f"{call['function']['name']} {call['function']['arguments']}"
        else:  # those of one sample
            yield from _calls(call)


def _estimate(run: dict[str, Any]) -> Iterator[str]:
    if not run["input_rows"]:
        yield "The input has no rows."
        return
    scale, steps = run["whole_rows"] / run["input_rows"], list(run["steps"].values())

    def whole(*names: str) -> float:
        return float(sum(step[name] for step in steps for name in names) * scale)

    yield (
        f"All {run['whole_rows']:,} rows would take about "
        f"{whole('requests', 'cached'):,.0f} requests, {whole('prompt_tokens'):,.0f} prompt tokens "
        f"and {whole('completion_tokens'):,.0f} completion tokens."
    )
    if "cost" in run:
        cost = sum(
            Price(*step["price"]).cost(step["prompt_tokens"], step["completion_tokens"])
            for step in steps
            if "price" in step
        )
        yield (
            f"Cost: about {money(cost * scale)} for all rows; this preview has spent "
            f"{money(run['cost'])}.{unpriced_note(run)}"
        )
    if seconds := whole("model_seconds"):
        best = seconds / min(run["at_once"], run["whole_rows"])
        worst = seconds / min(run["at_once"], run["input_rows"])
        yield (
            f"Time: {duration(best)} if the model answers {run['at_once']} requests at once as "
            f"fast as these; {duration(worst)} if it can take no more at once than it did here."
        )
    if not all(step["rows_in"] > step["skipped"] for step in steps):
        yield "Steps that no row reached are not counted. Try more rows with -n."
    if any("cascade" in step for step in steps):
        yield "A cascade saves little on a few rows, so the full run may take less than that."
    yield from cascade_warnings(run)
    yield "The replies are in the journal, so the full run will not ask for them again."
