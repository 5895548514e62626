"""Read all of a run's records once, to count reasons, scores and lengths and find rows' ends."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.records.reasons import reason_kind
from pipeline.records.row import Record
from pipeline.report.flow import REASON_FIELD, is_copy
from pipeline.report.page import values
from pipeline.report.page.fields import FieldOrigins
from pipeline.report.page.files import RecordLocation, RunFiles
from pipeline.report.page.reasons import Reason
from pipeline.report.page.series import Series

_MAX_KINDS, _MAX_SERIES = 1000, 100
_SLOTS = 2**25


class RowEnd(NamedTuple):
    """A row's last record, and its outcome."""

    location: RecordLocation
    outcome: str  # "passed", "dropped", "failed", or "waiting" in a run that has not finished


class ChartKey(NamedTuple):
    """Identifies a histogram: the step, and the value that it counts."""

    step: str  # empty for a field of which the files don't tell the step
    source: str  # "user_data", "parsed" (any number in the history entry) or "length"
    name: str


class RunScan:
    """One pass over a run's files, and the statistics that it gathers."""

    def __init__(self, files: RunFiles) -> None:
        self.files, self.fields = files, FieldOrigins(files)
        self.reasons: dict[tuple[str, str], dict[str, Reason]] = {}
        self.unlisted: dict[tuple[str, str], int] = {}  # rows whose reasons found no room
        self._series: dict[tuple[str, str], dict[str, Series]] = {}
        self._ends_only = files.ends_only
        self._without_mid = [step for step in files.steps if not files.has(step, "mid")]

    def ends(self) -> Iterator[tuple[RowEnd, str, Record]]:
        """Read every file once, and yield each row's end with the kind of its reason."""
        files, later = self.files, _LaterIds(needed=not self.files.finished)
        for step in reversed(files.steps):
            later.next_stage()
            for kind in ("failed", "dropped", "post", "mid"):
                if kind == "mid":
                    later.next_stage()
                is_end = kind in REASON_FIELD or (kind == "post" and step == files.steps[-1])
                outcome = "waiting" if not is_end else "passed" if kind == "post" else kind
                for offset, size, record in files.scan(step, kind):
                    if is_copy(files.run, step, record.get(REASON_FIELD.get(kind, ""))):
                        continue
                    self._count(step, kind, record, is_end)
                    if (later.needed and later.lacks(record)) or is_end:
                        why = self._reason(step, kind, record) if kind in REASON_FIELD else ""
                        yield RowEnd(RecordLocation(step, kind, offset, size), outcome), why, record

    def chart_series(self) -> dict[ChartKey, Series]:
        """Return each histogram's values, once `ends` has been read.

        A field counts for the first step that has it, and for steps that change it.
        """
        chart_series, seen = {}, set[str]()
        for step in (*self.files.steps, ""):
            for source in ("user_data", "parsed", "length"):
                for name, series in self._series.get((step, source), {}).items():
                    if source != "user_data" or name not in seen or name in self.fields.changed:
                        chart_series[ChartKey(step, source, name)] = series
            seen.update(self._series.get((step, "user_data"), ()))
        return _without_copies(chart_series)

    def _count(self, step: str, kind: str, record: Record, is_end: bool) -> None:
        if kind == "mid":
            return self._count_reply(step, record)
        if not self._ends_only and step in self._without_mid:
            self._count_reply(step, record)
        if kind != "failed":
            owner = "" if self._ends_only else step
            for name, value in values.data_numbers(record, self.fields.inherited[step]):
                self._add(owner, "user_data", name, value, record, kind == "dropped")
        for other in self._without_mid if is_end and self._ends_only else ():
            self._count_reply(other, record)

    def _count_reply(self, step: str, record: Record) -> None:
        entry = values.entry_of(record, step)
        for reply, cut in values.replies(entry):
            if isinstance(reply, str) and "probabilities" not in entry:  # which a label has
                self._add(step, "length", "", len(reply), record, cut)
        if not values.NUMBER_KEYS.isdisjoint(entry):
            for name, value in values.entry_numbers(entry):
                self._add(step, "parsed", name, value, record, False)

    def _add(
        self, step: str, source: str, name: str, value: float, record: Record, marked: bool
    ) -> None:
        row = values.row_id(record)
        try:
            self._series[step, source][name].add(value, marked, row)
        except KeyError:
            known = self._series.setdefault((step, source), {})
            if len(known) < _MAX_SERIES:
                known.setdefault(name, Series()).add(value, marked, row)

    def _reason(self, step: str, outcome: str, record: Record) -> str:
        text = str(record.get(REASON_FIELD[outcome]))[:1000]
        known, kind = self.reasons.setdefault((step, outcome), {}), reason_kind(text)
        if kind not in known:
            if len(known) == _MAX_KINDS:
                self.unlisted[step, outcome] = self.unlisted.get((step, outcome), 0) + 1
                return ""
            known[kind] = Reason(text)
        known[kind].add(text)
        return kind


def _without_copies(charts: dict[ChartKey, Series]) -> dict[ChartKey, Series]:
    """Of scores that are equal row by row, keep one: if possible, one that marks dropped rows."""
    best: dict[object, ChartKey] = {}
    for key, series in charts.items():
        # Two scores that are constant may be equal by chance.
        is_told_apart = key.source != "length" and series.low < series.high
        same = (
            series.checksum
            if is_told_apart
            else (key.step, key.name.split(".")[-1], series.checksum)
        )
        if same not in best or (series.counts[1] and not charts[best[same]].counts[1]):
            best[same] = key
    return {key: series for key, series in charts.items() if key in best.values()}


class _LaterIds:
    """Which ids the later files hold, in a table of fixed size. A clash hides a waiting row."""

    def __init__(self, *, needed: bool) -> None:
        self.needed = needed
        self._stages, self._stage = bytearray(_SLOTS if needed else 0), 0

    def next_stage(self) -> None:
        self._stage = self._stage % 255 + 1

    def lacks(self, record: Record) -> bool:
        slot = zlib.crc32(values.row_id(record).encode(errors="replace")) % _SLOTS
        self._stages[slot] = self._stages[slot] or self._stage
        return self._stages[slot] == self._stage
