"""Describe Python objects for a hash: alike in every process, and differently after an edit."""

import functools
import inspect
import re
from contextlib import suppress
from types import CodeType
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def fingerprint(value: Any) -> Any:
    """Return a value as JSON. JSON stays as it is, a function is its code, the rest its `repr`."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {str(key): fingerprint(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(fingerprint, value))
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value), key=repr)
    if inspect.isfunction(value):
        return [value.__qualname__, source_of(getattr(inspect.unwrap(value), "__code__", None))]
    return _ADDRESS.sub("", repr(value))


@functools.lru_cache(256)
def source_of(code: CodeType | None) -> str | None:
    """Return a function's source, or else its bytecode as text."""
    if code is None:
        return None
    with suppress(OSError):
        return inspect.getsource(code)
    return compiled(code)  # typed at a prompt, or sent to a Ray worker from a notebook


def compiled(value: Any) -> str:
    """Return bytecode as text, less its file, whose name differs between two notebook kernels."""
    if isinstance(value, CodeType):
        return str([value.co_code.hex(), value.co_names, *map(compiled, value.co_consts)])
    return str(sorted(map(repr, value))) if isinstance(value, frozenset) else repr(value)
