"""What expressions do with values: as Python does, but text that is a number counts as one.

A CSV's numbers are text, and "9" < "10" would otherwise be false with no error.
"""

import operator
import re
from collections.abc import Callable
from typing import Any

from pipeline.task.names import Scores

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_ORDERS = {"Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt, "GtE": operator.ge}
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": operator.pow,
}
# None changes its value. `format` is left out, because it would evaluate a row's text.
METHODS = frozenset(
    name
    for kind in (str, int, float, tuple, frozenset)
    for name in dir(kind)
    if name[0] != "_" and callable(getattr(kind, name)) and not name.startswith("format")
) | {"get", "keys", "values", "items"}


def as_number(value: Any) -> Any:
    """Return the number that a text spells, or else the value unchanged."""
    if not isinstance(value, str) or not _NUMBER.fullmatch(value):
        return value
    return int(value) if value.strip().lstrip("+-").isdigit() else float(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _numbers(*values: Any) -> tuple[Any, ...]:
    """Return the values as numbers if all of them are, or spell, one."""
    numbers = tuple(map(as_number, values))
    return numbers if all(map(_is_number, numbers)) else values


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, str) != isinstance(right, str):  # two texts stay text: "007" is not "7"
        left, right = _numbers(left, right)
    return bool(left == right)


def compare(kind: str, left: Any, right: Any) -> bool:
    """Apply a comparison, by the name of its `ast` class."""
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Scores) and _is_number(other) and kind not in ("In", "NotIn"):
            raise Scores.not_a_number()
    if kind in _ORDERS:
        return bool(_ORDERS[kind](*_numbers(left, right)))
    if kind in ("Eq", "NotEq"):
        return _equal(left, right) == (kind == "Eq")
    if kind in ("Is", "IsNot"):
        return (left is right) == (kind == "Is")
    if isinstance(right, list | tuple | set):
        return any(_equal(left, member) for member in right) == (kind == "In")
    return (left in right) == (kind == "In")


def calculate(kind: str, left: Any, right: Any) -> Any:
    """Apply an arithmetic operator, by the name of its `ast` class. `+` joins two texts."""
    if kind != "Add" or _is_number(left) or _is_number(right):
        left, right = _numbers(left, right)
    return ARITHMETIC[kind](left, right)


def item(value: Any, key: Any) -> Any:
    """Return `value.key` or `value[key]`. What is inside None, or not in an object, is None."""
    if value is None:
        return None
    if isinstance(value, dict):
        return value.get(key)
    if isinstance(key, str):
        kind = "text" if isinstance(value, str) else f"a {type(value).__name__}"
        raise TypeError(f'{kind} has no field "{key}"')
    return value[key]


def method(value: Any, name: str) -> Any:
    """Return a method of a value. `name` is one of METHODS."""
    return getattr(value, name)


def _by_number(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        values = list(args[0] if len(args) == 1 else args)
        if "key" not in options and all(_is_number(as_number(value)) for value in values):
            options["key"] = as_number
        return function(values, **options)

    return call


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):  # such as a list in a CSV's cell, which would give its characters
        raise TypeError("this is text, and not a list")
    return list(value)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "len": len,
    "min": _by_number(min),
    "max": _by_number(max),
    "sum": lambda values, start=0: sum(map(as_number, values), start),
    "any": any,
    "all": all,
    "abs": lambda value: abs(as_number(value)),
    "round": lambda value, ndigits=None: round(as_number(value), ndigits),
    "sorted": _by_number(sorted),
    "int": int,
    "float": float,
    "str": str,
    "list": _items,
    # Both give lists, which a field can store.
    "zip": lambda *lists: [list(items) for items in zip(*map(_items, lists), strict=True)],
    "enumerate": lambda values, start=0: [list(pair) for pair in enumerate(_items(values), start)],
}
