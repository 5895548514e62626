"""An executor that sends nothing. A request that the journal lacks is noted, and ends its row."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.engines.endpoint.dialects import DIALECTS
from pipeline.engines.plan import Plan
from pipeline.engines.protocol import Request
from pipeline.errors import RowError
from pipeline.media.loader import MediaInUse
from pipeline.records.journal import ReadOnlyJournal
from pipeline.records.lineage import Key
from pipeline.records.reply import Reply
from pipeline.records.row import Row
from pipeline.runner.cache.client import CachedClient
from pipeline.runner.cache.replies import JournalCache, RequestKey
from pipeline.runner.executors.local import LocalExecutor, ObservedExecutor
from pipeline.runner.executors.protocol import WorkItem
from pipeline.runner.rows.tree import TreeResult
from pipeline.runner.shutdown import Shutdown
from pipeline.runner.stats.counts import prompt_size
from pipeline.task.task import Step, Task

MISSING = "its reply is not in the journal"


@dataclass
class StepMisses:
    """What the journal lacks for one step."""

    rows: int = 0  # that got no further than this step
    asked: Counter[str] = field(default_factory=Counter)  # their `replies` and `choices`
    requests: int = 0  # equal ones count once, here and below
    prompt_size: int = 0
    choices: int = 0  # of those that were never answered
    earlier_tokens: int = 0  # of the others' stored replies, which were cut or are not fresh


class Misses:
    """What a replay has found missing, and the counts of the rows that missed nothing."""

    def __init__(self, journal: ReadOnlyJournal) -> None:
        self.steps: defaultdict[str, StepMisses] = defaultdict(StepMisses)
        self.answered: defaultdict[str, Counter[str]] = defaultdict(Counter)  # as in `run.json`
        self._journal = journal
        self._keys: set[RequestKey] = set()
        self._inputs: set[int] = set()  # the positions of the input rows that have missed a reply
        self._agents: set[Key] = set()

    def executor(
        self, task: Task, plan: Plan, roots: list[Path], cache: JournalCache, shutdown: Shutdown
    ) -> LocalExecutor:
        """Return the real executor, with a client that reports here and sends nothing."""
        client, note = partial(_NotingClient, self), partial(self._note_result, task)
        return ObservedExecutor(task, plan, roots, cache, shutdown, client=client, on_result=note)

    def add(self, step: Step, row: Row, missing: tuple[RequestKey, Request] | None) -> None:
        """Note that a row lacks the reply to a request, or the result of a tool call."""
        place = row.position.key
        # An agent may catch the error and go on, to requests that no real run would make.
        follows_miss = any(place[:end] in self._agents for end in range(1, len(place) + 1))
        self._inputs.add(place[0])
        if step.agent or step.tools:
            self._agents.add(place)
        if follows_miss or not missing:
            return
        own, (key, request) = self.steps[step.name], missing
        samples = request.sampling.get("n", 1)
        requests = 1 if not step.model or DIALECTS[step.model.api].takes_n else samples
        own.asked.update(replies=requests, choices=samples)
        if key not in self._keys:
            self._keys.add(key)
            own.requests += requests
            own.prompt_size += prompt_size(request) * requests
            if earlier := self._journal.latest(key[0]):
                own.earlier_tokens += min(earlier.completion_tokens, key[1] * samples)
            else:
                own.choices += samples

    def _note_result(self, task: Task, work: WorkItem, result: TreeResult) -> TreeResult:
        """Count the rows that a miss has ended, with the groups that they belong to."""
        position = work.rows[0].position.key[0]
        if any(MISSING in str(failure.error) for failure in result.failures):
            self._inputs.add(position)
        stopped = [failure.step for failure in result.failures if position in self._inputs]
        for name in stopped:
            self.steps[name].rows += 1
        for top in task.top_level:
            if not any(step.name in stopped for step in top.walk()):
                for step in top.walk():
                    self.answered[step.name].update(result.stats.counts.get(step.name, {}))
        return result


class _NotingClient(CachedClient):
    def __init__(self, misses: Misses, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._misses = misses

    async def send(
        self, step: Step, row: Row, request: Request, in_use: MediaInUse, keys: list[RequestKey]
    ) -> Reply:
        self._misses.add(step, row, (self.request_key(step, row, request), request))
        raise RowError(MISSING)

    def buys_singly(self, step: Step) -> bool:
        return False  # the first miss ends the row, so it must hold all the samples

    async def call_tool(self, step: Step, row: Row, call: Callable[[], Awaitable[str]]) -> str:
        self._misses.add(step, row, None)
        raise RowError(MISSING)
