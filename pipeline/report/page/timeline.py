"""Build a row's timeline: what its input held, and what each step sent, got and changed."""

import re
from collections.abc import Iterator
from typing import Any

from pipeline.records.reasons import reason_kind
from pipeline.records.row import MEDIA, UNANSWERED, Record
from pipeline.records.values import as_list
from pipeline.report.flow import REASON_FIELD, blocks_around, flow_of, rounds_of
from pipeline.report.page import values
from pipeline.report.page.blocks import Block, block, media_blocks, text_of
from pipeline.report.page.charts import Charts
from pipeline.report.page.entries import entry_blocks
from pipeline.report.page.files import RecordLocation
from pipeline.report.page.scan import RowEnd, RunScan
from pipeline.report.page.views import field_blocks, result_field

Timeline = dict[str, Any]

_IMAGE = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif|heic)$", re.IGNORECASE)
_EARLIER_STEPS = 20


def timeline(
    scan: RunScan, charts: Charts, end: RowEnd, locations: list[RecordLocation]
) -> Timeline | None:
    """Return the timeline of a row from its records, or None if they were overwritten."""
    found = {
        (p.step, p.kind == "mid"): r for p in reversed(locations) if (r := scan.files.fetch(p))
    }
    last = found.get((end.location.step, end.location.kind == "mid"))
    if not last:
        return None  # a run rewrote the file meanwhile
    steps = scan.files.steps[: scan.files.steps.index(end.location.step) + 1]
    first = next(iter(found.values()))
    inputs = scan.fields.inputs
    all_input = scan.fields.mid_is_input and (steps[0], True) in found
    data = {
        name: value
        for name, value in first["user_data"].items()
        if name in inputs or name == "id" or not inputs or all_input
    }
    if result := result_field(values.entry_of(first, steps[0])):
        data.pop(result, None)  # the first step made it, so it is no input
    stages: list[dict[str, Any]] = [{"step": None, "blocks": list(input_blocks(data))}]
    earlier = [name for name in first["history"] if name not in scan.files.steps]
    for step in earlier[-_EARLIER_STEPS:]:
        blocks = list(entry_blocks(step, values.entry_of(first, step), None))
        stages.append({"step": step[:200], "earlier": True, "blocks": blocks})
    bins: list[str] = []
    for step in steps:
        mid, post = found.get((step, True)), found.get((step, False))
        entry = values.entry_of(mid or post or last, step)
        blocks = [*_earlier_rounds(entry), *entry_blocks(step, entry, mid)]
        has_ended = step == end.location.step and end.outcome != "passed"
        if not (entry or has_ended) and _may_skip(scan.files.run, step):
            blocks.append(block("", "Skipped", "note"))
        if post and result_field(entry) in post["user_data"]:
            blocks = []  # that field's view shows the same
        if post:
            blocks += _changes(step, entry, data, post)
            data = post["user_data"]
        stages.append({"step": step, "blocks": blocks})
        bins += charts.bins_of(step, entry, post)
    if end.outcome != "passed":
        stages[-1]["blocks"] = [*blocks, *_pending(last)]
    why = str(last.get(REASON_FIELD[end.outcome])) if end.outcome in REASON_FIELD else ""
    return {
        "id": text_of(values.row_id(last))[:200],
        "outcome": end.outcome,
        "step": end.location.step,
        "why": text_of(why[:2000]),
        "reason": str(values.digest(reason_kind(why))),
        "cut": any(map(values.has_cut_reply, found.values())),
        "bins": sorted({*bins, *charts.bins_of("", {}, last)}),
        "stages": stages,
    }


def _earlier_rounds(entry: Record) -> Iterator[Block]:
    for past in rounds_of(entry)[:-1][-_EARLIER_STEPS:]:
        yield block(f"Reply in round {text_of(past.get('round'))}", past.get("response"), "reply")


def _may_skip(run: dict[str, Any], step: str) -> bool:
    """Whether a row without this step's history entry has skipped it."""
    is_conditional = any("when" in flow_of(run, s) for s in (step, *blocks_around(run, step)))
    return is_conditional and bool(run["steps"][step].get("model"))


def image_fields(data: Record) -> list[str]:
    """Return the images that a row's fields name."""
    images: dict[str, None] = {}
    for name, value in data.items():
        for item in as_list(value):
            if isinstance(item, str) and item and (name in ("image", "images") or _is_image(item)):
                images[item] = None
    return list(images)


def input_blocks(data: Record) -> Iterator[Block]:
    """Yield the images that these fields name, and then the fields."""
    yield from media_blocks("images", image_fields(data))
    for name, value in data.items():
        yield from field_blocks(name, value, "data") if name != "id" else ()


def _is_image(text: str) -> bool:
    return text.startswith("data:image/") or (len(text) < 1000 and bool(_IMAGE.search(text)))


def _changes(step: str, entry: Record, before: Record, post: Record) -> Iterator[Block]:
    response = values.entry_of(post, step).get("response")
    if response is not None and text_of(response) != text_of(entry.get("response")):
        yield block("Reply as the step kept it", response, "reply")
    after = post["user_data"]
    for name, value in after.items():
        # As text, because NaN does not equal itself.
        if name not in before or (before[name] != value and repr(before[name]) != repr(value)):
            yield from field_blocks(name, value, "set")
    if removed := [name for name in before if name not in after]:
        yield block("", f"Removed: {', '.join(removed)}", "note")


def _pending(record: Record) -> Iterator[Block]:
    """What the row held for a request that it never made, or that failed."""
    if isinstance(asked := record.get(UNANSWERED), dict):
        for kind in MEDIA:
            yield from media_blocks(kind, as_list(asked.get(kind)))
        yield from [block("System", asked["system"], "prompt")] if "system" in asked else ()
        if "text" in asked:
            yield block("Prompt", asked["text"], "prompt")
            return
        yield block("Prompt template", asked.get("prompt_raw", ""), "prompt")
    for kind in MEDIA:
        yield from media_blocks(kind, as_list(record.get(kind)))
    for n, item in enumerate(as_list(record.get("query_items")), 1):
        yield block(f"Unsent query item {n}", item, "folded")
