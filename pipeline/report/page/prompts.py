"""A step's prompt as it was sent, where the files tell, and else in its raw form."""

from pipeline.errors import RowError
from pipeline.records.chat.asking import IMAGE, user_turn
from pipeline.records.chat.model import MediaPart
from pipeline.records.row import Record, Row
from pipeline.records.values import as_list
from pipeline.report.page.blocks import Block, block
from pipeline.task.imports import is_dotted_path
from pipeline.task.labels import with_suffix
from pipeline.task.template import Template


def prompt_blocks(step: str, entry: Record, mid: Record | None) -> list[Block]:
    """Return the rendered prompt, or the template and its query items if it can't be rebuilt."""
    raw, items = entry.get("prompt_raw"), as_list(entry.get("query_items"))
    if not isinstance(raw, str):
        unrecorded = "response" in entry and not entry.keys() & {"messages", "trace"}
        return [block("", "The prompt was not recorded.", "note")] if unrecorded else []
    is_function, suffix = is_dotted_path(raw), entry.get("prompt_suffix")
    pieces = None if is_function else _rendered(raw, items, step, mid)
    if pieces is None:
        label = "Prompt function" if is_function else "Prompt template"
        numbered = (block(f"Query item {n}", item, "prompt") for n, item in enumerate(items, 1))
        end = [block("Added to the prompt", suffix, "prompt")] if suffix else []
        return [block(label, raw, "prompt"), *numbered, *end]
    if suffix:
        pieces[-1] = with_suffix(pieces[-1], suffix)
    images = [MediaPart("images")] * len(as_list(entry.get("images")))
    parts = user_turn(pieces, images).parts
    if IMAGE.join(pieces).count(IMAGE) != len(images):
        parts = [part for part in parts if isinstance(part, str)]
    text = "".join(part if isinstance(part, str) else IMAGE for part in parts)
    return [block("Prompt", text, "prompt")] if text else []


def _rendered(raw: str, items: list[object], step: str, mid: Record | None) -> list[str] | None:
    """Only the mid record has the fields as they were: functions change them afterwards."""
    row = Row({})
    if mid:
        history = {name: entry for name, entry in mid["history"].items() if name != step}
        row = Row(mid["user_data"], history)
    row.query_items = items
    try:
        return Template(raw).render_split(row, IMAGE)
    except (RowError, ValueError):
        return None
