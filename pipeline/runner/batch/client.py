"""An executor that queues the requests of batch roles, and lets their rows go until later."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.engines.batch import service_for
from pipeline.engines.endpoint import wire
from pipeline.engines.endpoint.compatibility import FieldAdapter
from pipeline.engines.plan import Plan
from pipeline.engines.protocol import Request
from pipeline.errors import RowError, SettingRefused, Waiting
from pipeline.media.loader import MediaInUse
from pipeline.records.batches import BatchStore, Outcome, form_of
from pipeline.records.lineage import Key
from pipeline.records.reply import Reply
from pipeline.records.row import Row
from pipeline.runner.cache.client import CachedClient
from pipeline.runner.cache.replies import JournalCache, RequestKey
from pipeline.runner.cache.samples import join_samples
from pipeline.runner.cost.bound import most_completion_tokens, most_prompt_tokens
from pipeline.runner.executors.local import LocalExecutor, ObservedExecutor
from pipeline.runner.executors.protocol import WorkItem
from pipeline.runner.rows.tree import TreeResult
from pipeline.runner.shutdown import Shutdown
from pipeline.task.arguments import states_temperature
from pipeline.task.task import Step, Task

_FAILED_LIVE = 1  # in place of a status


def role_of(step: Step) -> str:
    """Return the name under which a step's batches are stored. It outlasts a moved endpoint."""
    return f"{step.spec.model_id_or_path}={step.model and step.model.id}"


class BatchQueue:
    """What the passes of one run share: the store, and what each service is known to refuse."""

    def __init__(self, task: Task, store: BatchStore) -> None:
        self.task, self.store = task, store
        self.adapters = {step.model: FieldAdapter(step.model) for step in task.steps if step.model}
        # By input position, for the trees in progress: each waiting row's key, and its step.
        self.waiting: dict[int, dict[Key, str]] = {}
        self.steps_waiting: set[str] = set()  # in this pass
        self.replies_used: Counter[str] = Counter()  # in this pass, by step

    def executor(
        self, task: Task, plan: Plan, roots: list[Path], cache: JournalCache, shutdown: Shutdown
    ) -> LocalExecutor:
        """Return the real executor, with a client that queues here."""
        self.steps_waiting, self.replies_used = set(), Counter()
        client = partial(_QueueingClient, self)
        return ObservedExecutor(
            task, plan, roots, cache, shutdown, client=client, on_result=self._note_result
        )

    def _note_result(self, work: WorkItem, result: TreeResult) -> TreeResult:
        for name, counts in result.stats.counts.items():
            self.replies_used[name] += int(counts["cached"] + counts["requests"])
        is_waiting = bool(self.waiting.pop(work.rows[0].position.key[0], ()))
        has_failed_so = any(isinstance(failure.error, Waiting) for failure in result.failures)
        return result._replace(waits=is_waiting or has_failed_so)


class _QueueingClient(CachedClient):
    def __init__(self, queue: BatchQueue, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._queue = queue

    async def send(
        self, step: Step, row: Row, request: Request, in_use: MediaInUse, keys: list[RequestKey]
    ) -> Reply:
        self._raise_if_waiting(step, row)
        request_id = hashlib.sha256(ascii(keys).encode()).hexdigest()[:32]
        outcome = self._queue.store.outcome(request_id)
        if outcome and outcome.status == 200:  # this run has its reply, which does not fit a schema
            if all(replies := await self._cache.find(keys)):
                return join_samples(filter(None, replies))
            outcome = None
        if step.model and step.model.batch:
            await self._enqueue(step, row, request, in_use, keys, request_id, outcome)
            if step.agent:  # its calls that have already begun go in the same batch
                await asyncio.sleep(0.005)
            self._queue.waiting.setdefault(row.position.key[0], {})[row.position.key] = step.name
            self._queue.steps_waiting.add(step.name)
            raise Waiting
        if outcome and outcome.status == _FAILED_LIVE:
            raise RowError(outcome.error.decode())
        try:
            reply = await super().send(step, row, request, in_use, keys)
        except RowError as error:
            failure = Outcome(_FAILED_LIVE, str(error).encode(errors="replace"))
            self._queue.store.note_live(request_id, failure)
            raise
        self._queue.store.note_live(request_id, Outcome(200, b""))
        return reply

    async def _enqueue(
        self,
        step: Step,
        row: Row,
        request: Request,
        in_use: MediaInUse,
        keys: list[RequestKey],
        request_id: str,
        outcome: Outcome | None,
    ) -> None:
        """Queue a request unless it is in a batch. Raise RowError if it has failed in one."""
        assert step.model
        if outcome and outcome.status is None:
            return
        service, adapter = service_for(step.model), self._queue.adapters[step.model]
        is_default = request.sampling["temperature"] == 0 and not states_temperature(step.spec)
        if is_default and not service.takes_default_temperature:
            raise SettingRefused("the batch service takes no temperature", ["temperature"])
        for item in request.media:
            await self._media.load(item, in_use)
        request = self._as_sent(step, row, request)
        while True:
            sent = adapter.adapt(request)
            body = service.translate(wire.encode_request(step.model.id, sent))
            if not outcome or outcome.form != form_of(body):
                break
            words = outcome.error.decode()
            if not (outcome.status in (400, 422) and adapter.learn(sent, words)):
                raise RowError(f"HTTP {outcome.status}: {words}")
        tokens = most_prompt_tokens(request, self._queue.task.base), most_completion_tokens(request)
        most_cost = step.price.cost(*tokens) if step.price else 0
        self._queue.store.queue(request_id, role_of(step), step.name, keys, most_cost, body)

    async def call_tool(self, step: Step, row: Row, call: Callable[[], Awaitable[str]]) -> str:
        self._raise_if_waiting(step, row)
        result = await call()
        self._raise_if_waiting(step, row)  # a tool may have caught the error of its own request
        return result

    def _raise_if_waiting(self, step: Step, row: Row) -> None:
        """An agent may catch `Waiting` and go on, to calls that no real run would make."""
        key, waiting = row.position.key, self._queue.waiting.get(row.position.key[0], {})
        is_sampled = step.samples or "n" in step.sampling  # its samples all go in one batch
        for other, name in waiting.items():
            if key[: len(other)] == other and not (is_sampled and name == step.name):
                raise Waiting
