"""The function that cuts documents into passages."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from pipeline import Drop, Row, per_row
from pipeline.errors import ConfigError, RowError
from pipeline.records.chunking import chunk_spans
from pipeline.task.markers import FieldName, adds_fields, checked_by
from pipeline.task.names import read_field

_SIZE = 2000


def _check(size: int = _SIZE, overlap: int | None = None, **_: Any) -> None:
    if overlap is not None and overlap >= size:
        raise ConfigError(f"overlap ({overlap}) must be less than size ({size}).")


@adds_fields("text", "chunk", "start", "end")
@per_row
@checked_by(_check)
def chunk(
    row: Row,
    *,
    field: Annotated[str, FieldName] = "text",
    size: Annotated[int, Field(ge=1)] = _SIZE,
    overlap: Annotated[int, Field(ge=0)] | None = None,
) -> Iterator[Row]:
    """Make a row of each passage of a text, cut at headings, else paragraphs, else sentences.

    The passage takes the place of `field`, and equals `text[start:end]`. The row gains `start`,
    `end` and `chunk`, which counts from 0.

    Args:
        field: The field with the text.
        size: The most characters in a passage.
        overlap: The most characters that repeat the passage before. Default: a tenth of `size`.
    """
    overlap = size // 10 if overlap is None else overlap
    _check(size, overlap)
    text = read_field(row, field)
    if text is None and "page" in row.user_data:
        raise RowError("the page has no text. It may be a scan: run OCR, or send its image")
    if not isinstance(text, str):
        raise RowError(
            f"{field} is not text, but {'null' if text is None else type(text).__name__}"
        )
    if not text.strip():
        raise Drop(f"{field} is empty")
    # A reply or a nested value has no field of its own to take the place of.
    named = (name for name, value in row.user_data.items() if value is text)
    target = field if field in row.user_data else next(named, "text")
    for number, (start, end) in enumerate(chunk_spans(text, size, overlap)):
        child = row.copy()
        child.user_data |= {target: text[start:end], "chunk": number, "start": start, "end": end}
        child.user_data["id"] = f"{row.user_data.get('id')}-{number}"
        child.query_items = [child.user_data[target]]
        yield child
