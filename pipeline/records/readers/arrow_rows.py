"""Readers for Parquet and Arrow files, whose values are made fit for JSON."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import filetype
import pyarrow as pa
import pyarrow.parquet as pq
import pybase64

from pipeline.errors import ConfigError
from pipeline.records.readers.binary_file import open_binary
from pipeline.records.readers.entries import Entry

_ROWS_READ = 32  # few, since each may hold images


def read_parquet(path: Path) -> Iterator[Entry]:
    """Read a Parquet file a few rows at a time."""

    def batches() -> Iterator[Any]:
        with open_binary(path) as file:
            table = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            yield from table.iter_batches(_ROWS_READ, use_threads=False)

    return _rows(path, "Parquet", batches())


def read_arrow(path: Path) -> Iterator[Entry]:
    """Read an Arrow stream, as `datasets` saves it, or an Arrow file, also known as Feather."""

    def batches() -> Iterator[Any]:
        with open_binary(path) as file:
            is_file_format = file.read(6) == b"ARROW1"
            file.seek(0)
            if is_file_format:
                reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
                yield from map(reader.get_batch, range(reader.num_record_batches))
            else:
                yield from pa.ipc.open_stream(file)

    return _rows(path, "Arrow", batches())


def _rows(path: Path, kind: str, batches: Iterator[Any]) -> Iterator[Entry]:
    try:
        yield from enumerate((plain(row) for batch in batches for row in batch_rows(batch)), 1)
    except pa.ArrowException as error:
        raise ConfigError(f"{path}: this is not a whole {kind} file ({error}).") from None
    except (OverflowError, ValueError) as error:
        raise ConfigError(f"{path}: a value can't be read ({error}). Store it as text.") from None


def batch_rows(batch: Any) -> Iterator[Any]:
    """Yield the rows of a record batch, in Python's types."""
    with_json = [field for field in batch.schema if "arrow.json" in str(field.type)]
    for start in range(0, len(batch), _ROWS_READ):
        for row in batch.slice(start, _ROWS_READ).to_pylist():
            for field in with_json:
                row[field.name] = _parsed(row[field.name], field.type)
            yield row


def _parsed(value: Any, kind: Any) -> Any:
    """Parse the values of Arrow's JSON type, which holds objects whose keys differ by row."""
    if isinstance(value, str) and getattr(kind, "extension_name", "") == "arrow.json":
        return json.loads(value)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {field.name: _parsed(value[field.name], field.type) for field in kind}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_parsed(item, kind.value_type) for item in value]
    return value


def plain(value: Any) -> Any:
    """Make a value fit for JSON. Bytes become a data URL, which the runner stores as a file."""
    if isinstance(value, dict):
        if value.keys() == {"bytes", "path"} and isinstance(value["bytes"], bytes | None):
            return plain(value["bytes"] or value["path"])  # Hugging Face's form for media
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, bytes):
        mime = value and filetype.guess_mime(value)
        if not mime:
            with suppress(UnicodeError):  # Spark and others store text so
                return value.decode()
        base64 = pybase64.b64encode_as_string(value)
        return f"data:{mime or 'application/octet-stream'};base64,{base64}"
    if value is None or isinstance(value, str | int | float):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
