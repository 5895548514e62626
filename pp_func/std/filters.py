"""Functions that keep some rows and drop the others."""

from typing import Annotated, Any

from pipeline import Drop, Row, per_row
from pipeline.errors import RowError
from pipeline.task.expression import describe, evaluate
from pipeline.task.expression_values import as_number
from pipeline.task.markers import ExpressionText, FieldName, PlainText, adds_fields
from pipeline.task.names import Scores, read_field
from pp_func.replies import read_score, read_verdict
from pp_func.std._text import normalized


@adds_fields()
@per_row
def keep(
    row: Row,
    *,
    field: Annotated[str | None, FieldName] = None,
    min_score: float | None = None,
    max_score: float | None = None,
    scale: tuple[int, int] = (1, 5),
    verdict: bool | None = None,
    equals: Annotated[Any, PlainText] = ...,
    one_of: Annotated[list[Any] | None, PlainText] = None,
    where: Annotated[str | None, ExpressionText] = None,
) -> None:
    """Keep the rows that meet a condition, and drop the others with a reason.

    All conditions that are given must hold. With only `field`, a row is kept if that is not empty.
    A score or verdict that can't be read drops its row.

    Args:
        field: The value that every condition but `where` tests. Default: this step's reply.
        min_score: The lowest score to keep. A score read from the reply is stored under the step's
            name.
        max_score: The highest score to keep.
        scale: The lowest and highest score that a text may state, as in `Score: 4`.
        verdict: `true` keeps a text that says yes or correct, and `false` one that says no.
        equals: The value to keep, as typed. Case and spacing don't count.
        one_of: A list of such values.
        where: An expression that must be true, as in `judge.score >= 4 and len(answer) > 20`.
    """
    allowed = [*(one_of or ()), *([] if equals is ... else [equals])]
    scored = min_score is not None or max_score is not None
    if where is not None:
        if not evaluate(where, row):
            raise Drop(f"{describe(where, row)} is false")
        if not (field or allowed or scored or verdict is not None):
            return
    value, what = read_field(row, field), field or "the reply"
    if isinstance(value, Scores) and (scored or allowed or verdict is not None):
        raise Scores.not_a_number()
    if (scored or verdict is not None) and isinstance(value, dict | list):
        raise RowError(f"{what} is a {type(value).__name__}. Name the `field` to judge by.")
    if scored:
        if field and field not in row.history and as_number(value) is not value:
            value = float(value)  # a CSV's numbers are text
        score = value if type(value) in (int, float) else read_score(str(value), *scale)
        if field is None:
            row.user_data[row.step] = score
        if min_score is not None and not score >= min_score:
            raise Drop(f"{field or 'score'} {score} is below {min_score}")
        if max_score is not None and not score <= max_score:
            raise Drop(f"{field or 'score'} {score} is above {max_score}")
    if verdict is not None and read_verdict(str(value)) != read_verdict(str(verdict)):
        raise Drop(f"the verdict is {'no' if read_verdict(str(verdict)) else 'yes'}")
    if allowed and normalized(value) not in map(normalized, allowed):
        raise Drop(f'{what} is "{normalized(value)[:80]}"')
    if not (scored or allowed or verdict is not None) and not value:
        raise Drop(f"{what} is {value if isinstance(value, Scores) else 'empty'}")
