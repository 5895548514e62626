"""What the top of the page says of one run: its steps, tokens, cost and reasons."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.records.last_results import KEPT, KEPT_NOTE
from pipeline.report.cascade import cascade_lines
from pipeline.report.flow import REASON_FIELD, describe_flow, flow_of, in_order_of_file
from pipeline.report.measures import measures_of
from pipeline.report.page.blocks import text_of
from pipeline.report.page.files import COUNTS
from pipeline.report.page.review.session import reviewed
from pipeline.report.page.sample import KINDS_SHOWN
from pipeline.report.page.scan import RunScan
from pipeline.report.page.values import digest
from pipeline.report.summary import cost_lines, sample_lines, warnings
from pipeline.task.price import Price


def overview(scan: RunScan, prices: dict[str, Price]) -> dict[str, Any]:
    """Return a run's counts, cost and reasons, as the page's script takes them."""
    files, run = scan.files, scan.files.run
    notes = [text[0].upper() + text[1:] for text in warnings(run)] if files.finished else []
    if KEPT in run:
        notes.append(f"{KEPT_NOTE} This page shows that run.")
    if files.ends_only and files.finished:
        notes.append(
            "This run has no files of its earlier steps (step_files: last). Its charts count each "
            "row where it ended, and a prompt that names fields is shown as a template."
        )
    return {
        "task": Path(run["task"]).stem,
        "folder": str(files.folder),
        "status": run["status"],
        "error": text_of(run["error"] or "")[:2000],
        "input_file": run["input_file"],
        "input_rows": run["input_rows"],
        "notes": notes,
        "samples": [*sample_lines(run), *cascade_lines(run), *cost_lines(run)],
        "steps": [_step(run, name, prices) for name in in_order_of_file(run)],
        "measures": list(map(_measure, measures_of(run))),
        "review": reviewed(files),
        "reasons": list(_reasons(scan)),
    }


def _step(run: dict[str, Any], name: str, prices: dict[str, Price]) -> dict[str, Any]:
    step = run["steps"][name]
    own = Price(*step["price"]) if "price" in step else None
    price = prices.get(step.get("model") or "") or own
    return {
        "name": name,
        "label": step.get("label") or name,
        "model": step.get("model"),
        "flow": text_of(describe_flow(run, name)),
        "inner": "block" in flow_of(run, name),
        "members": flow_of(run, name).get("steps", []),
        "skipped": step.get("skipped", 0),
        "price": price,
        "cost": price and price.cost(step["prompt_tokens"], step["completion_tokens"]),
        **{key: step[key] for key in COUNTS},
    }


def _measure(entry: dict[str, Any]) -> dict[str, Any]:
    """The confusion table goes as a list, since a label may be any text."""
    table = entry.get("confusion") or {}
    cells = [[gold, label, rows] for gold in table for label, rows in table[gold].items()]
    names = ("step", "title", "figure", "range", "rows", "left_out", "gold")
    return {name: entry[name] for name in names} | {"confusion": cells}


def _reasons(scan: RunScan) -> Iterator[dict[str, Any]]:
    for step in scan.files.steps:
        for outcome in REASON_FIELD:
            where = {"step": step, "outcome": outcome}
            known = scan.reasons.get((step, outcome), {})
            ranked = sorted(known.items(), key=lambda item: -item[1].rows)
            for kind, reason in ranked[:KINDS_SHOWN]:
                yield where | {
                    "reason": str(digest(kind)),
                    "example": text_of(reason.label()[:300]),
                    "rows": reason.rows,
                }
            rest = sum(reason.rows for _, reason in ranked[KINDS_SHOWN:])
            if rest := rest + scan.unlisted.get((step, outcome), 0):
                yield where | {"reason": None, "example": "Other reasons", "rows": rest}
