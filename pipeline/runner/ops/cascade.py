"""The operations of a `cascade`. driver/cascade/ decides which model's label a row gets."""

from pipeline.errors import Drop, RowError, Waiting
from pipeline.records.row import LISTS, Record, Row
from pipeline.runner.ops.labels import LabelOp
from pipeline.runner.rows.tree import RowTree
from pipeline.task.cascade import small_name
from pipeline.task.labels import LABEL_PARTS

DECISION = "_cascade"  # in `row.extra`, from the sampling until `CascadeOp` has the row
SMALL_STANDS: Record = {"stands": True}
_REPLY = ("response", "finish_reason", "reasoning", *LABEL_PARTS)


class SmallModelOp(LabelOp):
    """Asks the small model. A row that it can't label goes on, for the large one."""

    async def run(self, row: Row, tree: RowTree) -> None:
        """Add the history entry, and keep what was set for the prompt, which is sent again."""
        given = {name: getattr(row, name) for name in LISTS}
        # `row.rng` goes by the step's name, and must choose the same prompt for both models.
        assert self._step.small_of
        row.step = self._step.small_of
        try:
            entry, asked = await self._prepare(row, tree)
        finally:
            row.step = self._step.name
        request = await self._request(asked, tree)
        try:
            await self._label(entry, request, row, tree)
        except Waiting:
            raise
        except (Drop, RowError) as why:
            entry |= dict.fromkeys(LABEL_PARTS) | {"error": str(why)}
        row.add_history(entry)
        for name, values in given.items():
            setattr(row, name, list(values))


class CascadeOp(LabelOp):
    """Gives a row the small model's label if that stands, and else the large model's."""

    async def run(self, row: Row, tree: RowTree) -> None:
        """Add the history entry, unless the row was sampled and has it."""
        step, decision = self._step, row.extra.pop(DECISION, None)
        assert step.spec.cascade
        if decision is None:
            await super().run(row, tree)
            row.history[step.name]["answered_by"] = step.spec.model_id_or_path
        elif decision == SMALL_STANDS:
            entry, _ = await self._prepare(row, tree)
            small = row.history[small_name(step.name)]
            entry |= {key: small[key] for key in _REPLY if key in small}
            row.add_history(entry | {"answered_by": step.spec.cascade.model})
        elif "agrees" not in decision:
            row.unanswered = decision["prompt"]
            raise (Drop if decision["is_drop"] else RowError)(decision["why"])


class SampleOp(CascadeOp):
    """Asks the large model for a sampled row, ahead of its turn."""

    async def run(self, row: Row, tree: RowTree) -> None:
        """Note how that has ended, so that a row is dropped or failed only in its turn."""
        try:
            await super().run(row, tree)
        except Waiting:
            raise
        except (Drop, RowError) as why:
            is_drop = isinstance(why, Drop)
            row.extra[DECISION] = {"why": str(why), "is_drop": is_drop, "prompt": row.unanswered}
        else:
            small, large = (row.history[name] for name in (small_name(row.step), row.step))
            row.extra[DECISION] = {"agrees": small["response"] == large["response"]}
