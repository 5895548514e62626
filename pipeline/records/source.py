"""The input: scanned once before a run, then read again as the run asks for rows."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.cancellation import raise_if_cancelled
from pipeline.errors import ConfigError
from pipeline.records.given import GivenRows
from pipeline.records.inputs import HUB, hub_files, input_files, read_version
from pipeline.records.lineage import Position, Seed
from pipeline.records.partitions import partition_columns
from pipeline.records.readers import BadLine, Entry, is_image
from pipeline.records.readers.entries import warn_once
from pipeline.records.remote import is_remote
from pipeline.records.row import UNANSWERED, Record, Row, is_record
from pipeline.records.scratch import scratch_database
from pipeline.records.values import field_of

_MAX_REPORTED = 10
_MAX_FIELDS, _MAX_PATHS, _MAX_DEPTH = 200_000, 10_000, 3
_FALSE_TEXTS = {"0", "0.0", "false", "no"}
_POSITIONAL_ID = re.compile(r"\d{12}")
_canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode


@dataclass
class InputSummary:
    """What the input holds."""

    rows: int = 0
    records: int = 0  # rows that an earlier task wrote
    bad_lines: int = 0
    fields: Counter[str] = field(default_factory=Counter)  # how many rows have a value for each
    nans: Counter[str] = field(default_factory=Counter)  # in how many of those it is NaN
    false_texts: dict[str, str] = field(default_factory=dict)  # by field, a text such as "0"
    steps: Counter[str] = field(default_factory=Counter)  # the same for the records' history
    paths: set[tuple[str, ...]] = field(default_factory=set)  # to the values inside object fields

    def add(self, value: Record) -> None:
        """Count one row of the input."""
        self.rows += 1
        if is_record(value):
            self.records += 1
            self.steps.update(value["history"].keys())
            value = value["user_data"]
        for name, item in value.items():
            if name in self.fields or len(self.fields) < _MAX_FIELDS:
                self.fields[name] += item is not None
                if isinstance(item, dict):
                    self._add_paths((name,), item)
                elif isinstance(item, str):
                    if len(item) < 6 and item.lower() in _FALSE_TEXTS:
                        self.false_texts[name] = item
                elif item != item:
                    self.nans[name] += 1

    def _add_paths(self, parent: tuple[str, ...], value: Record) -> None:
        for key, item in value.items() if len(self.paths) < _MAX_PATHS else ():
            self.paths.add((*parent, key))
            if isinstance(item, dict) and len(parent) < _MAX_DEPTH:
                self._add_paths((*parent, key), item)

    def keys_inside(self, path: tuple[str, ...]) -> set[str]:
        """Return the keys that any row has in this object field; none if they are not known."""
        if len(self.paths) >= _MAX_PATHS:
            return set()
        return {known[-1] for known in self.paths if known[:-1] == path}


class _PartitionedRow(dict[str, Any]):
    """A row with the columns that stand in its folders' names, such as `lang=en`."""

    def __init__(self, stored: Record, columns: Mapping[str, Any]) -> None:
        super().__init__(stored | {key: columns[key] for key in columns if key not in stored})
        self.stored = stored  # it alone seeds the row, as in journals written without the columns


OnBadLine = Callable[[str, int, BadLine], None]


