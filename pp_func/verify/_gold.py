"""Read the gold answers of a row."""

from decimal import Decimal

from pipeline import Row, RowError
from pipeline.records.values import as_list
from pipeline.task.names import read_field


def gold_answers(row: Row, field: str) -> list[str]:
    """Return the field as text. A list holds several answers, of which any is right."""
    # A parsed reply may have a field of the same name, and must not be checked against itself.
    asked = Row(row.user_data, row.history)
    values = as_list(read_field(asked, field))
    if any(isinstance(value, dict | list) for value in values):
        raise RowError(f'the gold answer "{field}" is nested. Name a part, as in {field}.text')
    texts = [format(Decimal(repr(v)), "f") if type(v) is float else str(v) for v in values]
    if answers := [text.strip() for text in texts if text.strip()]:
        return answers
    raise RowError(f'the gold answer "{field}" is empty')
