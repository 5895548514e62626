"""Read one piece of the input once: check it, count it, and note or copy the rows of its parts."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.records.compressed import FrameWriter
from pipeline.records.readers import BadLine
from pipeline.records.row import Record, is_record
from pipeline.records.source import InputSummary, OnBadLine
from pipeline.records.stored import replacing
from pipeline.runner.parts.repeats import CONTENT_BYTES
from pipeline.runner.parts.source import PartSource, encode_entry


class Unit(NamedTuple):
    """What is scanned at once: a data file, some images or documents, or a program's rows."""

    name: str
    source: PartSource
    size: int | None  # the rows of each part; None if the unit is one part


class Piece(NamedTuple):
    """What a scan has found for one part."""

    name: str
    rows: int
    bad_lines: int
    digest: str  # of all that it holds
    lacks_ids: bool  # so its results depend on its place in the input

    def file(self, index: Path, kind: str) -> Path:
        """Return where its `contents`, or the `copy` of its rows, are kept."""
        return index / f"{self.name}.{self.digest}.{kind}"


class Scan(NamedTuple):
    """What a unit holds."""

    pieces: list[Piece]
    summary: InputSummary


def scan_unit(unit: Unit, index: Path, result: Path) -> None:
    """Write the unit's files in `index`, and then `result`. Raise ConfigError for a broken row."""
    with replacing(result) as draft:
        cutter = _Cutter(unit, index)
        try:
            summary = _ScannedSource.of(unit.source, cutter=cutter).scan()
            cutter.finish_piece()
        finally:
            cutter.discard()
        known = {f.name: getattr(summary, f.name) for f in fields(summary)}
        draft.write_text(json.dumps([cutter.pieces, known], default=list))


def read_scan(result: Path) -> Scan:
    """Return what `scan_unit` wrote."""
    pieces, known = json.loads(result.read_bytes())
    summary = InputSummary(**known | {"paths": set(map(tuple, known["paths"]))})
    return Scan([Piece(*piece) for piece in pieces], summary)


def add_summary(whole: InputSummary, other: InputSummary) -> None:
    """Add what another piece of the input holds."""
    for field in fields(whole):
        own: Counter[str] | dict[str, str] | set[Any] | int = getattr(whole, field.name)
        if isinstance(own, int):
            setattr(whole, field.name, own + getattr(other, field.name))
        else:
            own.update(getattr(other, field.name))


class _Cutter:
    def __init__(self, unit: Unit, index: Path) -> None:
        self.pieces: list[Piece] = []
        self._unit, self._index = unit, index
        self._drafts = {kind: index / f"{uuid.uuid4().hex}.{kind}" for kind in ("contents", "copy")}
        self._begin_piece()

    def _begin_piece(self) -> None:
        self._rows = self._bad_lines = 0
        self._lacks_ids = False
        self._digest = hashlib.sha256(ascii(self._unit.source.row_key).encode())
        self._contents = self._drafts["contents"].open("wb")
        self._copy = FrameWriter(self._drafts["copy"]) if self._unit.size else None

    def add_row(self, file: str, line: int, value: Record) -> None:
        if self._rows == self._unit.size:
            self.finish_piece()
            self._begin_piece()
        self._rows += 1
        data = value["user_data"] if is_record(value) else value
        self._lacks_ids = self._lacks_ids or data.get("id") in (None, "")
        content = self._unit.source.content_hash(value)
        self._contents.write(content[:CONTENT_BYTES])
        self._digest.update(text := encode_entry(value).encode())
        if self._copy:
            name = encode_entry(file).encode()
            self._copy.write(b'[%b,%d,%b,"%b"]\n' % (name, line, text, content.hex().encode()))

    def add_bad_line(self, file: str, line: int, bad: BadLine) -> None:
        self._bad_lines += 1
        self._digest.update(text := encode_entry([file, line, *bad]).encode() + b"\n")
        if self._copy:
            self._copy.write(text)

    def finish_piece(self) -> None:
        name = f"{self._unit.name}-{len(self.pieces):05d}" if self._copy else self._unit.name
        digest = self._digest.hexdigest()[:24]
        self.pieces.append(Piece(name, self._rows, self._bad_lines, digest, self._lacks_ids))
        for kind, file in (("contents", self._contents), ("copy", self._copy)):
            if file:
                file.close()
                self._drafts[kind].replace(self.pieces[-1].file(self._index, kind))

    def discard(self) -> None:
        for draft in self._drafts.values():
            draft.unlink(missing_ok=True)
        self._contents.close()
        if self._copy:
            self._copy.close()


@dataclass(frozen=True)
class _ScannedSource(PartSource):
    """Shows the cutter all that `scan` reads."""

    cutter: _Cutter | None = None

    def values(self, on_bad_line: OnBadLine) -> Iterator[tuple[str, int, Record]]:
        cutter = self.cutter
        assert cutter

        def note(file: str, line: int, bad: BadLine) -> None:
            on_bad_line(file, line, bad)
            cutter.add_bad_line(file, line, bad)

        for entry in super().values(note):
            yield entry
            cutter.add_row(*entry)
