"""Read the file that a function's argument names, once for all rows."""

import functools
import os
import threading
from pathlib import Path
from typing import Any

from pipeline import ConfigError
from pipeline.errors import nearest
from pipeline.records import given
from pipeline.records.readers import refuse_bad_line
from pipeline.records.row import is_record
from pipeline.records.source import Source
from pipeline.records.values import field_of

_reading = threading.Lock()


def read_values(file: str, field: str | None) -> list[Any]:
    """Return a field's values in any input file, or without `field` its rows."""
    if file == given.NAME:
        raise ConfigError("it reads the input by its path. Give input_file in place of data.")
    with _reading:
        return _read(file, field)


@functools.lru_cache(16)
def _read(file: str, field: str | None) -> list[Any]:
    values = (value for *_, value in Source(file, Path(os.devnull)).values(refuse_bad_line))
    rows = [value["user_data"] if is_record(value) else value for value in values]
    found = [field_of(row, field) for row in rows] if field else rows
    if not (found := [value for value in found if value not in (None, "")]):
        hint = nearest(field, rows[0]) if rows and field else ""
        what = f'value for "{field}"' if field else "row"
        raise ConfigError(f"{file} has no {what}.{hint}")
    return found
