"""One image, video or audio of a row."""

import asyncio
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pipeline.errors import RowError

MAX_BYTES = 256 * 2**20
TOO_LARGE = f"it is larger than {MAX_BYTES // 2**20} MB"


class Unusable(Exception):
    """A media file can't be used. The message says why, without naming the file."""


class Prepared(NamedTuple):
    """Media as they are sent to a model."""

    digest: str  # of the original bytes, and of what was done to them
    mime: str
    base64: bytes


@dataclass(eq=False, repr=False)
class Media:
    """A media part of a message. Its file is loaded only if the journal has no reply."""

    kind: str  # "images", "videos" or "audios"
    reference: str | tuple[str, ...]  # a path or URL, or those of a video's frames
    digest: str = ""
    stamp: str = ""  # of its file: see `locate`
    prepared: Prepared | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def files(self) -> tuple[str, ...]:
        """The paths or URLs that it is made of."""
        return (self.reference,) if isinstance(self.reference, str) else self.reference

    @property
    def is_url(self) -> bool:
        """Whether any of its files must be downloaded."""
        return any(map(is_url, self.files))

    @property
    def is_inline(self) -> bool:
        """Whether any of its files is a data URL."""
        return any(map(is_inline, self.files))

    def __str__(self) -> str:
        more = "" if isinstance(self.reference, str) else f" of {len(self.files)} frames from"
        return f'{self.kind[:-1]}{more} "{shown(self.files[0])}"'


def as_reference(kind: str, value: Any) -> str | tuple[str, ...]:
    """Read a row's value as a `Media.reference`."""
    is_frames = kind == "videos" and isinstance(value, list | tuple) and len(value) > 0
    for item in value if is_frames else [value]:
        if item is None or item == "":
            raise RowError(
                f"one of the row's {kind} is empty. To leave such values out of a list, "
                "use std.set with [x for x in LIST if x]."
            )
        if not isinstance(item, str | os.PathLike):
            raise RowError(f"{kind} must be paths or URLs, not a {type(item).__name__}")
    return tuple(map(str, value)) if is_frames else str(value)


def is_url(reference: str) -> bool:
    """Tell whether a reference must be downloaded."""
    return reference[:8].lower().startswith(("http://", "https://"))


def is_inline(reference: str) -> bool:
    """Tell whether a reference is a data URL."""
    return reference[:5].lower() == "data:"


def shown(reference: str) -> str:
    """Name a reference in an error. A URL's query and user may hold a key."""
    if is_inline(reference):
        return f"{reference[:30]}..."
    scheme, has_scheme, rest = reference.partition("://")
    host, slash, path = rest.partition("?")[0].partition("/")
    return (f"{scheme}://{host.rpartition('@')[2]}{slash}{path}" if has_scheme else reference)[:500]
