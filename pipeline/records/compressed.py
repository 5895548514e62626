"""Write and read `.zst` files as a series of frames, which any zstd tool reads as one stream."""

import errno
import io
import os
from bisect import bisect_right
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

SUFFIX = ".zst"
_FRAME_BYTES = 2**20  # before compression; a reader that seeks unpacks about this much
_CHUNK_BYTES = 2**15


class FrameWriter:
    """Compresses lines into a file whose bytes depend on the lines alone, and not on flushes."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._pending = bytearray()
        self._start = 0  # of the frame that the pending lines go in
        self._is_flushed = False

    def write(self, line: bytes) -> None:
        """Add a line."""
        self._pending += line
        self._is_flushed = False
        if len(self._pending) >= _FRAME_BYTES:
            self.flush()
            self._start, self._pending = self._file.tell(), bytearray()

    def flush(self) -> None:
        """Write the last frame as far as it goes. Further lines replace it with a longer one."""
        import zstandard

        if not self._is_flushed:
            self._file.seek(self._start)
            self._file.write(zstandard.ZstdCompressor(write_checksum=True).compress(self._pending))
            self._file.truncate()
            self._is_flushed = True

    def close(self) -> None:
        """Write what is pending, and close the file."""
        if not self._file.closed:
            with self._file:
                self.flush()


class FrameReader(io.RawIOBase):
    """The plain bytes of a `.zst` file. It can seek, and raises OSError at damage or a cut.

    A file that `is_growing` just ends there, since a run may be writing its last frame.
    """

    def __init__(self, file: BinaryIO, *, is_growing: bool) -> None:
        import zstandard

        self._file, self._is_growing = file, is_growing
        self._zstd, self._zstd_error = zstandard.ZstdDecompressor(), zstandard.ZstdError
        self._frames = [(0, 0)]  # where each starts: in the plain bytes, and in the file
        self._position = 0
        self._restart(0, 0)

    def _restart(self, plain: int, packed: int) -> None:
        self._frame, self._is_between_frames = self._zstd.decompressobj(), True
        self._data, self._end, self._packed = b"", plain, packed  # the data end at `_end`

    def _unpack_more(self) -> bool:
        if self._frame.eof:
            self._restart(self._end, self._packed - len(self._frame.unused_data))
            if self._end >= self._frames[-1][0] + _FRAME_BYTES:  # a shorter one may yet grow
                self._frames.append((self._end, self._packed))
        chunk = os.pread(self._file.fileno(), _CHUNK_BYTES, self._packed)
        if not chunk:
            return False if self._is_between_frames else self._damaged("cut short")
        try:
            self._data = self._frame.decompress(chunk)
        except self._zstd_error:
            return self._damaged("damaged")
        self._end, self._packed = self._end + len(self._data), self._packed + len(chunk)
        self._is_between_frames = False
        return True

    def _damaged(self, how: str) -> bool:
        if self._is_growing:
            return False
        raise OSError(errno.EIO, f"it is {how}", self._file.name)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        """Fill the buffer from the current position, and return how many bytes that was."""
        at, view = self._position, memoryview(buffer)
        frame = self._frames[bisect_right(self._frames, at, key=lambda start: start[0]) - 1]
        if at < self._end - len(self._data) or frame[0] > self._end:
            self._restart(*frame)
        while self._end <= at:
            if not self._unpack_more():
                return 0
        data = memoryview(self._data)[at - self._end :][: len(view)]
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move within the plain bytes. Finding their end takes a pass over the file."""
        while whence == os.SEEK_END and self._unpack_more():
            pass
        self._position = offset + (0, self._position, self._end)[whence]
        return self._position

    def readable(self) -> bool:
        """Tell `io.BufferedReader` that it may read."""
        return True

    def seekable(self) -> bool:
        """Tell `io.BufferedReader` that it may seek."""
        return True

    def close(self) -> None:
        """Close the file."""
        self._file.close()
        super().close()
