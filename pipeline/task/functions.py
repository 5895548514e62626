"""The forms of a post-processing function, and how each is called."""

import math
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass, field
from typing import Any, Literal

from pipeline.errors import Drop, RowError, TaskMistake
from pipeline.records.row import Row
from pipeline.records.sharing import MANY_ROWS, SharedValues
from pipeline.task.markers import NewField, marked_arguments
from pipeline.task.yield_limit import limit_yields

Form = Literal["row", "group", "stream", "file"]
MAX_CONCURRENCY = 1024


@dataclass(frozen=True, eq=False)
class CallOptions:
    """How a row or group function is called, as its decorator says."""

    timeout: float | None
    concurrency: int | None
    processes: bool

    def __post_init__(self) -> None:
        timeout, most = self.timeout, self.concurrency
        is_number = isinstance(timeout, int | float) and not isinstance(timeout, bool)
        if timeout is not None and not (is_number and 0 < timeout < math.inf):
            raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        if most is not None and not (type(most) is int and 0 < most <= MAX_CONCURRENCY):
            raise ValueError(
                f"concurrency must be a whole number from 1 to {MAX_CONCURRENCY}, not {most!r}"
            )
        if not isinstance(self.processes, bool):
            raise ValueError(
                f"processes must be True or False, not {self.processes!r}. "
                "For a number of processes, add concurrency"
            )


@dataclass(frozen=True, eq=False)
class Function:
    """A function as a step names it."""

    name: str
    form: Form
    body: Callable[..., Any]
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def fans_out(self) -> bool | None:
        """Whether its source shows a fan-out, and not a filter. None if it does not tell."""
        return getattr(self.body, "stepmill_fans_out", None)

    @property
    def options(self) -> CallOptions | None:
        """The options of its decorator, or None if that has none."""
        return getattr(self.body, "stepmill_options", None)

    def marked(self, marker: type) -> list[Any]:
        """Return the values of the arguments that have this marker."""
        return [value for _, value in marked_arguments(self.body, self.arguments, marker)]

    @property
    def added_fields(self) -> list[str] | None:
        """The fields that it declares with `adds_fields`, or None if it may add any."""
        names = getattr(self.body, "stepmill_adds", None)
        return None if names is None else [*names, *map(str, self.marked(NewField))]

    def on_row(self, row: Row) -> Row | list[Row]:
        """Return the row that goes on, or the rows of a fan-out."""
        result = self.body(row, **self.arguments)
        if result is None or isinstance(result, Row):
            only, opens_group = _tidied(result or row), self.fans_out
        else:
            rows, is_own = self._collect(result, row)
            if not is_own or len(rows) > 1:
                return rows
            only, opens_group = rows[0], self.fans_out is not False
        if opens_group:  # a group of one. Its key stays, and with it its stored samples
            row.position = row.position.child()
        return only

    def on_group(self, members: list[Row]) -> list[Row]:
        """Return the rows that the function makes of a group."""
        result = self.body(members, **self.arguments)
        if result is None or isinstance(result, Row):
            result = [result] if result else []
        return self._collect(result, None)[0]

    def _collect(self, result: Any, given: Row | None) -> tuple[list[Row], bool]:
        if not isinstance(result, Iterable) or isinstance(result, str | dict):
            raise self.not_a_row(result)
        rows, same, shared = list[Row](), False, SharedValues()
        for row in result if isinstance(result, Sized) else limit_yields(result, self.name):
            if not isinstance(row, Row):
                raise self.not_a_row(row)
            same = row is given
            # Copied, because a function may change a row and yield it again.
            rows.append(_tidied(row).copy())
            if len(rows) > MANY_ROWS:
                shared.share(rows[-1])
        if not rows:
            raise Drop(f"{self.name} gave no rows")
        return rows, same

    def timed_out(self) -> RowError:
        """Return the error for a call that has passed its `timeout`."""
        assert self.options
        return RowError(f"{self.name} took longer than its timeout of {self.options.timeout:g} s")

    def not_a_row(self, value: Any) -> RowError:
        """Return the error for a result of another type."""
        return TaskMistake(
            f"{self.name} gave a {type(value).__name__}, not a Row. "
            "Change the row or a row.copy(); to drop it, raise Drop(reason)."
        )


def measure_names(step: str, functions: Iterable[Function]) -> dict[Function, str]:
    """Return those of a step's functions that measure, each with its own name in `run.json`."""
    names: dict[Function, str] = {}
    for function in (f for f in functions if hasattr(f.body, "stepmill_measures")):
        name = function.arguments.get("name") or function.arguments.get("field") or step
        names[function] = name if name not in names.values() else f"{name} ({len(names) + 1})"
    return names


def _tidied(row: Row) -> Row:
    row.tidy()
    return row


def form_of(function: Callable[..., Any]) -> Form:
    """Return the form that a decorator has declared. Without one it is a file function."""
    return getattr(function, "stepmill_form", "file")
