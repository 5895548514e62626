"""Cut the input into parts. A file is read only if the index does not know this version of it."""

import glob
import hashlib
import os
import re
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import ConfigError
from pipeline.records.codec import short_hash
from pipeline.records.inputs import HUB, file_version, hub_files
from pipeline.records.readers import is_document, is_image
from pipeline.records.source import InputSummary, Source
from pipeline.runner.parts.repeats import write_repeats
from pipeline.runner.parts.scan import Piece, Scan, Unit, add_summary, read_scan, scan_unit
from pipeline.runner.parts.source import PartSource

_FORMAT = 1  # of the index. After a change it is made again
_MOST_NAME = 80
ScanAll = Callable[[list[tuple[Unit, Path, Path]]], None]


class Part(NamedTuple):
    """Some consecutive rows of the input."""

    piece: Piece
    source: PartSource
    input_key: str  # stands for its rows, with their ids and seeds

    @property
    def name(self) -> str:
        """The name of its folder."""
        return self.piece.name


def scan_here(jobs: list[tuple[Unit, Path, Path]]) -> None:
    """Call `scan_unit` with each of these, in this process."""
    for job in jobs:
        scan_unit(*job)


class Cut:
    """The parts of an input, in order, and the summary of all their rows."""

    def __init__(
        self, source: Source, setting: str | int, index: Path, scan_all: ScanAll = scan_here
    ) -> None:
        self.summary = InputSummary()
        self.parts: list[Part] = []
        self._index, self._scan_all = index, scan_all
        self._results: dict[str, tuple[Unit, Path]] = {}  # by part
        self._is_whole, self._salt = source.limit is None, uuid.uuid4().hex
        units = _units(source, setting)
        scans = self._scan(units) if source.limit is None else self._scan_first(units, source.limit)
        pieces = [piece for _, scan in scans for piece in scan.pieces]
        self._repeats = self._find_repeats(pieces)
        for unit, scan in scans:
            first = self.summary.rows
            add_summary(self.summary, scan.summary)
            for piece in scan.pieces:
                self.parts.append(self._part(unit, piece, first))
                self._results[piece.name] = unit, self._result(unit)
                first += piece.rows

    def _result(self, unit: Unit) -> Path:
        source = unit.source
        settings = [source.name, source.limit, source.skip_bad_lines, source.count, source.row_key]
        # A program's rows have no version, and some servers tell only a file's size.
        is_unknown = source.given or any(tag.endswith(":") for _, tag in source.chosen)
        salt = self._salt if is_unknown else None
        key = [_FORMAT, version("stepmill"), unit.name, unit.size, source.chosen, settings, salt]
        return self._index / f"{unit.name}.{short_hash(key)}.scan"

    def _known(self, unit: Unit) -> Scan | None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            scan = read_scan(self._result(unit))
            if all(piece.file(self._index, "contents").exists() for piece in scan.pieces):
                return scan
        return None

    def _scan(self, units: list[Unit]) -> list[tuple[Unit, Scan]]:
        known = [(unit, self._known(unit)) for unit in units]
        self._scan_all([(u, self._index, self._result(u)) for u, scan in known if not scan])
        return [(unit, scan or read_scan(self._result(unit))) for unit, scan in known]

    def _scan_first(self, units: list[Unit], left: int) -> list[tuple[Unit, Scan]]:
        """For `--limit`, so that no later row is read."""
        scans: list[tuple[Unit, Scan]] = []
        for unit in units:
            whole = self._known(unit)
            if not whole or whole.summary.rows > left:
                unit = unit._replace(source=replace(unit.source, limit=left))
            scans += self._scan([unit])
            if not (left := left - scans[-1][1].summary.rows):
                break
        return scans

    def _find_repeats(self, pieces: list[Piece]) -> Path:
        folder = self._index / f"{short_hash(pieces)}.repeats"
        if not folder.exists():
            draft = Path(tempfile.mkdtemp(dir=self._index))
            write_repeats({p.name: p.file(self._index, "contents") for p in pieces}, draft)
            draft.chmod(self._index.stat().st_mode)
            draft.rename(folder)
        return folder

    def _part(self, unit: Unit, piece: Piece, first: int) -> Part:
        source = replace(unit.source, first=first)
        if unit.size:
            copy = piece.file(self._index, "copy")
            source = replace(source, copy=copy, chosen=(), given=None, limit=None)
        repeated = None
        if (repeats := self._repeats / piece.name).exists():
            source = replace(source, repeats=repeats)
            repeated = _unordered_digest(repeats)
        return Part(piece, source, short_hash([piece.digest, piece.lacks_ids and first, repeated]))

    def restore_copies(self, parts: Iterable[Part]) -> None:
        """Cut again the files of those parts whose copy was removed when they had finished."""
        lacking = (p.name for p in parts if p.source.copy and not p.source.copy.exists())
        units = {result: unit for unit, result in map(self._results.__getitem__, lacking)}
        self._scan_all([(unit, self._index, result) for result, unit in units.items()])

    def remove_unused(self, to_run: Iterable[Part]) -> None:
        """Remove from the index what only an earlier input, or a finished part, had use for."""
        used = {self._repeats, *(result for _, result in self._results.values())}
        used |= {part.piece.file(self._index, "contents") for part in self.parts}
        used |= {part.source.copy for part in to_run if part.source.copy}
        for path in set(self._index.iterdir()) - used if self._is_whole else ():
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _unordered_digest(path: Path) -> str:
    """The order of a part's repeats depends on the size of the whole input."""
    data = path.read_bytes()
    pairs = sorted(data[at : at + 16] for at in range(0, len(data), 16))
    return hashlib.sha256(b"".join(pairs)).hexdigest()


