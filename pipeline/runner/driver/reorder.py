"""Put results that finish in any order back into input order."""

import asyncio
from pathlib import Path
from typing import Generic, TypeVar

from pipeline.records.scratch import SpillDict

T = TypeVar("T")
_BATCH, _BATCH_BYTES = 256, 4 * 2**20


class ReorderBuffer(Generic[T]):
    """A queue that is read in order of number. Behind a slow row, finished ones wait on disk."""

    def __init__(self, scratch: Path) -> None:
        self._items: SpillDict[list[T]] = SpillDict(scratch)
        self._next, self._waiting = 0, False
        self._total: int | None = None
        self._changed = asyncio.Event()

    @property
    def drained(self) -> bool:
        """Whether the reader has taken all that it can, and waits for more."""
        return self._waiting and not self._changed.is_set()

    def put(self, number: int, items: list[T], size: int) -> None:
        """Add the items of one number, without waiting. `size` is their bytes, roughly."""
        self._items.put(number, items, size)
        if number == self._next:
            self._changed.set()

    def end(self, total: int) -> None:
        """Say how many numbers there are. Some may still be to come."""
        self._total = total
        self._changed.set()

    async def take(self) -> list[list[T]]:
        """Return the next few; nothing at the end."""
        await asyncio.sleep(0)  # a long backlog must not keep the loop from the requests
        batch: list[list[T]] = []
        most = self._items.bytes_loaded + _BATCH_BYTES
        while len(batch) < _BATCH and self._items.bytes_loaded < most and self._next != self._total:
            if (items := self._items.take(self._next)) is not None:
                batch.append(items)
                self._next += 1
            elif batch:
                break
            else:
                self._changed.clear()
                self._waiting = True
                await self._changed.wait()
                self._waiting = False
        if not batch:
            self._items.close()
        return batch
