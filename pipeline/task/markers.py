"""What a function declares about its arguments, so that they are checked before a model loads.

A marker goes in the annotation, as in `field: Annotated[str, FieldName]`.
"""

import inspect
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pipeline.records.values import as_list

F = TypeVar("F", bound=Callable[..., Any])


class FieldName:
    """The argument names a value of the row, or is a list or mapping of such names."""


class Conversation:
    """The argument may name a step whose conversation the function reads.

    History then keeps that step's messages, and those of a step whose reply the function may
    read, if that continues a chat.
    """


class ExpressionText:
    """The argument is an expression, or a mapping to expressions."""


class NewField:
    """The argument names a field that the function adds, or is a list or mapping by such names."""


class PlainText:
    """The argument is taken as typed, so braces around a field's name are likely a mistake."""


class OutputFile:
    """The argument names a file that the function writes with `row.emit`."""


class EmbedStep:
    """The argument names a step with `kind: embed`, whose vectors the function reads."""


class AskedStep:
    """The argument names a step whose model the function asks, so the plan keeps that loaded."""


def checked_by(check: Callable[..., None]) -> Callable[[F], F]:
    """Have `check(**arguments)` called when a task is loaded. It raises ConfigError to object."""

    def declare(function: F) -> F:
        function.stepmill_check = check  # type: ignore[attr-defined]
        return function

    return declare


def adds_fields(*names: str) -> Callable[[F], F]:
    """Declare that a function adds no fields but these, and those of its `NewField` arguments.

    It may also store a value under its step's name, and the fields of its step's parsed reply.
    After a function without this, an unknown name is only a warning, since it might add it.
    """

    def declare(function: F) -> F:
        function.stepmill_adds = names  # type: ignore[attr-defined]
        return function

    return declare


def warns(check: Callable[..., Iterable[str]]) -> Callable[[F], F]:
    """Give a function a check of its place in a task, which runs before a model loads.

    `check(steps, arguments)` gets the steps up to the function's own, and yields warnings.
    """

    def declare(function: F) -> F:
        function.stepmill_warnings = check  # type: ignore[attr-defined]
        return function

    return declare


def measures(function: F) -> F:
    """Declare that a row function returns a `Measurement`, as `std.measure` does.

    Its arguments `field`, `gold` and `name` describe the measure in `run.json`.
    """
    function.stepmill_measures = True  # type: ignore[attr-defined]
    return function


def has_marker(function: Callable[..., Any], marker: type) -> bool:
    """Whether any argument of the function has this marker."""
    return any(marker in getattr(hint, "__metadata__", ()) for hint in _hints(function).values())


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(function, include_extras=True)
    except Exception:  # annotations that name what is imported only for type checking
        return {}


def marked_arguments(
    function: Callable[..., Any], arguments: Mapping[str, Any], marker: type
) -> Iterator[tuple[str, Any]]:
    """Yield each argument that has this marker with each of its values, defaults included."""
    if not (hints := _hints(function)):
        return
    for name, parameter in inspect.signature(function).parameters.items():
        if marker in getattr(hints.get(name), "__metadata__", ()):
            value = arguments.get(name, parameter.default)
            if isinstance(value, dict):
                value = list(value if marker is NewField else value.values())
            values = as_list(value)
            yield from ((name, item) for item in values if item is not parameter.empty)