def _units(source: Source, setting: str | int) -> list[Unit]:
    size = setting if isinstance(setting, int) else None
    if source.given is not None or source.count is not None:
        # Rows from a program are always copied, since a Ray worker can't have them otherwise.
        return [Unit("rows", PartSource.of(source, limit=None), size or 2**63)]
    is_hub = source.name.startswith(HUB)
    files = list(map(str, hub_files(source.name))) if is_hub else source.files

    def source_of(names: list[str]) -> PartSource:
        chosen = tuple((n, file_version(n) if is_hub else source.versions[n]) for n in names)
        return PartSource.of(
            source, name=names[0] if is_hub else source.name, limit=None, chosen=chosen
        )

    if not size and is_image(Path(files[0])):
        raise ConfigError(
            f"{source.name}: with parts: file, each image would be a part. Give a number of rows."
        )
    if size and all(is_image(Path(file)) or is_document(Path(file)) for file in files):
        groups = (files[start : start + size] for start in range(0, len(files), size))
        return [Unit(f"files-{n:05d}", source_of(group), None) for n, group in enumerate(groups)]
    names = _names(files, os.path.commonpath(files) if is_hub else source.name)
    return [Unit(name, source_of([file]), size) for name, file in zip(names, files, strict=True)]


def _names(files: list[str], location: str) -> list[str]:
    """Name each file by its path below the input's, so that a new file renames no other."""
    given = Path(os.path.expanduser(location)).parts
    depth = len(list(takewhile(lambda part: not glob.has_magic(part), given)))
    paths = ["-".join(Path(file).parts[depth:]) or Path(file).name for file in files]
    stems = (re.sub(r"\.\w+(\.(gz|bz2|xz|zst))?$", "", path) for path in paths)
    names = [re.sub(r"[^\w.=-]", "_", stem, flags=re.ASCII)[-_MOST_NAME:] for stem in stems]
    names = [name.lstrip("._") or "part" for name in names]  # `datasets` skips such folders
    uses = Counter(name.lower() for name in names)
    return [
        name if uses[name.lower()] == 1 else f"{name}-{short_hash(file)[:8]}"
        for name, file in zip(names, files, strict=True)
    ]
