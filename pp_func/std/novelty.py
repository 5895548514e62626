"""The function that keeps only the rows that are worded differently from all before them."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from pipeline import ConfigError, Row, per_stream
from pipeline.errors import RowError
from pipeline.task.markers import FieldName, adds_fields, checked_by
from pipeline.task.names import read_field
from pp_func.std._files import read_values

_QUOTED = 80


def _known_texts(against: str | None, field: str | None) -> list[Any]:
    if against and not field:
        raise ConfigError(f"name the field of {against} to compare with, as against_field.")
    return read_values(against, field) if against else []


def _check(**arguments: Any) -> None:
    _known_texts(arguments.get("against"), arguments.get("against_field") or arguments.get("field"))


@adds_fields()
@checked_by(_check)
@per_stream
def novel(
    rows: Iterator[Row],
    *,
    field: Annotated[str | None, FieldName] = None,
    below: Annotated[float, Field(gt=0, le=1)] = 0.7,
    against: str | None = None,
    against_field: str | None = None,
) -> Iterator[Row]:
    """Keep a row if its text is unlike that of every row kept so far, by ROUGE-L.

    It compares all pairs, so it suits short texts. For long ones use `dedup`.

    Args:
        field: The text. Default: this step's reply.
        below: The ROUGE-L (F1, over lower-case words) that a kept row stays below.
        against: A file whose rows it is compared with too.
        against_field: That file's field. Default: `field`.
    """
    from pipeline.records.rouge import RougePool

    pool = RougePool()
    for known in _known_texts(against, against_field or field):
        pool.add(str(known), _quoted(str(known)))
    for row in rows:
        try:
            text = read_field(row, field)
            if not isinstance(text, str):
                raise RowError(f"{field or 'the reply'} is not text. Name the `field` to compare.")
        except RowError as error:  # raised from here, it would stop the run
            row.drop(error)
            continue
        if match := pool.closest(text, float(below)):
            row.drop(f"ROUGE-L {match[1]:.2f} with {match[0]}")
        else:
            pool.add(text, _quoted(text))
            yield row


def _quoted(text: str) -> str:
    return f'"{text[:_QUOTED]}{"..." * (len(text) > _QUOTED)}"'
