"""Functions that drop repeated rows."""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from pipeline import Row, per_stream
from pipeline.errors import RowError
from pipeline.records.values import as_list
from pipeline.task.markers import EmbedStep, FieldName
from pipeline.task.names import read_field
from pp_func.std._text import normalized

DEFAULT_COSINE = 0.9


@per_stream
def dedup(
    rows: Iterator[Row],
    *,
    field: Annotated[str | list[str] | None, FieldName] = None,
    near: Annotated[float, Field(ge=0.3, le=1)] | None = None,
    by: Annotated[str | None, EmbedStep] = None,
) -> Iterator[Row]:
    """Drop a row that repeats an earlier one, ignoring case and spacing.

    The first row stays, and the reason names it. Memory grows with the rows kept: some KB each with
    `near`. An image's path is compared as text, so a copy of the file under another name stays.

    Args:
        field: The value to compare, or a list of them. Default: this step's reply.
        near: Also drop texts that are this similar, from 0.3 to 1: a Jaccard index by MinHash, or
            with `by` a cosine, which defaults to 0.9.
        by: A step with `kind: embed`, to compare by meaning.
    """
    if by:
        yield from _by_meaning(
            dedup(rows, field=field) if field else rows, by, near or DEFAULT_COSINE
        )
        return
    from pipeline.records.similar import SimilarTexts

    first: dict[bytes, Any] = {}
    similar = SimilarTexts(near) if near else None
    for row in rows:
        try:
            text = "\n".join(normalized(read_field(row, name)) for name in as_list(field) or [None])
        except RowError as error:  # raised from here, it would stop the run
            row.drop(error)
            continue
        key = hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:16]
        if key in first:
            row.drop(f'a duplicate of row "{first[key]}"')
        elif similar and (twin := similar.find_or_add(text, str(row.user_data["id"]))):
            row.drop(f'a near duplicate of row "{twin}"')
        else:
            first[key] = row.user_data["id"]
            yield row


def _by_meaning(rows: Iterator[Row], step: str, near: float) -> Iterator[Row]:
    from pipeline.records.vector_index import VectorIndex

    index, kept = None, list[Any]()
    for row in rows:
        try:
            vector = row.vector(step)
        except RowError as error:
            row.drop(error)
            continue
        index = index or VectorIndex(len(vector), near)
        if found := index.find_or_add(vector):
            row.drop(f'a near duplicate of row "{kept[found[0]]}" (cosine {found[1]:.2f})')
        else:
            kept.append(row.user_data["id"])
            yield row
