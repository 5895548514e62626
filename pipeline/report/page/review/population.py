"""Read a run's kept and dropped rows into strata, with their verdicts hidden."""

import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import ConfigError, RunError, nearest
from pipeline.records.reasons import reason_kind
from pipeline.records.row import Record
from pipeline.records.scratch import scratch_database
from pipeline.report.flow import is_copy
from pipeline.report.page import values
from pipeline.report.page.fields import FieldOrigins
from pipeline.report.page.files import RecordLocation, RunFiles
from pipeline.report.page.review.content import Part, content_of, key_of, parts_of
from pipeline.report.page.review.sample import Candidate, Stratum, draw
from pipeline.report.page.review.verdicts import Verdicts, is_numeric
from pipeline.report.page.series import is_chartable
from pipeline.task.expression_values import as_number

_LOOKED_AT, _MAX_SCORES = 200, 16
_COUNT_COPY = "INSERT INTO seen VALUES (?, ?, 0) ON CONFLICT DO UPDATE SET n = n + 1 RETURNING n"


class Settings(NamedTuple):
    """What decides the sample. Each label stores it, so that the next review goes on alike."""

    seed: int = 0
    shown: Collection[str] = ()
    hidden: Collection[str] = ()


class Population:
    """The rows that a run kept or dropped. `given` settings go before those of `earlier` labels."""

    def __init__(self, files: RunFiles, earlier: Settings, given: Settings) -> None:
        self._files = files
        cascades = (step["cascade"] for step in files.run["steps"].values() if "cascade" in step)
        self._small_steps = [cascade["small_step"] for cascade in cascades]
        origins = FieldOrigins(files)
        self._inputs = origins.inputs or origins.stable()
        self._first = {
            end: [(record, parts_of(record, self._inputs)) for _, record in rows]
            for end in self._ends()
            if (rows := list(islice(self._records(*end), _LOOKED_AT)))
        }
        reasons = {
            step: {str(record.get("reason"))[:300] for record, _ in rows}
            for (step, kind), rows in self._first.items()
            if kind == "dropped"
        }
        every = [row for rows in self._first.values() for row in rows]
        verdicts = Verdicts(every, reasons, files.steps, self._inputs)
        for name in {*given.shown, *given.hidden} - verdicts.known:
            hint = (
                nearest(name, verdicts.known) or f" They have: {', '.join(sorted(verdicts.known))}."
            )
            raise ConfigError(f'the rows of {files.folder} have no field or step "{name}".{hint}')
        hidden = (verdicts.names - set(earlier.shown)) | set(earlier.hidden)
        self._hidden = (hidden - set(given.shown)) | set(given.hidden)
        # The parts of a hidden step are hidden with it.
        self._wanted = {*earlier.shown, *given.shown} - self._hidden
        self._wanted -= {p.name for _, ps in every for p in ps if p.step in given.hidden} - {
            *given.shown
        }
        self._known = verdicts.known
        shown = {
            name for _, parts in every for part in self._visible(parts) for name in _names(part)
        }
        self.settings = Settings(
            given.seed, sorted((shown | self._wanted) - self._hidden), sorted(self._hidden)
        )
        # For the user. A score that is stored under its hidden step's name needs no mention.
        self.hidden = sorted(
            (self._hidden & verdicts.known) - {f"user_data.{n}" for n in self._hidden}
        )
        self.suspect = sorted((verdicts.names & shown) - self._hidden - set(given.shown))
        numbers = dict.fromkeys(name for record, _ in every for name, _ in _numbers(record))
        scores = (n for n in numbers if n not in self._inputs or verdicts.is_named_in_reasons(n))
        self._scores = set(islice(scores, _MAX_SCORES))

    def parts(self, record: Record, stratum: Stratum) -> list[Part]:
        """Return what is shown of a row in this stratum."""
        self._forget_drafts(record)
        return _within(self._visible(parts_of(record, self._inputs)), stratum)

    def strata(self) -> list[Stratum]:
        """Read every row once, and return the strata with their samples."""
        targets = self._targets()
        try:
            with (
                tempfile.TemporaryDirectory() as folder,
                closing(scratch_database(Path(folder))) as seen,
            ):
                seen.execute(
                    "CREATE TABLE seen (stratum, key, n, PRIMARY KEY (stratum, key)) WITHOUT ROWID"
                )
                for end, strata in targets.items():
                    for location, record in self._records(*end):
                        self._offer(location, record, strata, seen)
        except sqlite3.OperationalError as error:
            raise RunError(
                f"the rows can't be sampled: {error}. Set TMPDIR to a folder with free space."
            ) from None
        return list(dict.fromkeys(one for strata in targets.values() for one in strata))

    def _offer(
        self,
        location: RecordLocation,
        record: Record,
        strata: list[Stratum],
        seen: sqlite3.Connection,
    ) -> None:
        parts = self._visible(parts_of(record, self._inputs))
        scores = {name: value for name, value in _numbers(record) if name in self._scores}
        for stratum in strata:
            key = key_of(content_of(_within(parts, stratum)))
            [(copy,)] = seen.execute(_COUNT_COPY, (id(stratum), bytes.fromhex(key)))
            why = reason_kind(str(record.get("reason"))) if stratum.kind == "dropped" else ""
            stratum.offer(
                Candidate(draw(self.settings.seed, key, copy), key, location, scores, why)
            )

    def _forget_drafts(self, record: Record) -> None:
        """A cascade's small model only proposes a label; the step's own entry has the result."""
        for step in self._small_steps:
            record["history"].pop(step, None)

    def _ends(self) -> list[tuple[str, str]]:
        steps = self._files.steps
        return [*((step, "dropped") for step in steps), (steps[-1], "post")]

    def _records(self, step: str, kind: str) -> Iterator[tuple[RecordLocation, Record]]:
        for offset, size, record in self._files.scan(step, kind):
            self._forget_drafts(record)
            if kind == "post" or not is_copy(self._files.run, step, record.get("reason")):
                yield RecordLocation(step, kind, offset, size), record

    def _visible(self, parts: list[Part]) -> list[Part]:
        return [
            part
            for part in parts
            if part.name in self._wanted
            or not (
                part.name in self._hidden
                or part.step in self._hidden
                or (part.name not in self._known and is_numeric(part.value))
            )
        ]

    def _targets(self) -> dict[tuple[str, str], list[Stratum]]:
        """The strata that the rows of each file belong to."""
        names = {
            end: frozenset(
                part.name for _, parts in rows for part in self._visible(parts) if _is_usual(part)
            )
            for end, rows in self._first.items()
        }
        whole = names.get(self._ends()[-1], frozenset())
        targets: dict[tuple[str, str], list[Stratum]] = {}
        passed: list[Stratum] = []
        ends = list(names)
        for number, (step, kind) in enumerate(ends):
            own = None if names[step, kind] >= whole else names[step, kind]
            stratum = Stratum("kept") if kind == "post" else Stratum("dropped", step, own)
            targets[step, kind] = [stratum, *passed]
            if own is not None and own not in map(names.get, ends[number + 1 :]):
                passed.append(Stratum("passed", step, own))
        return targets