@dataclass(frozen=True)
class Source:
    """Where a task's rows come from: files, a program's data, or a count of empty rows."""

    name: str  # as the user gave it
    save_dir: Path
    limit: int | None = None
    skip_bad_lines: bool = False
    given: GivenRows | None = None  # rows from Python, in place of files
    count: int | None = None  # `base_config.rows`
    row_key: str | None = None  # the field that seeds a row, in place of its whole content
    first: int = 0  # the position of its first row, if it is a part of the input

    @cached_property
    def versions(self) -> dict[str, str]:
        """Each file's version, found once so that all readings see the same. None for the hub's."""
        has_files = self.given is None and self.count is None and not self.name.startswith(HUB)
        return input_files(self.name, self.save_dir) if has_files else {}

    @cached_property
    def files(self) -> list[str]:
        """The paths or URLs of the input's files."""
        return list(self.versions)

    @cached_property
    def _hub_commits(self) -> set[str]:
        return set()

    def files_inside(self) -> set[str]:
        """Return the names of the input files that lie in the run folder."""
        files = (Path(file).resolve() for file in self.files if not is_image(Path(file)))
        return {file.name for file in files if file.parent == self.save_dir.resolve()}

    def _entries(self) -> Iterator[tuple[str, Entry]]:
        for position in range(self.count or 0):
            yield self.name, (position + 1, {"id": f"{position:012d}"})
        for entry in self.given or ():
            yield self.name, entry
        is_hub = self.name.startswith(HUB)
        for file in map(str, hub_files(self.name, self._hub_commits)) if is_hub else self.files:
            name = file if is_remote(file) else str(Path(file))
            columns = partition_columns(self.name, Path(file)) if self.files else {}
            for line, value in read_version(file, self.versions.get(file, "")):
                if columns and isinstance(value, dict) and not is_record(value):
                    value = _PartitionedRow(value, columns)
                yield name, (line, value)

    def values(self, on_bad_line: OnBadLine) -> Iterator[tuple[str, int, Record]]:
        """Yield each row as it stands in the input, with its file and line."""
        count = 0
        for file, (line, value) in self._entries() if self.limit != 0 else ():
            if isinstance(value, BadLine):
                on_bad_line(file, line, value)
                continue
            yield file, line, value
            count += 1
            if count == self.limit:
                return

    def scan(self) -> InputSummary:
        """Read every row, so that a broken one is found before a model starts."""
        summary, problems = InputSummary(), list[str]()
        remedy = "To record such lines and go on, set base_config.on_bad_line=skip."

        def note(file: str, line: int, bad: BadLine) -> None:
            summary.bad_lines += 1
            if not self.skip_bad_lines:
                problems.append(f"{file}:{line}: {bad.error}")
                if len(problems) == _MAX_REPORTED:
                    raise ConfigError(*problems, f"There may be more. {remedy}")

        for file, line, value in self.values(note):
            raise_if_cancelled()
            summary.add(value)
            if self.row_key and not self._key(value):
                raise ConfigError(
                    f'{file}:{line}: the row has no value for the row_key "{self.row_key}". '
                    "Name a field that every row has."
                )
        if problems:
            raise ConfigError(*problems, remedy)
        if len(summary.fields) >= _MAX_FIELDS:
            warn_once(f"{self.name}: a task can name only the first {_MAX_FIELDS:,} fields.")
        summary.fields["id"] = summary.rows
        return summary

    def first_values(self, count: int) -> Iterator[Record]:
        """Yield the first rows as they were read, within the limit, and pass over bad lines."""
        limit = count if self.limit is None else min(count, self.limit)
        return (value for *_, value in replace(self, limit=limit).values(lambda *_: None))

    def _key(self, value: Record) -> str:
        """As text, so that a CSV and a JSON file of the same rows agree."""
        key = field_of(value["user_data"] if is_record(value) else value, self.row_key or "")
        return "" if key is None else str(key)

    def content_hash(self, value: Record) -> bytes:
        """Return the hash that seeds a row. This recipe is part of the journal's format."""
        identity = self._key(value) if self.row_key else _content(value)
        return hashlib.sha256(_canonical(identity).encode()).digest()[:16]

    def rows(self, scratch: Path, on_bad_line: OnBadLine) -> Iterator[Row]:
        """Yield the rows, each with an id and a seed."""
        # Equal rows are counted on disk, so that memory does not grow with the input.
        with closing(scratch_database(scratch)) as seen:
            seen.execute("CREATE TABLE seen (content BLOB PRIMARY KEY, n INT) WITHOUT ROWID")
            for position, (_, _, value) in enumerate(self.values(on_bad_line), self.first):
                content, nth = self.content_hash(value), 0
                if not seen.execute("INSERT OR IGNORE INTO seen VALUES (?, 0)", [content]).rowcount:
                    seen.execute("UPDATE seen SET n = n + 1 WHERE content = ?", [content])
                    (nth,) = seen.execute(
                        "SELECT n FROM seen WHERE content = ?", [content]
                    ).fetchone()
                row = Row.from_value(dict(value))
                for ending in ("reason", "error", UNANSWERED):  # from a _dropped or _failed file
                    row.extra.pop(ending, None)
                row.seed, row.position = Seed(f"{content.hex()}:{nth}"), Position((position,))
                give_id(row, position)
                yield row


def give_id(row: Row, position: int) -> None:
    """Give a row that has no `id` its position in the input."""
    if row.user_data.get("id") in (None, ""):
        row.user_data["id"] = f"{position:012d}"


def _content(value: Record) -> Record:
    """Leave out an id that an earlier task took from the position, which shifts as rows move."""
    if isinstance(value, _PartitionedRow):
        return value.stored
    if is_record(value) and _POSITIONAL_ID.fullmatch(str(value["user_data"].get("id"))):
        return {**value, "user_data": {**value["user_data"], "id": None}}
    return value
