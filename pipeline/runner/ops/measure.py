"""The operation for functions such as `std.measure`."""

from dataclasses import dataclass

from pipeline.errors import as_row_error
from pipeline.records.row import Row
from pipeline.runner.rows.tree import RowTree
from pipeline.task.functions import Function


@dataclass(frozen=True)
class MeasureOp:
    """Counts a row in one of its step's measures."""

    name: str
    function: Function

    async def run(self, row: Row, tree: RowTree) -> None:
        """Record the function's measurement, and note on the row that it was measured."""
        try:  # too quick to be worth a thread
            measurement = self.function.body(row, **self.function.arguments)
        except Exception as error:
            raise as_row_error(error) from None
        visit = row.visits[-1]
        tree.recorder.stats.measured.setdefault((visit.step, self.name), []).append(measurement)
        row.visits = (*row.visits[:-1], visit._replace(measures=visit.measures | {self.name}))