def _names(part: Part) -> list[str]:
    return [part.name, part.step] if part.step else [part.name]


def _is_usual(part: Part) -> bool:
    """Reasoning and tool calls come and go with a step's reply."""
    return part.kind in ("field", "parsed", "response")


def _within(parts: list[Part], stratum: Stratum) -> list[Part]:
    if (names := stratum.names) is None:
        return parts
    steps = {part.step for part in parts if part.name in names}
    return [p for p in parts if p.name in names or (p.step in steps and not _is_usual(p))]


def _numbers(record: Record) -> Iterator[tuple[str, float]]:
    """A row's numbers, by the names that a task would use."""
    found: list[tuple[str, object]] = list(values.data_numbers(record, {"id"}))
    texts = [(name, value) for name, value in record["user_data"].items() if name != "id"]
    for step in record["history"]:
        entry = values.entry_of(record, step)
        texts.append((step, entry.get("response")))
        if not isinstance(entry.get("response"), list):
            for name, number in values.entry_numbers(entry):
                found.append((f"{step}.{name.removeprefix('parsed.')}", number))
    found += [
        (name, as_number(text)) for name, text in texts if type(text) is str and len(text) < 20
    ]
    for name, value in found:
        if isinstance(value, int | float) and is_chartable(value):
            yield name, value
