"""Temporary storage that keeps memory flat. Nothing in it outlives the run."""

import os
import pickle
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")


def scratch_database(folder: Path) -> sqlite3.Connection:
    """Return a new SQLite database in `folder` that is never synced."""
    handle, path = tempfile.mkstemp(".sqlite", dir=folder)
    os.close(handle)
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    # One transaction that never commits: pages reach the disk only when the cache is full.
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
    return database


class SpillList(Generic[T]):
    """A list on disk: items are written in order, then read once in that order."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.length = 0

    def append(self, item: T) -> None:
        """Add an item at the end."""
        pickle.dump(item, self._file)
        self.length += 1

    def __iter__(self) -> Iterator[T]:
        with self._file as file:
            file.seek(0)
            for _ in range(self.length):
                yield pickle.load(file)


class SpillDict(Generic[T]):
    """A dict by number that moves to disk once it passes a memory budget."""

    MEMORY_BYTES = 8 * 2**20
    _OVERHEAD = 512  # of the Python objects around an item

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._in_memory: dict[int, tuple[T, int]] = {}
        self._bytes = 0
        self.bytes_loaded = 0  # from disk, so far
        self._on_disk: sqlite3.Connection | None = None

    def put(self, number: int, item: T, size: int) -> None:
        """Store an item that takes about `size` bytes."""
        size += self._OVERHEAD
        if self._bytes + size <= self.MEMORY_BYTES:
            self._in_memory[number] = item, size
            self._bytes += size
            return
        if self._on_disk is None:
            self._on_disk = scratch_database(self._folder)
            self._on_disk.execute("CREATE TABLE items (number INTEGER PRIMARY KEY, item BLOB)")
        self._on_disk.execute("INSERT INTO items VALUES (?, ?)", [number, pickle.dumps(item)])

    def take(self, number: int) -> T | None:
        """Remove and return an item, or None if it is not there."""
        if number in self._in_memory:
            item, size = self._in_memory.pop(number)
            self._bytes -= size
            return item
        if self._on_disk is None:
            return None
        found = self._on_disk.execute(
            "SELECT item FROM items WHERE number = ?", [number]
        ).fetchone()
        if found is None:
            return None
        self._on_disk.execute("DELETE FROM items WHERE number = ?", [number])
        self.bytes_loaded += len(found[0])
        item = pickle.loads(found[0])
        return item

    def close(self) -> None:
        """Close the file, if there is one."""
        if self._on_disk is not None:
            self._on_disk.close()
