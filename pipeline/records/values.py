"""Read and copy the values in a row's fields, as users write them."""

from collections.abc import Mapping
from typing import Any


def field_of(data: Mapping[str, Any], name: str) -> Any:
    """Return a field, or None. A spreadsheet's "Image URL" also answers to image_url."""
    if name in data:
        return data[name]
    alike = [key for key in data if _folded(str(key)) == _folded(name)]
    return data[alike[0]] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return name.strip().casefold().replace(" ", "_").replace("-", "_")


def as_list(value: Any) -> list[Any]:
    """Read a field that may hold one value in place of a list."""
    if isinstance(value, list):
        return value
    if isinstance(value, tuple):
        return list(value)
    return [] if value is None else [value]


def clone(value: Any) -> Any:
    """Copy the lists and dicts of a value, and share the rest."""
    if isinstance(value, dict):
        return {key: clone(item) for key, item in value.items()}
    return [clone(item) for item in value] if isinstance(value, list) else value
