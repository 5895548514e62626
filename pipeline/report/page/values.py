"""Read values out of records, and tolerate whatever a user's function left in them."""

import hashlib
import json
from collections.abc import Iterator, Set
from itertools import islice
from typing import Any

import orjson

from pipeline.records.reply import is_truncated
from pipeline.records.row import Record
from pipeline.records.values import as_list

NUMBER_KEYS = frozenset(("parsed", "score", "confidence"))  # of a history entry
_MAX_DEPTH, _MAX_INNER = 3, 32


def row_id(record: Record) -> str:
    """Return a record's id as text."""
    return str(record["user_data"].get("id"))


def entry_of(record: Record, step: str) -> Record:
    """Return a step's history entry as a dict, also if only its response was kept."""
    entry = record["history"].get(step)
    return entry if isinstance(entry, dict) else {} if entry is None else {"response": entry}


def replies(entry: Record) -> list[tuple[Any, bool]]:
    """Each of a step's replies, and whether it was cut."""
    response, finish = entry.get("response"), entry.get("finish_reason")
    if not isinstance(response, list):
        return [] if response is None else [(response, is_truncated(finish))]
    reasons = as_list(finish)
    return [(reply, any(map(is_truncated, reasons[n : n + 1]))) for n, reply in enumerate(response)]


def has_cut_reply(record: Record) -> bool:
    """Return whether any step's reply was cut."""
    for entry in record["history"].values():
        finish = entry.get("finish_reason") if type(entry) is dict else None
        if any(map(is_truncated, as_list(finish))):
            return True
    return False


def data_numbers(record: Record, skip: Set[str]) -> Iterator[tuple[str, float]]:
    """Yield the numbers in a record's fields, by dotted name."""
    for name, value in record["user_data"].items():
        if name not in skip and type(value) is not str:
            yield from _numbers(name, value, _MAX_DEPTH)


def entry_numbers(entry: Record) -> Iterator[tuple[str, float]]:
    """Yield a step's scores and confidence, and the numbers in its parsed replies, by name."""
    for name in ("score", "confidence"):
        for sample in as_list(entry.get(name)):
            yield from _numbers(name, sample, 0)
    parsed = entry.get("parsed")
    for sample in as_list(parsed) if isinstance(entry.get("response"), list) else [parsed]:
        yield from _numbers("parsed", sample, _MAX_DEPTH)


def _numbers(name: str, value: Any, depth: int) -> Iterator[tuple[str, float]]:
    if type(value) in (int, float):
        yield name, value
    elif depth and type(value) is dict:
        for key, inner in islice(value.items(), _MAX_INNER):
            yield from _numbers(f"{name}.{key}", inner, depth - 1)


def digest(value: Any) -> int:
    """Hash a JSON value to an integer that fits SQLite, the same in every process."""
    try:
        data = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:
        data = json.dumps(value, sort_keys=True).encode()
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())
