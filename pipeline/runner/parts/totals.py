"""The `run.json` of a run in parts, from those of its parts."""

from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError
from pipeline.records import journal
from pipeline.records.card import CARD, SPARE_CARD
from pipeline.records.folder import current_run, read_run
from pipeline.records.parts import part_folder
from pipeline.runner.parts.marks import read_mark
from pipeline.runner.stats.counts import MONEY, add_amounts, add_bought, add_up, add_up_runs

Report = dict[str, Any]  # what a `run.json` holds
_BOUGHT = {"requests": "cached", "tool_calls": "tool_calls_cached"}  # and its key if not


def add_parts(first: Report, others: list[Report]) -> Report:
    """Return `first` with the counts, costs and files of the others added."""
    reports = [first, *others]
    whole = first | add_up_runs(reports, MONEY)
    whole["files"] = sorted({name for run in reports for name in run["files"]} - {CARD, SPARE_CARD})
    exports: dict[str, Report] = {}
    for run in reports:
        for file, facts in run.get("exports", {}).items():
            exports[file] = add_up([exports[file], facts]) if file in exports else facts
    return whole | ({"exports": dict(sorted(exports.items()))} if exports else {})


def done_status(run: Report) -> str:
    """Return the status of a run whose parts have all finished."""
    has_failed = any(step["rows_failed"] for step in run["steps"].values())
    return "done_with_failures" if has_failed else "done"


def as_skipped(run: Report, blank: Report) -> Report:
    """Return what a finished part would report if it ran again: nothing bought, and all cached."""
    steps = {}
    for name, step in run["steps"].items():
        counts = {key: value for key, value in step.items() if key not in (*MONEY, "price")}
        for bought, cached in _BOUGHT.items():
            if bought in step:
                counts |= {bought: 0, cached: step.get(cached, 0) + step[bought]}
        steps[name] = blank["steps"][name] | counts | {"new_tokens": 0}
    return {key: value for key, value in run.items() if key not in MONEY} | {"steps": steps}


def with_purchases(run: Report, earlier: Report) -> Report:
    """Return a part's report, with what an earlier run of it in this command has bought."""
    steps = {name: add_bought(step, earlier["steps"][name]) for name, step in run["steps"].items()}
    return add_amounts(run, earlier, MONEY) | {"steps": steps}


def gather(save_dir: Path, blank: Report) -> Report:
    """Add up the parts that `blank` names, as their folders show them. Shards write those."""
    reports, left = {}, 0
    for name in blank["parts"]:
        mark = read_mark(folder := part_folder(save_dir, name))
        if mark and mark.run:
            reports[name] = mark.run
            continue
        left += 1
        try:
            if journal.is_locked(folder):
                reports[name] = read_run(folder)
        except ConfigError:  # it has only just begun
            continue
    # A part that has just begun may still have the report of another task.
    reports = {n: run for n, run in reports.items() if run["steps"].keys() == blank["steps"].keys()}
    whole = add_parts(blank, list(reports.values())) | {"parts": list(reports), "parts_left": left}
    return whole | {"status": "unfinished" if left else done_status(whole)}


def live_run(folder: Path) -> Report:
    """As `current_run`, and with the counts of this moment while shards are running parts."""
    run = current_run(folder)
    if "before_shards" not in run:
        return run
    whole = gather(folder, run["before_shards"])
    return whole | {"status": run["status"]} if whole["parts_left"] else whole
