"""A run in a few lines: each step's counts, the commonest reasons, and the result files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.records.columns import aligned
from pipeline.records.folder import BAD_LINES, KINDS, step_file
from pipeline.records.last_results import KEPT, KEPT_NOTE
from pipeline.records.parts import PARTS
from pipeline.records.run_files import plain_name
from pipeline.report.cascade import cascade_lines, cascade_warnings
from pipeline.report.flow import blocks_around, in_order_of_file, is_copy
from pipeline.report.measures import measure_lines
from pipeline.report.text import one_line, printable
from pipeline.task.price import money

_COLUMNS = {
    "in": "rows_in",
    "passed": "passed",
    "skipped": "skipped",
    "dropped": "dropped",
    "failed": "failed",
    "out": "rows_out",
    "requests": "requests",
    "cached": "cached",
    "cut": "truncated",
}
_STATUS = {
    "running": "Running.",
    "done": "Done.",
    "done_with_failures": "Done, with failed rows. The same command tries them again.",
    "interrupted": "Interrupted. The same command goes on from here.",
    "stopped": "Stopped. Once the cause is mended, the same command goes on from here.",
    "unfinished": "Not done: run the other shards, and any that broke off again.",
    "killed": "Ended without warning. The same command goes on from here.",
}


def summarise(run: dict[str, Any], folder: Path) -> str:
    """Return the text that ends `stepmill run`, and that `stepmill status` prints."""
    lines = [
        _table(run),
        *cost_lines(run),
        *_batches(run),
        *_tools(run),
        *sample_lines(run),
        *cascade_lines(run),
        *measure_lines(run),
        *_reasons(run),
        "",
        _STATUS.get(run["status"], run["status"]),
    ]
    if left := run.get("parts_left"):
        lines.append(f"Parts left: {left:,}.")
    if run["error"]:
        lines.append(run["error"])
    if KEPT in run:
        lines.append(KEPT_NOTE)
    if run["status"].startswith("done"):
        merge = f"Once all shards are done, run: stepmill merge {folder.parent.parent}"
        if "parts" in run:
            merge = f"That is for this shard's parts. For all, run: stepmill status {folder}"
            folder = folder / PARTS / "*"
        lines += [merge] if "shard" in run else _files(run, folder)
    return printable("\n".join(lines))


def warnings(run: dict[str, Any]) -> Iterator[str]:
    """Yield what is suspicious about a finished run, such as a step that passed no row."""
    if run["bad_lines"]:
        yield f"{run['bad_lines']:,} broken input lines were skipped. They are in {BAD_LINES}."
    if not run["input_rows"]:
        yield f"{run['input_file']} gave no rows."
    *_, last = run["steps"].values()
    if last["rows_out"] < (run["target"] or 0):
        yield f"the input ran out with {last['rows_out']:,} of the {run['target']:,} rows wanted."
    for name, step in run["steps"].items():
        skipped = step.get("skipped", 0)
        if step["rows_in"] and not step["rows_out"] and not blocks_around(run, name):
            yield f'no row came out of step "{name}", so the results are empty.'
        elif step["rows_in"] > skipped == step["rows_out"]:
            yield f'step "{name}" dropped or failed every row that it worked on.'
    yield from cascade_warnings(run)
    for file, export in run.get("exports", {}).items():
        if rows := export["reasoning_left_out"]:
            yield (
                f"the reasoning of {rows:,} rows was left out of {file}. To keep it, give "
                "std.export `reasoning: think` or `reasoning: field`; `omit` silences this."
            )


def sample_lines(run: dict[str, Any]) -> Iterator[str]:
    """Yield for each step with `samples` how many it took, and how many were right."""
    for name, step in run["steps"].items():
        if not (rows := step.get("sampled_rows")):
            continue
        taken = step["samples"]
        line = (
            f"{name}: {taken:,} of {step['samples_max']:,} samples taken, {taken / rows:.1f} a row"
        )
        if "samples_right" in step:
            line += f"; pass rate {step['samples_right'] / taken:.1%}"
        if "until_met" in step:
            line += f"; until held for {step['until_met']:,} of {rows:,} rows"
        if step["rows_out"] and step["completion_tokens"]:
            cost = step["completion_tokens"] / step["rows_out"]
            line += f"; {cost:,.0f} completion tokens for a kept row"
        yield line


def cost_lines(run: dict[str, Any]) -> Iterator[str]:
    """Yield what this run has spent, if any of its steps has a price."""
    if "cost" not in run:
        return
    of = f", of a budget of {money(run['budget'])}" if "budget" in run else ""
    yield f"Cost of this run: {money(run['cost'])}{of}.{unpriced_note(run)}"
    if unconfirmed := run.get("cost_unconfirmed"):
        yield f"Up to {money(unconfirmed)} more may be billed for requests with no reported usage."


def unpriced_note(run: dict[str, Any]) -> str:
    """Return a sentence that names the model steps which a cost leaves out, or nothing."""
    names = [name for name, step in run["steps"].items() if step["model"] and "price" not in step]
    return f" Steps without a price are not counted: {', '.join(names)}." if names else ""


def _table(run: dict[str, Any]) -> str:
    has_when = any("when" in step.get("flow", ()) for step in run["steps"].values())
    columns = {title: key for title, key in _COLUMNS.items() if has_when or key != "skipped"}
    rows = [["step", *columns, *["cost"] * ("cost" in run)]]
    for name in in_order_of_file(run):
        step = run["steps"][name]
        counts = [f"{step[key]:,}" for key in columns.values()]
        if "cost" in run:
            counts.append(money(step["cost"]) if "cost" in step else "-")
        rows.append(["  " * len(blocks_around(run, name)) + name, *counts])
    return aligned(rows)


def _batches(run: dict[str, Any]) -> Iterator[str]:
    for batch in run.get("batches", ()):
        counts = f"{batch['answered']:,} of {batch['requests']:,} requests answered"
        yield f"Open batch {batch['id'] or '(being submitted)'} for {batch['model']}: {counts}"


def _tools(run: dict[str, Any]) -> Iterator[str]:
    for name, step in run["steps"].items():
        made, cached = step.get("tool_calls", 0), step.get("tool_calls_cached", 0)
        if made or cached:
            yield f"{name}: {made:,} tool calls, and {cached:,} cached"


def _reasons(run: dict[str, Any]) -> Iterator[str]:
    lines = [
        f"{name}: {entry['rows']:,} {verb}, as in: {one_line(entry['example'])}"
        for name, step in run["steps"].items()
        for key, verb in (("errors", "failed"), ("reasons", "dropped"))
        for entry in step[key][:3]
        if not is_copy(run, name, entry["example"])
    ]
    yield from ["", *lines] if lines else ()


def _files(run: dict[str, Any], folder: Path) -> Iterator[str]:
    steps = list(run["steps"])
    own = {step_file(step, kind): kind for step in steps for kind in KINDS} | {BAD_LINES: "failed"}
    files, last = {plain_name(name): name for name in run["files"]}, step_file(steps[-1], "post")
    results = [files[name] for name in files if name not in own] + [files.get(last, last)]
    rest = [files[name] for name in files if own.get(name) in ("dropped", "failed")]
    for title, names in (("Results:", results), ("Rows that did not pass:", rest)):
        yield from [title, *(f"  {folder / name}" for name in names)] if names else ()
