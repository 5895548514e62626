"""Read and copy the values in a row's fields, as users write them."""

import mimetypes
import os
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


def may_be_medium(kind: str, text: str) -> bool:
    """Whether a text is a URL, or ends as a file of these `images`, `videos` or `audios` does."""
    return "://" in text or has_media_suffix(kind, f"a{os.path.splitext(text)[1]}")


def has_media_suffix(kind: str, name: str) -> bool:
    """Whether a file's name, or a data URL's type, is that of such a medium."""
    is_webp = kind == "images" and name.endswith(".webp")  # which Python 3.11 does not know
    return is_webp or (mimetypes.guess_type(name)[0] or "").startswith(kind[:-1])
