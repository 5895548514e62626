"""The function that picks hard negatives, for training retrievers and rerankers."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from pipeline import Row, per_stream
from pipeline.errors import ConfigError, RowError
from pipeline.records.overlap import words_of
from pipeline.records.values import as_list
from pipeline.task.markers import EmbedStep, FieldName, NewField, adds_fields, checked_by
from pipeline.task.names import read_field

_CANDIDATES_FOR_EACH = 20


def _check(by: str | None = None, query_by: str | None = None, **_: Any) -> None:
    if bool(by) != bool(query_by):
        raise ConfigError(
            "by and query_by go together: the steps that embed the passage and the query."
        )


@adds_fields("negative_ids")
@per_stream
@checked_by(_check)
def negatives(
    rows: Iterator[Row],
    *,
    query: Annotated[str, FieldName] = "question",
    field: Annotated[str, FieldName] = "text",
    answer: Annotated[str | list[str] | None, FieldName] = None,
    count: Annotated[int, Field(ge=1)] = 3,
    max_ratio: Annotated[float, Field(gt=0)] | None = 0.95,
    by: Annotated[str | None, EmbedStep] = None,
    query_by: Annotated[str | None, EmbedStep] = None,
    to: Annotated[str, NewField] = "negatives",
) -> Iterator[Row]:
    """Give each row hard negatives: passages of other rows that only seem to answer its query.

    Near copies of the right passage or of another negative are passed over, and so are the passages
    of rows with the same query.

    Args:
        query: The field with the query.
        field: The field with its right passage.
        answer: A field, or a list of them. A passage that holds such a text is passed over.
        count: The most for a row. It gets fewer, or none, if too few of the best `20 × count`
            qualify.
        max_ratio: A passage that scores more than this share of the right one's score is passed
            over. `null` turns that off.
        by: The step with `kind: embed` for the passage. Without it, passages are ranked by BM25.
        query_by: The step with `kind: embed` for the query.
        to: The field for the passages. Their rows' ids are stored as `negative_ids`.
    """
    from pipeline.records.passages import Passages, best_first, is_near_copy

    passages, ids = Passages(), dict[int, Any]()
    right: dict[tuple[str, ...], set[int]] = defaultdict(set)  # a query may stand in several rows
    waiting = []
    for row in rows:
        try:
            asked, text = _text(row, query), _text(row, field)
            answers = [_spaced(words_of(_text(row, name))) for name in as_list(answer)]
            vectors = (row.vector(by), row.vector(query_by)) if by else (None, None)
            if by and len({len(vector) for vector in vectors}) > 1:  # type: ignore[arg-type]
                raise RowError(f'the steps "{by}" and "{query_by}" must use one model')
        except RowError as error:  # raised from here, it would stop the run
            row.drop(error)
            continue
        own = passages.add(text, vectors[0])
        ids.setdefault(own, row.user_data.get("id"))
        right[words_of(asked)].add(own)
        waiting.append((row, asked, own, answers))
    for row, asked, own, answers in waiting:
        if by:
            scores = passages.scores_by_vector(row.vector(query_by))
        else:
            scores = passages.scores_by_words(asked)
        ceiling = max_ratio * float(scores[own]) if max_ratio else math.inf
        taken = [words_of(passages.texts[number]) for number in right[words_of(asked)]]
        chosen: list[int] = []
        for number in best_first(scores, ceiling, count * _CANDIDATES_FOR_EACH):
            words = words_of(passages.texts[number])
            has_answer = any(found.strip() and found in _spaced(words) for found in answers)
            if not has_answer and not any(is_near_copy(words, other) for other in taken):
                chosen.append(number)
                taken.append(words)
            if len(chosen) == count:
                break
        row.user_data[to] = [passages.texts[number] for number in chosen]
        row.user_data["negative_ids"] = [ids[number] for number in chosen]
        yield row


def _text(row: Row, field: str) -> str:
    value = read_field(row, field)
    if isinstance(value, dict | list) or value is None or not str(value).strip():
        raise RowError(f"{field} holds no text")
    return str(value)


def _spaced(words: tuple[str, ...]) -> str:
    return f" {' '.join(words)} "
