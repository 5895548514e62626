"""The one rule by which templates, expressions and `field` arguments find a value in a row.

A name is the row's field, else that step's response. `user_data.x` and `history.x` say which, and
`judge.parsed.score` or `meta[title]` go inside.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pipeline.errors import MissingField, TaskMistake, nearest
from pipeline.records.row import Row
from pipeline.records.values import field_of

SOURCES = ("user_data", "history")
ROUND = "round"  # inside a loop, the number of the innermost round
_KEY = re.compile(r"\[([^\[\]]+)\]|([^.\[\]]+)")


class Name(NamedTuple):
    """A parsed name such as `history.judge.parsed.score`."""

    source: str  # one of SOURCES, or "" for either
    root: str  # a field or a step
    inner: tuple[str, ...]


class Scores(list[Any]):
    """The value of `STEP.score` for several samples: true only if one of them has scored."""

    def __bool__(self) -> bool:
        return any(self)

    @staticmethod
    def not_a_number() -> TaskMistake:
        """Return the error for a task that takes this list for one score."""
        return TaskMistake(
            "the step has a score for each sample. Choose a sample first with std.best or "
            "std.split, or write an expression such as max(STEP.score) >= 1."
        )


def split_keys(text: str) -> list[str]:
    """Cut `a.b[0]` into its keys."""
    return [bracketed or dotted for bracketed, dotted in _KEY.findall(text)]


@functools.lru_cache(1024)
def parse_name(text: str) -> Name:
    """Parse a name as a task writes it."""
    keys = split_keys(text) or [text]
    source = keys.pop(0) if keys[0] in SOURCES and keys[1:] else ""
    return Name(source, keys[0], tuple(keys[1:]))


def look_up(row: Row, name: Name, extra: Mapping[str, Any] | None = None) -> Any:
    """Return the value of a name, or None if the row has none. Names in `extra` come first."""
    value, inner = root_value(row, name, extra)
    return inside(value, inner) if inner else value


def root_value(
    row: Row, name: Name, extra: Mapping[str, Any] | None = None
) -> tuple[Any, tuple[str, ...]]:
    """Return the field or the part of a step that a name starts at, and the keys into that."""
    source, root, inner = name
    if not source and extra and root in extra:
        return extra[root], inner
    if not source and root == ROUND and row.seed.rounds:
        return row.seed.rounds[-1], inner
    is_step = root in row.history and row.user_data.get(root) is None
    if source != "history" and (source or not is_step):
        return field_of(row.user_data, root), inner
    entry = row.history.get(root)
    if not isinstance(entry, dict):
        return None, ()
    response, parsed = entry.get("response"), entry.get("parsed")
    if not inner and "probabilities" in entry and isinstance(parsed, int | float):
        return parsed, ()  # a label: as text, "false" and "0" would be true
    # `step.reasoning` is a part of the entry, and `step[0]` one of its samples.
    if not inner or str(inner[0]).lstrip("-").isdecimal():
        return response, inner
    if inner == ("score",) and isinstance(entry.get("score"), list):
        return Scores(entry["score"]), ()
    if inner[0] not in entry:  # `judge.score` is short for `judge.parsed.score`
        for value in (parsed, response):
            if isinstance(value, dict):
                return value, inner
    return entry, inner


def has_root(row: Row, name: Name, extra: Mapping[str, Any] | None = None) -> bool:
    """Whether the row has the field or step that a name starts at, even with a null in it."""
    source, root, _ = name
    if not source and extra and root in extra:
        return True
    if source != "user_data" and root in row.history:
        return True
    if source != "history" and root in row.user_data:
        return True
    return root_value(row, Name(source, root, ()))[0] is not None


def inside(value: Any, keys: tuple[str, ...]) -> Any:
    """Follow keys and list indices into a value. Return None where there is nothing."""
    try:
        for key in keys:
            value = value[int(key) if isinstance(value, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return value


def read_field(row: Row, field: str | None) -> Any:
    """Return what a function's `field` argument names, or without one this step's reply.

    The fields of this step's parsed reply come first. Raises MissingField for a name that the row
    lacks; a field that holds null gives None.
    """
    if field is None:
        if row.response is None:
            raise TaskMistake(f'step "{row.step}" has no reply to read. Name a `field`.')
        return row.response if row.parsed is None else row.parsed
    parsed = row.parsed if isinstance(row.parsed, dict) else {}
    own = {**row.user_data, **parsed} if parsed else row.user_data
    name = parse_name(field)
    # A column may have a dot in its name.
    whole, fields = (field.partition(".")[2], row.user_data) if name.source else (field, own)
    is_step = not name.source and fields.get(whole) is None and whole in row.history
    if name.source != "history" and whole in fields and not is_step:
        return fields[whole]
    value = look_up(row, name, parsed)
    if value is None and not name.source:
        value = field_of(own, field)
    if value is None and not _holds_null(row, name, parsed):
        hint = nearest(name.root, {*own, *row.history} - {name.root})
        raise MissingField(f'the row has no field "{field}".{hint}', field)
    return value


def _holds_null(row: Row, name: Name, parsed: Mapping[str, Any]) -> bool:
    if not name.inner:
        return name.source != "user_data" and name.root in row.history
    # Not by the name without its last key: a step's name alone is its reply, and not its entry.
    value, inner = root_value(row, name, parsed)
    parent = inside(value, inner[:-1])
    return isinstance(parent, dict) and name.inner[-1] in parent
