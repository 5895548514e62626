"""Run a `@per_stream` function."""

from collections.abc import Iterator

from pipeline.errors import Drop, RowError
from pipeline.records.lineage import Key
from pipeline.records.row import Row, RowContext
from pipeline.runner.driver.barrier import BarrierRunner
from pipeline.runner.watchdog.monitor import Slot
from pipeline.task.working_directory import isolate_working_directory

# How many rows it may add before it takes the next: this, or so many for each row taken so far.
MAX_ADDED, _ADDED_PER_ROW = 1_000_000, 100


def run_stream_function(barrier: BarrierRunner) -> None:
    """Give the function an iterator of all rows, and hand on those that it yields."""
    return_to_folder = isolate_working_directory()
    try:
        with barrier.state.shutdown.watchdog.slot() as slot:
            _Stream(barrier, slot).run()
    except (Exception, SystemExit) as error:
        raise barrier.failure(error) from None
    return_to_folder()


class _Stream:
    def __init__(self, barrier: BarrierRunner, slot: Slot) -> None:
        self._barrier, self._slot = barrier, slot
        self._latest: Row | None = None  # the row that it was last given, until there are no more
        self._added = 0  # since then
        self._emitted: list[tuple[str, bytes]] = []
        self._given: Key = (0,)  # the key of the latest row given, and of the latest kept
        self._kept: Key = (0,)

    def run(self) -> None:
        function = self._barrier.function
        self._slot.begin(function.name)
        kept = function.body(self.rows(), **function.arguments)
        if kept is None:
            raise RowError("it must yield the rows to keep")
        for row in kept:
            if not isinstance(row, Row):
                raise function.not_a_row(row)
            self.keep(row)
            self._slot.begin(function.name, self._latest)
        self.write_emitted()

    def rows(self) -> Iterator[Row]:
        name = self._barrier.function.name
        self._slot.end()  # while it waits for a row
        roots, task = self._barrier.state.media_roots, self._barrier.state.task
        for number, packed in enumerate(self._barrier.rows):
            self.write_emitted()
            row = packed.unpack()
            row.context = RowContext(
                roots, self._emitted, task.known_names, self._drop, number, task.save_dir
            )
            self._given = row.position.key
            self._latest, self._added = row, 0
            self._slot.begin(name, row)
            yield row
            self._slot.end()
        self._latest = None
        self._slot.begin(name)

    def write_emitted(self) -> None:
        if self._emitted:
            self._barrier.write_emitted(self._emitted, self._given)
            self._emitted.clear()

    def _drop(self, row: Row, why: Drop | RowError) -> None:
        assert row.context
        if not self._barrier.settled[row.context.number]:
            self._barrier.settled[row.context.number] = True
            self._barrier.end(row, why, self._barrier.writer)

    def keep(self, row: Row) -> None:
        barrier, number = self._barrier, row.context.number if row.context else -1
        if number < 0 or barrier.settled[number]:  # a new row, or one that is yielded again
            self._added += 1
            if self._added > (most := max(MAX_ADDED, _ADDED_PER_ROW * len(barrier.settled))):
                raise RowError(f"it added more than {most:,} rows without taking another")
            parent, row = row if number >= 0 else None, row.copy()
            barrier.adopt(row, parent, self._given[0])
        else:
            barrier.settled[number] = True
        if barrier.group_follows and row.position.key[0] < self._kept[0]:
            raise RowError("it reordered the rows, but a later group function needs their order")
        self._kept = row.position.key
        try:
            row.tidy()
            barrier.hand_on(row.pack())
        except RowError as error:
            barrier.end(row, error, barrier.writer)
