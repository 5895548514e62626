"""Submit the queued requests as batches, wait for them, and put their replies in the journal."""

import asyncio
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

from pipeline.engines.batch import service_for
from pipeline.engines.batch.http import Api, NotFound, Unanswered
from pipeline.engines.batch.protocol import BatchService, Line, Progress
from pipeline.engines.endpoint import failures, wire
from pipeline.errors import RunError
from pipeline.records.batches import Batch, BatchStore, Keys, Outcome
from pipeline.records.reply import FILTERED, Choice, Reply
from pipeline.records.run_folder import RunFolder
from pipeline.runner.batch.client import role_of
from pipeline.runner.cache.samples import split_samples
from pipeline.runner.cost.tracker import budget_reached
from pipeline.task.task import Task

_FIRST_WAIT = 0.25
_CLOCK_SKEW = 3600  # seconds by which the service's clock may be behind ours
_MOST_EMPTY_BATCHES = 3
_COMMIT_EVERY = 1000

log = logging.getLogger("stepmill")


class Exchange:
    """A run's traffic with its batch services. Any call may be killed and made again."""

    def __init__(self, task: Task, folder: RunFolder, store: BatchStore) -> None:
        self._task, self._folder, self._store = task, folder, store
        self._models = {role_of(s): s.model for s in task.steps if s.model and s.model.endpoints}
        for batch in store.open_batches():  # its role may have been renamed since
            for model in list(self._models.values()):
                if batch.role.partition("=")[2] == model.id:
                    self._models.setdefault(batch.role, model)
        self._prices = {step.name: step.price for step in task.steps}
        self._services: dict[str, BatchService] = {}
        self._apis: dict[str, Api] = {}
        self._answered: dict[str, int] = {}  # by token
        self._most_open: dict[str, int] = {}  # requests by role, once a service has shown a quota
        self._no_credit: str | None = None  # the words of a line that said so
        self._empty_batches = 0  # batches in a row that gave nothing
        self.bought: defaultdict[str, Counter[str]] = defaultdict(Counter)  # as in `run.json`

    def open_batches(self) -> list[dict[str, Any]]:
        """Return `batches` for `run.json`."""
        return [
            {
                "id": " or ".join(batch.ids or ()) or None,
                "model": batch.role.partition("=")[2],
                "requests": batch.size,
                "answered": self._answered.get(batch.token, 0),
            }
            for batch in self._store.open_batches()
        ]

    async def run(self, on_change: Callable[[], None], *, wait: bool) -> None:
        """Collect what has ended. With `wait`, also submit the queue, and return once all has."""
        self._folder.scratch.mkdir(exist_ok=True)
        async with AsyncExitStack() as stack:
            for role, model in self._models.items():
                api = Api(model, self._task.base.retry_seconds, self._folder.scratch)
                stack.push_async_callback(api.close)
                self._apis[role], self._services[role] = api, service_for(model)(api)
            try:
                await self._work(on_change, wait)
            except (LookupError, TypeError, AttributeError) as error:
                raise RunError(
                    f"a batch service gave an answer of unknown form: {error!r}"
                ) from None
            finally:
                on_change()

    async def _work(self, on_change: Callable[[], None], wait: bool) -> None:
        pause = _FIRST_WAIT
        if (
            wait
            and not self._own_batches()
            and all(self._store.next_cost(r) is None for r in self._models)
        ):
            raise RunError(
                "rows wait for a batch of a model that the task no longer names. Put its role "
                f"back, or delete {self._store.path} to send the requests again."
            )
        while True:
            for batch in self._own_batches():
                await self._look_at(batch)
            for role in self._models if wait else ():
                while await self._submit(role):
                    on_change()
            if not (wait and (batches := self._own_batches())):
                break
            on_change()
            pause = min(pause * 2, *(self._models[batch.role].poll_seconds for batch in batches))
            await asyncio.sleep(pause)
        for role in self._models if wait else ():
            if (cost := self._store.next_cost(role)) is not None:
                raise budget_reached(self._task.options.budget or 0, self.spent, cost)

    @property
    def spent(self) -> float:
        """What this command has paid, or may have."""
        return sum(each["cost"] + each["cost_unconfirmed"] for each in self.bought.values())

    @property
    def reserved(self) -> float:
        """The most that the open batches may cost."""
        return sum(batch.most_cost for batch in self._own_batches())

    def _own_batches(self) -> list[Batch]:
        return [batch for batch in self._store.open_batches() if batch.role in self._models]

    async def _submit(self, role: str) -> bool:
        service, budget = self._services[role], self._task.options.budget
        room = service.max_requests
        if role in self._most_open:
            sent = sum(batch.size for batch in self._own_batches() if batch.role == role)
            room = max(0, min(room, self._most_open[role] - sent))
        money = math.inf if budget is None else max(0, budget - self.spent - self.reserved)
        if not (batch := self._store.begin_batch(role, room, service.max_bytes, money)):
            return False
        try:
            batch_id = await service.create(batch.token, self._store.bodies(batch))
        except Unanswered as error:
            log.warning("%s. Looking whether it has made the batch.", error)
            return False
        except RunError:
            self._store.end_batch(batch)
            raise
        self._store.set_ids(batch, [batch_id], is_sure=True)
        log.info("Batch %s has %s requests.", batch_id, f"{batch.size:,}")
        return True

    async def _look_at(self, batch: Batch) -> None:
        service = self._services[batch.role]
        if batch.ids is None:
            # The service may still be working on the call that got no answer.
            await asyncio.sleep(max(1, self._models[batch.role].poll_seconds))
            found = await service.find(batch.token, batch.size, batch.began - _CLOCK_SKEW)
            batch = self._store.set_ids(batch, found, is_sure=False)
        for batch_id in batch.ids or ():
            try:
                progress = await service.progress(batch_id)
            except NotFound as error:
                raise RunError(
                    f"{error}\nIf the batch is gone, delete {self._store.path} to send its "
                    "requests again."
                ) from None
            self._answered[batch.token] = progress.answered
            if not progress.ending:
                continue
            if (
                (settled := await self._collect(batch, progress))
                or batch.is_sure
                or self._no_credit
            ):
                return self._end(batch, batch_id, progress, settled)
            others = [other for other in batch.ids or () if other != batch_id]
            batch = self._store.set_ids(batch, others, is_sure=False)
        if not batch.ids:
            self._store.end_batch(batch)
            self._count_empty("the service made no batch, or one with no results")
        return None

    async def _collect(self, batch: Batch, progress: Progress) -> int:
        settled, journal = 0, self._folder.journal
        async for line in self._services[batch.role].results(progress):
            if not (found := self._store.waiting(batch, line.custom_id)):
                continue
            step, keys, most_cost = found
            if line.status != 200 and failures.meant_status(line.status, line.body) == 402:
                self._no_credit = self._apis[batch.role].error_text(line.body)
                continue
            if reply := _reply(line, keys):
                for key, part in zip(
                    keys, split_samples(reply) if keys[1:] else [reply], strict=True
                ):
                    journal.add(*key, part)
                self._charge(step, reply, most_cost)
                outcome = Outcome(200, b"")
            else:
                words = self._apis[batch.role].error_text(line.body).encode(errors="replace")
                outcome = Outcome(502 if line.status == 200 else line.status, words)
            self._store.settle(line.custom_id, outcome)
            if not (settled := settled + 1) % _COMMIT_EVERY:
                journal.commit()
        journal.commit()
        return settled

    def _charge(self, step: str, reply: Reply, most_cost: float) -> None:
        amounts: dict[str, Any] = {"requests": 1, "new_tokens": reply.completion_tokens}
        if price := self._prices.get(step):
            cost = price.cost(reply.prompt_tokens, reply.completion_tokens)
            has_usage = reply.prompt_tokens or reply.completion_tokens
            amounts |= {"cost": cost} if has_usage else {"cost_unconfirmed": most_cost}
        self.bought[step].update(amounts)

    def _end(self, batch: Batch, batch_id: str, progress: Progress, settled: int) -> None:
        self._store.end_batch(batch)
        left = f"{batch.size - settled:,} of its {batch.size:,} requests"
        if self._no_credit:
            raise RunError(
                f"The account is out of credit, so batch {batch_id} left out {left}: "
                f"{self._no_credit}\nAdd credit, and run the same command again."
            )
        if progress.ending == "over quota":
            sent = sum(other.size for other in self._own_batches() if other.role == batch.role)
            self._most_open[batch.role] = max(1, sent, batch.size // 2)
            if sent or batch.size > 1:
                return log.info(
                    "Batch %s was over the service's quota. Fewer go at once.", batch_id
                )
        if progress.ending in ("failed", "over quota"):
            raise RunError(f"the service refused the batch {batch_id}: {progress.cause}")
        if progress.ending == "cancelled" and settled < batch.size:
            raise RunError(
                f"the batch {batch_id} was cancelled. The same command sends {left} again."
            )
        if settled < batch.size:
            log.info("Batch %s has %s. Sending %s again.", batch_id, progress.ending, left)
        if settled:
            self._empty_batches = 0
        else:
            self._count_empty(f"{batch_id} has {progress.ending}")
        return None

    def _count_empty(self, last: str) -> None:
        self._empty_batches += 1
        if self._empty_batches >= _MOST_EMPTY_BATCHES and not self._own_batches():
            raise RunError(
                f"{self._empty_batches} batches in a row gave no result. In the last, {last}."
            )


def _reply(line: Line, keys: Keys) -> Reply | None:
    """Return a line's reply, as the live engine would read it. A filter's refusal is one too."""
    if line.status == 200 and (reply := wire.decode_reply(line.body)):
        if reply.refused and len(reply.choices) < len(keys):
            return reply._replace(choices=reply.choices[:1] * len(keys))
        return reply if len(keys) in (1, len(reply.choices)) else None
    if wire.is_filtered(line.body):
        return Reply([Choice(wire.error_text(line.body), None, FILTERED)] * len(keys))
    if line.status == 400 and failures.is_cut_thinking(wire.error_text(line.body)):
        return Reply([Choice("", None, "length")] * len(keys))
    return None
