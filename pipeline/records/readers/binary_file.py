"""Open a local or remote file so that a reader never gets bytes of two versions of it."""

import io
import os
import stat
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from pipeline.records.remote import RemotePath, changed_error

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


def open_binary(path: Path) -> BinaryIO:
    """Open a file for reading. A read raises if the file has changed since."""
    if isinstance(path, RemotePath):
        return path.open()
    return io.BufferedReader(_UnchangedFile(os.fspath(path)))


class _UnchangedFile(io.FileIO):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._opened = self._state()

    def _state(self) -> tuple[int, ...]:
        status = os.fstat(self.fileno())
        is_file = stat.S_ISREG(status.st_mode)
        return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if is_file else ()

    def _check(self) -> None:
        if self._state() != self._opened:
            raise changed_error(self.name)

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        count = super().readinto(buffer)
        self._check()
        return count

    def readall(self) -> bytes:
        data = super().readall()
        self._check()
        return data
