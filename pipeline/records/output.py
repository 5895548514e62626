"""One result file, which takes its name only when it is complete."""

import heapq
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from pipeline.records.compressed import FrameWriter
from pipeline.records.dataset_info import DATASET_INFO, Tally, tally
from pipeline.records.lineage import Key
from pipeline.records.run_files import partial_path
from pipeline.records.scratch import SpillList

UNCONVERTED = ".lines"  # added to the name of a shard's file that only the merge can convert


def is_converted(name: str) -> bool:
    """Whether a file is collected as JSON lines, and gets its real format at the end."""
    return name == DATASET_INFO or name.endswith(".parquet")


class Output:
    """One result file. Several segments may add lines, which are merged in row order at the end."""

    def __init__(
        self, path: Path, scratch: Path, *, shared: bool, order: Path | None, compress: bool = False
    ) -> None:
        """`order` gets each line's input position, by which shards are merged."""
        self.path, self.partial = path, partial_path(path)
        self.tally: Tally | None = None  # of dataset_info.json, once it is complete
        self._scratch, self._shared = scratch, shared
        self._order_path, self._compress = order, compress
        self._writers: dict[int, SpillList[tuple[Key, bytes]]] = {}
        self._begin()

    def _begin(self) -> None:
        self._file: BinaryIO | FrameWriter = (
            FrameWriter(self.partial) if self._compress else self.partial.open("wb", 2**17)
        )
        self._order = self._order_path.open("wb") if self._order_path else None

    def write(self, writer: int, key: Key, line: bytes) -> None:
        """Add a line from segment `writer`, for the row at position `key`."""
        self._put(key, line)
        if self._shared:
            if writer not in self._writers:
                self._writers[writer] = SpillList(self._scratch)
            self._writers[writer].append((key, line))

    def _put(self, key: Key, line: bytes) -> None:
        self._file.write(line)
        if self._order:
            self._order.write(b"%d\n" % (key[0] if key else -1))

    def flush(self) -> None:
        """Write out the buffer, so that the partial file can be read."""
        self._file.flush()

    def complete(self, unwanted: Callable[[Key], bool] | None = None) -> None:
        """Put the lines in order and on disk, less the unwanted. The caller renames it."""
        if len(self._writers) > 1 or unwanted:
            self.close()
            self._begin()
            parts = [part for _, part in sorted(self._writers.items())]
            for key, line in heapq.merge(*parts, key=lambda entry: entry[0]):
                if not (unwanted and unwanted(key)):
                    self._put(key, line)
        self.close()
        self._convert()
        with self.partial.open("rb+") as file:
            os.fsync(file.fileno())

    def _convert(self) -> None:
        if self.path.name == DATASET_INFO:
            with self.partial.open("rb") as lines:
                self.tally = tally(lines)
            self.partial.write_text(json.dumps(self.tally.entries, indent=2) + "\n")
        elif self.path.suffix == ".parquet":
            from pipeline.records.parquet import convert

            convert(self.partial, draft := self._scratch / self.path.name, self.path.name)
            draft.replace(self.partial)

    def close(self) -> None:
        """Close the file, without completing it."""
        self._file.close()
        if self._order:
            self._order.close()
