"""Name a group of like reasons so that the name is true of all its rows."""

from pipeline.records.reasons import split_reason
from pipeline.task.expression_values import as_number

_LISTED = 3


class Reason:
    """One kind of reason for dropping or failing rows, with the values that it was given with."""

    def __init__(self, text: str) -> None:
        self.rows = 0
        self._first = text
        self._words = split_reason(text)[::2]
        self._values = [{value} for value in split_reason(text)[1::2]]

    def add(self, text: str) -> None:
        """Count a row."""
        self.rows += 1
        if text == self._first:
            return
        pieces = split_reason(text)
        if pieces[::2] != self._words:  # the same words, with a value in another place
            self._words, self._values = ["".join(self._words)], []
        for values, value in zip(self._values, pieces[1::2], strict=False):
            if len(values) <= _LISTED or not _is_quoted(value):
                values.add(value)
            if (
                len(values) > 2 * _LISTED
            ):  # enough stay to give the range, and to show that it is one
                ordered = sorted(values, key=_order)
                values.difference_update(ordered[_LISTED:-1])

    def label(self) -> str:
        """Return the reason with its values, as in "score 1 or 2 is below 3"."""
        values = [*map(_described, self._values), ""]
        return "".join(word + value for word, value in zip(self._words, values, strict=True))


def _is_quoted(value: str) -> bool:
    return value.startswith('"')


def _order(value: str) -> tuple[bool, float, str]:
    number = as_number(value[:100])
    return _is_quoted(value), 0 if isinstance(number, str) else number, value


def _described(values: set[str]) -> str:
    *rest, last = ordered = sorted(values, key=_order)
    if len(ordered) <= _LISTED and (not rest or len("".join(ordered)) <= 60):
        return f"{', '.join(rest)} or {last}" if rest else last
    return '"…"' if _is_quoted(last) else f"{ordered[0]} to {last}"
