"""Prompt templates: `str.format`, with names taken from a row."""

import json
import re
from collections.abc import Iterator, Mapping
from string import Formatter
from typing import Any, NamedTuple

from pipeline.errors import MissingField, RowError, nearest
from pipeline.records.row import Row
from pipeline.task.names import Name, inside, look_up, parse_name, split_keys

DOUBLE_BRACES = "For a brace that is plain text, double it: {{ and }}."
_DOLLAR = re.compile(r"\$(\{[^{}]+\})")
_NAME = re.compile(r"(\w[\w -]*)?(\.\w[\w -]*|\[[^\[\]]+\])*")
_formatter = Formatter()


class QueryItem(NamedTuple):
    """`{}` or `{0}`: one of the row's `query_items`, and the keys into it."""

    number: int
    inner: tuple[str, ...]


class Field(NamedTuple):
    """One pair of braces in a template."""

    typed: str
    name: Name | QueryItem
    conversion: str | None
    spec: str


class Template:
    """A parsed template. Raises ValueError, with the remedy, for text that is none."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._parts = list(_parse(_DOLLAR.sub(r"${\1}", text)))
        except ValueError as error:
            raise ValueError(f"{error}. {DOUBLE_BRACES}") from None
        fields = [part for part in self._parts if isinstance(part, Field)]
        self.names = {f.typed: f.name for f in fields if isinstance(f.name, Name)}
        numbers = (f.name.number for f in fields if isinstance(f.name, QueryItem))
        self.items = max(numbers, default=-1) + 1  # how many query items it takes
        # An item without a {} would be lost in silence. Numbered fields pick on purpose.
        self._takes_all = any(not field.typed for field in fields)

    def render(self, row: Row, extra: Mapping[str, Any] | None = None) -> str:
        """Return the text for a row, or raise RowError. Names in `extra` come before the row's."""
        self._check_items(row)
        return "".join([p if isinstance(p, str) else _fill(p, row, extra) for p in self._parts])

    def render_split(
        self, row: Row, separator: str, extra: Mapping[str, Any] | None = None
    ) -> list[str]:
        """As `render`, cut at each separator in the template. One in a value stays text."""
        if separator not in self.text:
            return [self.render(row, extra)]
        self._check_items(row)
        pieces = [""]
        for part in self._parts:
            cut = part.split(separator) if isinstance(part, str) else [_fill(part, row, extra)]
            first, *rest = cut
            pieces[-1:] = [pieces[-1] + first, *rest]
        return pieces

    def _check_items(self, row: Row) -> None:
        given = len(row.query_items)
        if given < self.items or (self._takes_all and given > self.items):
            raise RowError(
                f"the prompt takes {self.items} query items, but the row has {given}. "
                f"Set row.query_items in the step before. {DOUBLE_BRACES}"
            )

    def around(self, text: str) -> str | None:
        """Return the template with this text in its only field. None if it has more, or none."""
        if sum(isinstance(part, Field) for part in self._parts) != 1:
            return None
        return "".join(part if isinstance(part, str) else text for part in self._parts)


def _parse(text: str) -> Iterator[str | Field]:
    position = 0
    for literal, typed, spec, conversion in _formatter.parse(text):
        yield literal
        if typed is None:
            continue
        if not _NAME.fullmatch(typed) or "{" in (spec or "") or conversion not in (None, *"rsa"):
            raise ValueError(f"{{{typed[:30]}...}} is not a field")
        keys = split_keys(typed)
        name: Name | QueryItem
        if not typed or typed[0] in ".[":
            name, position = QueryItem(position, tuple(keys)), position + 1
        elif keys[0].isdecimal():
            name = QueryItem(int(keys[0]), tuple(keys[1:]))
        else:
            name = parse_name(typed)
        yield Field(typed, name, conversion, spec or "")


def _fill(field: Field, row: Row, extra: Mapping[str, Any] | None) -> str:
    name = field.name
    if isinstance(name, Name):
        value = look_up(row, name, extra)
    else:
        value = inside(row.query_items[name.number], name.inner)
    if value is None:
        message = f"the prompt names {{{field.typed}}}, for which the row has no value."
        if not isinstance(name, Name):
            raise RowError(message)
        others = (str(other) for other in (*row.user_data, *row.history) if other != name.root)
        raise MissingField(message + nearest(name.root, others), field.typed)
    try:
        converted = _formatter.convert_field(value, field.conversion) if field.conversion else value
        if field.spec == "json":
            return json.dumps(converted, ensure_ascii=False)
        return format(converted, field.spec)
    except (TypeError, ValueError, OverflowError) as error:
        raise RowError(f"{{{field.typed}:{field.spec}}}: {error}. {DOUBLE_BRACES}") from None
