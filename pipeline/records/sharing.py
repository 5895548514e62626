"""Hold once what the rows of a fan-out, or the lines of one row, have in common."""

import hashlib
import marshal
from typing import Any

from pipeline.records.codec import Text, to_line
from pipeline.records.row import Record, Row
from pipeline.records.values import clone

MANY_ROWS = 16  # in a smaller fan-out, sharing would cost more than it saves
_MANY_ITEMS, _LONG_TEXT, _MAX_DEPTH = 32, 1024, 4
_LONG_LINE, _MANY_FIELDS = 8192, 200


class SharedValues:
    """Lets rows that wait use one object for equal long values, until `Row.unshare`."""

    def __init__(self) -> None:
        self._known: dict[bytes | str, Any] = {}

    def share(self, row: Row) -> Row:
        """Replace the row's long values with the shared ones, and return it."""
        if not row.shared:
            places: list[tuple[Any, Any]] = []
            self._share_inside(row.user_data, places, 1)
            self._share_inside(row.history, places, 1)
            row.shared = places
        return row

    def _share_inside(self, holder: Any, places: list[tuple[Any, Any]], depth: int) -> None:
        for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if type(value) is str and len(value) >= _LONG_TEXT:
                holder[key] = self._known.setdefault(value, value)
            elif type(value) not in (list, dict):
                continue
            elif len(value) >= _MANY_ITEMS and (digest := _digest(value)):
                if digest not in self._known:
                    self._known[digest] = clone(value)
                holder[key] = self._known[digest]
                places.append((holder, key))
            elif depth < _MAX_DEPTH:
                self._share_inside(value, places, depth + 1)


def _digest(value: Any) -> bytes | None:
    """Unlike ==, this tells 1 from 1.0 and True. None for a value with other than plain types."""
    try:
        return hashlib.sha256(marshal.dumps(value, 2)).digest()
    except ValueError:
        return None


class SharedLines:
    """Encodes records. After a long one it does so in pieces, and holds equal pieces once."""

    __slots__ = ("_pieces",)

    def __init__(self) -> None:
        self._pieces: dict[bytes, bytes] | None = None

    def encode(self, record: Record) -> Text:
        """Return what `to_line` would for a row's record, or pieces that join to that."""
        if self._pieces is None:
            if len(line := to_line(record)) >= _LONG_LINE:
                self._pieces = {}
            return line
        rest = dict(record)
        history, user_data = rest.pop("history"), rest.pop("user_data")
        pieces = [b'{"history": ', *_fields(history), b', "user_data": ', *_fields(user_data)]
        pieces += b", ", to_line(rest)[1:]
        return tuple([self._pieces.setdefault(piece, piece) for piece in pieces])


def _fields(values: Record) -> list[bytes]:
    if type(values) is not dict or not 0 < len(values) <= _MANY_FIELDS:
        return [to_line(values)[:-1]]
    pieces = [part for k, v in values.items() for part in (b", ", to_line({k: v})[1:-2])]
    return [b"{", *pieces[1:], b"}"]
