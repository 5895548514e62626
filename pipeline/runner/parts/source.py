"""The rows of one part, with the ids and seeds that they have in the whole input."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pipeline.records.compressed import FrameReader
from pipeline.records.readers import BadLine, Entry
from pipeline.records.row import Record, Row
from pipeline.records.source import OnBadLine, Source
from pipeline.runner.parts.repeats import read_repeats, short_content

encode_entry = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class _CopiedRow(dict[str, Any]):
    content: bytes


@dataclass(frozen=True)
class PartSource(Source):
    """Some files of the input, or the copy of some rows that was made when their file was cut."""

    chosen: tuple[tuple[str, str], ...] = ()  # each file, with its version
    copy: Path | None = None
    repeats: Path | None = None  # which of its rows are also in earlier parts

    @classmethod
    def of(cls, whole: Source, **changes: Any) -> Self:
        """Return a source with the settings of another, and these changes."""
        own = {f.name: getattr(whole, f.name) for f in fields(whole) if f.init}
        return cls(**own | changes)

    @cached_property
    def versions(self) -> dict[str, str]:
        """Those of the chosen files."""
        return dict(self.chosen)

    def _entries(self) -> Iterator[tuple[str, Entry]]:
        return _read_copy(self.copy) if self.copy else super()._entries()

    def content_hash(self, value: Record) -> bytes:
        """See `Source.content_hash`."""
        return value.content if isinstance(value, _CopiedRow) else super().content_hash(value)

    def rows(self, scratch: Path, on_bad_line: OnBadLine) -> Iterator[Row]:
        """Yield the rows. Equal ones are numbered on from those of the earlier parts."""
        earlier = read_repeats(self.repeats) if self.repeats else {}
        for row in super().rows(scratch, on_bad_line):
            if earlier:
                content, _, nth = row.seed.content.partition(":")
                before = earlier.get(short_content(bytes.fromhex(content)), 0)
                row.seed = row.seed._replace(content=f"{content}:{int(nth) + before}")
            yield row


def _read_copy(path: Path) -> Iterator[tuple[str, Entry]]:
    """Each line is a file's name, a line number, and then a row with its hash or a `BadLine`."""
    with io.BufferedReader(FrameReader(path.open("rb"), is_growing=False), 2**17) as lines:
        for file, line, value, text in map(json.loads, lines):
            if isinstance(value, str):
                yield file, (line, BadLine(value, text))
            else:
                row = _CopiedRow(value)
                row.content = bytes.fromhex(text)
                yield file, (line, row)
