"""The operations that the compiler puts around each step's own work."""

from dataclasses import dataclass

from pipeline.errors import cut_short
from pipeline.records.lineage import Visit
from pipeline.records.reply import is_truncated
from pipeline.records.row import SAMPLED, Row
from pipeline.records.values import as_list, clone
from pipeline.runner.rows.tree import RowTree
from pipeline.task.task import Step


class Enter:
    """Counts a row into a step or block."""

    def __init__(self, step: Step) -> None:
        self._visit = Visit(step.name)

    async def run(self, row: Row, tree: RowTree) -> None:
        """Make this the row's current step."""
        row.begin_step(self._visit.step, row.seed.rounds)
        tree.recorder.enter(row, self._visit)


@dataclass(frozen=True)
class Leave:
    """Counts a row out of a step or block as passed."""

    files: tuple[str, ...]

    async def run(self, row: Row, tree: RowTree) -> None:
        """Write the row to `files`, and close its visit."""
        tree.recorder.write(row, self.files)
        tree.recorder.leave(row)


@dataclass(frozen=True)
class Write:
    """Writes the row to a step's `_mid` file."""

    file: str

    async def run(self, row: Row, tree: RowTree) -> None:
        """Add the row's line."""
        tree.recorder.write(row, (self.file,))


@dataclass(frozen=True)
class DropTruncated:
    """`on_truncated: drop`."""

    step: Step

    async def run(self, row: Row, tree: RowTree) -> None:
        """Drop a row whose reply was cut. Of several samples, keep those that are whole."""
        entry = row.history.get(self.step.name, {})
        reasons = as_list(entry.get("finish_reason"))
        whole = [n for n, reason in enumerate(reasons) if not is_truncated(reason)]
        if reasons and not whole:
            limit = entry.get("max_tokens", self.step.sampling["max_tokens"])
            raise cut_short(limit, str(reasons[0]))
        if isinstance(entry.get("finish_reason"), list):
            for field in entry.keys() & SAMPLED:
                entry[field] = [entry[field][n] for n in whole]


@dataclass(frozen=True)
class StoreReply:
    """`to: FIELD`."""

    field: str

    async def run(self, row: Row, tree: RowTree) -> None:
        """Copy the parsed value, or else the response or the score, into the field."""
        entry = row.history.get(row.step, {})
        row.user_data[self.field] = clone(
            entry.get("parsed", entry.get("response", entry.get("score")))
        )
