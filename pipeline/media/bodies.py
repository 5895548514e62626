"""Read HTTP bodies up to a limit, without holding many large ones at once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakKeyDictionary

SHORT_BYTES = 2**16
_READING_BYTES = 64 * 2**20


class _Reading:
    """The bytes of the bodies that one event loop is reading. Past a limit, they take turns."""

    def __init__(self) -> None:
        self.bytes, self.turn = 0, asyncio.Lock()


_reading: WeakKeyDictionary[asyncio.AbstractEventLoop, _Reading] = WeakKeyDictionary()


async def read_chunks(read: Callable[[], Awaitable[Any]], limit: int) -> bytes | None:
    """Join what `read` gives until it gives nothing. Return None once that is over the limit."""
    chunks, size = [], 0
    reading, has_turn = _reading.setdefault(asyncio.get_running_loop(), _Reading()), False
    try:
        while chunk := await read():
            chunks.append(chunk)
            size, reading.bytes = size + len(chunk), reading.bytes + len(chunk)
            if size > limit:
                return None
            if reading.bytes > _READING_BYTES and size > SHORT_BYTES and not has_turn:
                has_turn = await reading.turn.acquire()  # meanwhile the sender is held back
        return b"".join(chunks)
    finally:
        reading.bytes -= size
        if has_turn:
            reading.turn.release()
        if not reading.bytes:  # its lock refers to the loop, which would then never be freed
            _reading.pop(asyncio.get_running_loop(), None)
