"""Run a file function: an undecorated `f(step_name, input_file, output_file)`."""

import logging
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pipeline.records import thinking
from pipeline.records.codec import to_line
from pipeline.records.readers import read_good_rows
from pipeline.records.row import PackedRow, Row
from pipeline.records.scratch import SpillDict
from pipeline.runner.driver.barrier import BarrierRunner
from pipeline.runner.stats.recorder import split_visits
from pipeline.task.working_directory import isolate_working_directory

KEY = "_key"  # the record's number, by which it is recognised when it comes back

log = logging.getLogger("stepmill")


def run_file_function(barrier: BarrierRunner) -> None:
    """Write all rows to a file, call the function, and hand on the rows of its output file."""
    step, function = barrier.step, barrier.function
    given, returned = (
        barrier.on_loop(
            barrier.state.folder.temporary, f"{step}_{kind}.{barrier.writer}.partial.jsonl"
        ).absolute()
        for kind in ("mid", "post")
    )
    matcher = _RecordMatcher(barrier)
    with given.open("wb") as file:
        file.writelines(map(matcher.encode, barrier.rows))
    return_to_folder = isolate_working_directory()
    try:
        with barrier.state.shutdown.watchdog.slot() as slot:
            slot.begin(function.name)
            function.body(step, str(given), str(returned), **function.arguments)
        return_to_folder()
        if returned.exists():
            matcher.hand_on(_read(returned))
        else:
            log.warning(
                "%s did not write its output_file, so it left out every row.", function.name
            )
    except (Exception, SystemExit) as error:
        raise barrier.failure(error) from None
    given.unlink(missing_ok=True)
    returned.unlink(missing_ok=True)


def _read(path: Path) -> Iterator[Row]:
    for value in read_good_rows(path):
        row = Row.from_value(value)
        if KEY in value:
            row.extra[KEY] = value.pop(KEY)
        thinking.unfold(row.history)
        yield row


class _RecordMatcher:
    """Tells which row each record that comes back was made from: by its `_key`, else by its id."""

    def __init__(self, barrier: BarrierRunner) -> None:
        self._barrier = barrier
        self._given: list[PackedRow] = []  # without their text
        self._by_id: dict[str, deque[int] | int] = {}

    def encode(self, packed: PackedRow) -> bytes:
        row, number = packed.unpack(), len(self._given)
        self._given.append(packed._replace(line=b""))
        name = str(row.user_data.get("id"))
        known = self._by_id.setdefault(name, number)  # most ids are unique, and a deque is large
        if isinstance(known, deque):
            known.append(number)
        elif known != number:
            self._by_id[name] = deque((known, number))
        thinking.fold(row.history)
        return to_line({**row.to_record(), KEY: number})

    def _number(self, row: Row) -> int | None:
        number = row.extra.pop(KEY, None)
        if type(number) is int and 0 <= number < len(self._given):
            return number
        known = self._by_id.get(str(row.user_data.get("id")))
        if not isinstance(known, deque):
            return known
        while len(known) > 1 and self._barrier.settled[known[0]]:
            known.popleft()
        return known[0]

    def hand_on(self, rows: Iterator[Row]) -> None:
        barrier = self._barrier
        with closing(SpillDict[bytes](barrier.state.folder.scratch)) as lines:
            results: list[PackedRow] = []
            for place, row in enumerate(rows):
                if (number := self._number(row)) is not None:
                    barrier.settled[number] = True
                    results.append(self._given[number])
                else:
                    barrier.adopt(row, None, results[-1].position.key[0] if results else 0)
                    results.append(PackedRow(row.position, row.seed, row.visits, b""))
                line = to_line(row.to_record())
                lines.put(place, line, len(line))
            results = self._fanned_out(results)
            # The function's order stands, unless a group function needs its members together.
            order = list(range(len(results)))
            if barrier.group_follows:
                order.sort(key=lambda place: results[place].position.key[0])
            for place in order:
                barrier.hand_on(results[place]._replace(line=lines.take(place) or b""))

    def _fanned_out(self, rows: list[PackedRow]) -> list[PackedRow]:
        """A function that gives any row back twice is a fan-out, for all its rows."""
        if len({row.position.key for row in rows}) == len(rows):
            return rows
        given, seen, children = {row.position.key for row in self._given}, Counter[object](), []
        for row in rows:
            if (key := row.position.key) in given:
                position, visits = row.position.child(seen[key]), split_visits(row.visits, key)
                row = row._replace(position=position, visits=visits)
                seen[key] += 1
            children.append(row)
        return children
