"""A run's measures, as the summary and the report state them."""

import json
from collections.abc import Collection, Iterator
from typing import Any

_LEFT_OUT = ("failed", "dropped")
_SHOWN = 3


def measures_of(run: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield each measure's entry in `run.json`, with its step and its figures as text."""
    for step, counts in run["steps"].items():
        for name, entry in counts.get("measures", {}).items():
            kind = "accuracy" if entry["gold"] else "mean"
            form = (
                "{:.1%}"
                if entry["gold"]
                else "{:,.0f}"
                if abs(entry[kind] or 0) >= 1e4
                else "{:.4g}"
            )
            left_out = [f"{entry[key]:,} {key} before it" for key in _LEFT_OUT if entry[key]]
            if rows := entry["unmeasured"]:
                left_out.append(f"{rows:,} without a {'gold value' if entry['gold'] else 'number'}")
            yield entry | {
                "step": step,
                "title": f"{kind} of {name}"
                + (f" against {entry['gold']}" if entry["gold"] else ""),
                "figure": "unknown" if entry[kind] is None else form.format(entry[kind]),
                "range": " to ".join(map(form.format, entry["interval"] or ())),
                "left_out": ", ".join(left_out),
            }


def measure_lines(run: dict[str, Any]) -> Iterator[str]:
    """Yield a line for each measure, with its interval and the rows that it leaves out."""
    for one in measures_of(run):
        interval = f" (95% interval {one['range']})" if one["range"] else ""
        rows = f"{one['rows']:,} row{'s' * (one['rows'] != 1)}"
        left_out = f"; not counted: {one['left_out']}" if one["left_out"] else ""
        yield f"{one['step']}: {one['title']} is {one['figure']}{interval} over {rows}{left_out}"
        table = one.get("confusion") or {}
        given = {label for row in table.values() for label in row}
        if given and given.isdisjoint(table) and one["rows"] > 1:
            yield (
                f"  No value is among the gold labels. The values are {_some(given)}, and "
                f"{one['gold']} has {_some(table)}. If they mean the same, spell them alike."
            )


def _some(labels: Collection[str]) -> str:
    shown = (json.dumps(label[:30], ensure_ascii=False) for label in sorted(labels)[:_SHOWN])
    return ", ".join(shown) + " and others" * (len(labels) > _SHOWN)
