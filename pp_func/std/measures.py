"""The function that says how good a step's results are."""

import json
from typing import Annotated, Any

from pipeline import Row, per_row
from pipeline.errors import MissingField, TaskMistake
from pipeline.records.measures import Measurement
from pipeline.records.values import as_list
from pipeline.task.expression_values import as_number
from pipeline.task.markers import FieldName, adds_fields, measures
from pipeline.task.names import Scores, read_field
from pipeline.task.votes import without_emphasis
from pp_func.std._text import normalized

_LABEL_CHARS = 80
_LARGEST = 1e90  # so that sums of cubes fit a float
_TRUTH = {"true": 1, "false": 0}


@adds_fields()
@measures
@per_row
def measure(
    row: Row,
    *,
    field: Annotated[str | None, FieldName] = None,
    gold: Annotated[str | None, FieldName] = None,
    name: str | None = None,
) -> Measurement:
    """Report the accuracy of a value against `gold`, or else its mean, with a 95 % interval.

    It changes no row. A row without a gold value, or without a number for the mean, counts as
    unmeasured.

    Args:
        field: The value. Default: this step's reply.
        gold: The field with the right value, or with a list of right values. Case, spacing, a
            closing full stop and bold around the whole don't count, and 3 equals 3.0.
        name: The measure's name in the summary and in `run.json`. Default: `field`, or else the
            step's name.
    """
    value = read_field(row, field)
    if isinstance(value, list) and (gold or not isinstance(value, Scores)):
        raise TaskMistake(
            f"{field or 'the reply'} is a list, and std.measure takes one value. "
            "Choose a sample first with std.best, std.vote or std.split."
        )
    if gold is None:
        return Measurement([n for one in as_list(value) if (n := _number(one)) is not None])
    if field == gold and gold not in _parsed(row):
        raise TaskMistake(f'std.measure would compare "{gold}" with itself. Name two fields.')
    right = [label for one in as_list(_gold(row, gold)) if (label := _label(one))]
    if not right:
        return Measurement([])
    label = _label(value)
    if label not in right:
        label = _label(without_emphasis(label))
    expected = label if label in right else right[0]
    return Measurement([label == expected], (expected[:_LABEL_CHARS], label[:_LABEL_CHARS]))


def _gold(row: Row, name: str) -> Any:
    """A model's own reply must not stand in for an input field of the same name."""
    try:
        return read_field(row, name if name not in _parsed(row) else f"user_data.{name}")
    except MissingField:
        return None


def _parsed(row: Row) -> dict[str, Any]:
    return row.parsed if isinstance(row.parsed, dict) else {}


def _label(value: Any) -> str:
    """A value as text in which 3, 3.0 and "3" are the same. It is empty for a missing one."""
    if value is None or value != value:
        return ""
    text = normalized(value)
    number = as_number(text) if "." in text else None  # "007" is not "7"
    if isinstance(number, float):
        return json.dumps(int(number) if number.is_integer() else number)
    return text


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        value = _TRUTH.get(text := normalized(value), as_number(text))
    return value if isinstance(value, int | float) and abs(value) < _LARGEST else None
