"""Functions that store values in a row's fields."""

from typing import Annotated, Any

from pipeline import Row, per_row
from pipeline.records.values import clone
from pipeline.task.expression import evaluate
from pipeline.task.markers import ExpressionText, NewField, adds_fields
from pipeline.task.names import read_field


@adds_fields()
@per_row
def set(row: Row, *, fields: Annotated[dict[str, Any], NewField, ExpressionText]) -> None:
    """Store the values of expressions in the row's fields.

    Args:
        fields: A mapping from field to expression, evaluated in order, as in
            `{words: len(text.split())}`. A value that is not text is a constant; constant text
            needs inner quotes, as in `'"easy"'`.
    """
    for name, value in fields.items():
        row.user_data[name] = clone(evaluate(value, row) if isinstance(value, str) else value)


@adds_fields()
@per_row
def save(
    row: Row,
    *,
    to: Annotated[str | None, NewField] = None,
    fields: Annotated[list[str] | None, NewField] = None,
) -> None:
    """Store this step's reply in the row's fields.

    Without arguments, a parsed object gives all its fields, and any other reply takes the step's
    name.

    Args:
        to: The field for the whole reply.
        fields: The fields of a parsed reply to store.
    """
    value = read_field(row, None)
    if fields:
        row.user_data |= {name: read_field(row, name) for name in fields}
    elif to is None and isinstance(value, dict):
        row.user_data |= value
    if to or not (fields or isinstance(value, dict)):
        row.user_data[to or row.step] = value.strip() if isinstance(value, str) else value
