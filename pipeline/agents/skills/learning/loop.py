"""Run tasks as the rows of one agent step, strictly in order, since each uses earlier skills."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.agent_api.context import AgentContext
from pipeline.agents.browser.episode import chromium
from pipeline.agents.skills.learning.attempt import Player
from pipeline.agents.skills.learning.stages import Stages
from pipeline.agents.skills.learning.task_record import TaskRecord
from pipeline.errors import RunError


@dataclass
class LearningLoop:
    """Takes each task through the stages, one task at a time."""

    records: list[TaskRecord]  # one a row
    stages: Sequence[str]  # methods of Stages
    player: Player
    library: Path | None
    model: str
    on_done: Callable[[TaskRecord], None]
    earlier: list[TaskRecord] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._ended = [asyncio.Event() for _ in self.records]

    async def run_row(self, _: str, context: AgentContext) -> str:
        """Act as the step's agent: wait for the previous row, then run this row's stages."""
        position, stopping = int(context.row.user_data["id"]), False
        try:
            async with chromium.hold():  # the rows that wait keep one browser for all
                if position:
                    with context.waiting():
                        await self._ended[position - 1].wait()
                return await self._run_stages(self.records[position], context)
        except (RunError, asyncio.CancelledError):
            stopping = True  # the next row must not reset the site
            raise
        finally:
            if not stopping:
                self._ended[position].set()

    async def _run_stages(self, record: TaskRecord, context: AgentContext) -> str:
        learns = "induce" in self.stages or "verify" in self.stages
        stages = Stages(
            record, context, self.player, self.library, self.earlier, self.model, learns
        )
        for name in self.stages:
            before = _count_chats(context)
            await getattr(stages, name)()
            record.model_calls[name] = _count_chats(context) - before
        self.on_done(record)
        self.earlier.append(record)
        return record.played["answer"] or ""


def _count_chats(context: AgentContext) -> int:
    """Count the row's model calls, cached ones too, so that a resumed run reports the same."""
    return sum(entry["type"] == "chat" for entry in context.trace)
