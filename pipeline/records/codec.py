"""JSON lines that carry users' values unchanged.

The standard encoder is used because faster ones turn NaN into null and refuse long integers.
"""

import hashlib
import json
import os
from collections.abc import Callable
from typing import Any

from pipeline.errors import RowError

Text = bytes | tuple[bytes, ...]  # a line, or pieces of it that other lines share
# Some readers end a line at these, so they are escaped like a newline.
_LINE_ENDS = ("\x85", "\u2028", "\u2029")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy and torch values
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


_strict = json.JSONEncoder(ensure_ascii=False, default=_plain, check_circular=False).encode
_lenient = json.JSONEncoder(
    ensure_ascii=False, default=lambda value: f"<{type(value).__name__}>", skipkeys=True
).encode


def to_line(value: Any, encode: Callable[[Any], str] = _strict) -> bytes:
    """Return a value as one line of JSON, or raise RowError if JSON can't hold it."""
    try:
        text = encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise RowError(
            f"the row can't be written as JSON: {error}. Store only text, numbers, lists and dicts."
        ) from None
    if not text.isascii():
        for end in _LINE_ENDS:
            text = text.replace(end, f"\\u{ord(end):04x}")
    # Half a surrogate pair is not UTF-8; its backslash form is also its JSON escape.
    return text.encode("utf-8", "backslashreplace") + b"\n"


def joined(text: Text) -> bytes:
    """Return the whole line."""
    return text if isinstance(text, bytes) else b"".join(text)


def size_of(text: Text) -> int:
    """Return the length of the whole line."""
    return len(text) if isinstance(text, bytes) else sum(map(len, text))


def to_line_anyhow(record: dict[str, Any]) -> bytes:
    """Encode the record of a row that has ended, whatever a function left in it."""
    try:
        return to_line(record)
    except RowError:
        pass
    try:
        return to_line(record, _lenient)
    except RowError:  # it contains itself
        why = {key: record[key] for key in ("reason", "error") if key in record}
        return to_line({"history": {}, "user_data": {"id": record["user_data"].get("id")}, **why})


def short_hash(value: Any) -> str:
    """Return 12 hex digits that tell a JSON value from others, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]
