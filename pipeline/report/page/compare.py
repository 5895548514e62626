"""Match the rows of two runs, on disk, and count how they differ.

Ids that come from the position shift when the input is edited, so a row is known by its input
fields. All the ends of one input row, or of equal ones, are compared as a set.
"""

import itertools
import re
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.errors import RunError
from pipeline.records.row import Record
from pipeline.records.scratch import scratch_database
from pipeline.report.page.files import RecordLocation
from pipeline.report.page.sample import MAX_ROWS, SampledRow, StratifiedSample
from pipeline.report.page.scan import RowEnd, RunScan
from pipeline.report.page.values import digest, entry_of, row_id

_POSITIONAL = re.compile(r"(?<!\d)0\d{11}(?!\d)")
_ENDS_SHOWN, _ENDS_READ = 6, 1000
_RANK = {"passed": 0, "waiting": 1, "failed": 2, "dropped": 3}

_CREATE = "CREATE TABLE ends (key, name, side, ending, content, at, size)"
_INDEX = "CREATE INDEX by_key ON ends (key, side, ending, content, name)"
# A row with an id of its own whose content was edited: one such is left over on each side.
_MATCH_BY_ID = """
    WITH lone AS MATERIALIZED (
        SELECT key, min(side) AS side, min(name) AS name FROM ends
        GROUP BY key HAVING min(side) = max(side) AND min(name) NOT NULL)
    UPDATE ends SET key = name WHERE key IN (SELECT key FROM lone WHERE name IN (
        SELECT name FROM lone GROUP BY name HAVING count(*) = 2 AND sum(side) = 1))"""
_SUMS = """
    SELECT key, side, ending, count(*), sum(content) FROM ends
    GROUP BY key, side, ending ORDER BY key, side, ending"""
_ENDS = f"SELECT ending, content, at, size FROM ends WHERE key = ? AND side = ? LIMIT {_ENDS_READ}"


class Ending(NamedTuple):
    """Where a row ended: its outcome, and the step that dropped or failed it."""

    outcome: str
    step: str  # empty for a row that passed, because the two runs may end in different steps


class Change(NamedTuple):
    """How one input row differs between the two runs."""

    kind: str  # "outcome", "content", "same", "only_a" or "only_b"
    endings: tuple[Ending | None, ...]  # on each side, the best of the row's ends


class Comparison:
    """Matches the rows of two runs in a temporary SQLite database, and counts the changes."""

    def __init__(self, scans: list[RunScan]) -> None:
        self._scans = scans
        self._fields = sorted(scans[0].fields.stable() & scans[1].fields.stable())
        self._counts: Counter[Change] = Counter()
        self._codes: dict[tuple[str, str, str], int] = {}
        self._endings: list[tuple[Ending, str, str]] = []

    def sampled_rows(self) -> tuple[list[SampledRow], int]:
        """Return a sample that favours rows which differ, and the number of rows in all."""
        try:
            with (
                tempfile.TemporaryDirectory() as folder,
                closing(scratch_database(Path(folder))) as database,
            ):
                self._load(database)
                sample: StratifiedSample[tuple[int, Change]] = StratifiedSample()
                for key, change in self._changes(database):
                    self._counts[change] += 1
                    sample.offer(change.kind, change.endings, (key, change))
                return list(self._sampled_rows(database, sample)), sample.total
        except sqlite3.OperationalError as error:
            raise RunError(
                f"the runs can't be compared: {error}. Set TMPDIR to a folder with free space."
            ) from None

    def describe(self) -> dict[str, Any]:
        """Return the counts of each change, as the page's script takes them."""
        changes = [
            {
                "kind": change.kind,
                "endings": [ending and ending._asdict() for ending in change.endings],
            }
            | {"rows": rows}
            for change, rows in self._counts.items()
        ]
        return {"fields": [name[:100] for name in self._fields[:20]], "changes": changes}

    def _load(self, database: sqlite3.Connection) -> None:
        database.execute(_CREATE)
        for side, scan in enumerate(self._scans):
            rows = (self._row(side, end, record) for end, _, record in scan.ends())
            database.executemany("INSERT INTO ends VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        database.execute(_INDEX)
        database.execute(_MATCH_BY_ID)

    def _row(self, side: int, end: RowEnd, record: Record) -> tuple[int | None, ...]:
        data, location, name = record["user_data"], end.location, row_id(record)
        own = None if self._fields and _POSITIONAL.search(name) else name
        key = digest([own, *map(data.get, self._fields)])
        responses = {step: entry_of(record, step).get("response") for step in record["history"]}
        content = digest([responses, {**data, "id": None}]) % 2**32  # so that sums don't overflow
        if (code := self._codes.get(where := (end.outcome, location.step, location.kind))) is None:
            code = self._codes[where] = len(self._endings)
            ending = Ending(end.outcome, "" if end.outcome == "passed" else location.step)
            self._endings.append((ending, location.step, location.kind))
        return (
            key,
            digest(own) if own else None,
            side,
            code,
            content,
            location.offset,
            location.size,
        )

    def _changes(self, database: sqlite3.Connection) -> Iterator[tuple[int, Change]]:
        for key, group in itertools.groupby(database.execute(_SUMS), key=lambda row: row[0]):
            endings: list[dict[Ending, int]] = [{}, {}]
            contents = [0, 0]
            for _, side, code, count, content in group:
                ending = self._endings[code][0]
                endings[side][ending] = endings[side].get(ending, 0) + count
                contents[side] += content
            if not all(endings):
                kind = "only_a" if endings[0] else "only_b"
            elif endings[0] != endings[1]:
                kind = "outcome"
            else:
                kind = "same" if contents[0] == contents[1] else "content"
            yield key, Change(kind, tuple([min(side, key=_rank, default=None) for side in endings]))

    def _sampled_rows(
        self, database: sqlite3.Connection, sample: StratifiedSample[tuple[int, Change]]
    ) -> Iterator[SampledRow]:
        numbers, budget = {change: n for n, change in enumerate(self._counts)}, 2 * MAX_ROWS
        for key, change in sample.draw("outcome"):
            found = [database.execute(_ENDS, (key, side)).fetchall() for side in (0, 1)]
            sides = [self._ends(found[side], found[1 - side]) for side in (0, 1)]
            count = "SELECT count(*) FROM ends WHERE key = ? AND side = ?"
            totals = [database.execute(count, (key, side)).fetchone()[0] for side in (0, 1)]
            if (budget := budget - sum(map(len, sides))) < 0:
                return
            yield SampledRow(sides, totals, numbers[change])

    def _ends(self, ours: list[Any], theirs: list[Any]) -> list[RowEnd]:
        """Those that the other run lacks come first."""
        shared = {(self._endings[code][0], content) for code, content, *_ in theirs}
        ours = sorted(ours, key=lambda row: ((self._endings[row[0]][0], row[1]) in shared, row[2]))
        ends = []
        for code, _, offset, size in ours[:_ENDS_SHOWN]:
            ending, step, kind = self._endings[code]
            ends.append(RowEnd(RecordLocation(step, kind, offset, size), ending.outcome))
        return ends


def _rank(ending: Ending) -> tuple[int, str]:
    return _RANK[ending.outcome], ending.step
