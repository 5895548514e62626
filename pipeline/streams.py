"""Standard output and error whose failure ends no run and fails no row."""

import io
import os
import sys
from contextlib import suppress
from typing import Any


class TolerantFile(io.FileIO):
    """Drops what can't be written, as to a closed pipe or a full disk, and keeps the error."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        """Write the bytes, or pretend to."""
        try:
            return super().write(data)
        except OSError as error:
            self.error = error
            return len(data)


def tolerate_broken_streams() -> TolerantFile | None:
    """Replace this process's standard output and error, and return the file behind the output."""
    # A closed descriptor would go to the next file opened, and a print into that file.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    _replace("stderr", 2)
    return _replace("stdout", 1)


def _replace(name: str, descriptor: int) -> TolerantFile | None:
    old = getattr(sys, name)
    if old is not getattr(sys, f"__{name}__"):  # the calling program has redirected it
        return None
    file = TolerantFile(descriptor, "w", closefd=False)
    if old:
        with suppress(OSError):
            old.flush()
    stream = io.TextIOWrapper(
        io.BufferedWriter(file),
        old and old.encoding,
        old and old.errors,
        line_buffering=bool(old and (old.line_buffering or old.write_through)),
    )
    setattr(sys, name, stream)
    return file
