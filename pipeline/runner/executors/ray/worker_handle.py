"""The driver's side of its exchange with one Ray worker."""

import asyncio
import itertools
import logging
import pickle
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, assert_never

from pipeline.errors import RunError
from pipeline.runner.cache.replies import JournalCache, RequestKey, Result
from pipeline.runner.cost.tracker import Charge, CostTracker
from pipeline.runner.executors.ray import messages
from pipeline.runner.executors.ray.messages import Answer, GetReply, ToDriver, ToWorker
from pipeline.runner.shutdown import Shutdown

log = logging.getLogger("stepmill")


@dataclass
class PendingWork:
    """A row tree or a part whose result the driver is waiting for."""

    work: Any
    done: "asyncio.Future[Any]"
    losses: int = 0  # how many workers have died while they had it


@dataclass
class DriverSide:
    """What the driver offers all its workers."""

    shutdown: Shutdown
    account: CostTracker
    cache: JournalCache | None  # None for workers that run parts, and have those journals
    logged: set[str] = field(default_factory=set)
    progress: dict[str, dict[str, Any]] = field(default_factory=dict)  # see `Progress`


class WorkerHandle:
    """Sends work to one worker, serves its cache calls, and knows what to undo if it is lost."""

    def __init__(self, actor: Any, driver: DriverSide) -> None:
        self.actor, self.window_size, self.is_busy = actor, 0, True
        self.failure: str | None = None  # why its server did not start
        self.work: dict[int, PendingWork] = {}
        self.outgoing: list[ToWorker] = []
        self._driver, self._account = driver, driver.account
        self._sending: set[RequestKey] | None = set()  # its requests in flight; None once lost
        self._reserved: Counter[tuple[str, float]] = Counter()  # by step and amount
        self._work_ids = itertools.count()

    @property
    def _cache(self) -> JournalCache:
        assert self._driver.cache
        return self._driver.cache

    def assign(self, pending: PendingWork) -> None:
        """Give the worker a tree or a part, with the next exchange."""
        self.work[work_id := next(self._work_ids)] = pending
        self.outgoing.append(messages.RunWork(work_id, pending.work))

    async def exchange(self, seconds: float) -> None:
        """Send the queued messages, and handle those that the worker gathers in `seconds`."""
        batch, self.outgoing = pickle.dumps(self.outgoing), []
        update: messages.WorkerUpdate
        update = pickle.loads(await self.actor.exchange.remote(batch, seconds))
        self.window_size, self.is_busy = update.window_size, update.is_busy
        for message in update.messages:
            await self._handle(message)

    def abandon(self) -> list[PendingWork]:
        """Let other workers make this one's requests, and return the work that it had."""
        sending, self._sending = self._sending, None
        for key in sending or ():
            self._cache.put(key, None)
        for step, amount in self._reserved.elements():  # these requests may have been sent
            self._account.charge(Charge(step, amount, unconfirmed=amount))
        return list(self.work.values())

    async def _handle(self, message: ToDriver) -> None:
        match message:
            case GetReply():
                self._get_reply(message)
            case messages.PutReply(key, result):
                assert self._sending
                self._sending.remove(key)
                self._cache.put(key, result)
            case messages.FindReplies(query, keys):
                self.outgoing.append(Answer(query, await self._cache.find(keys)))
            case messages.AddReply(key, reply):
                self._cache.add(key, reply)
            case messages.WorkDone():
                if not (done := self.work.pop(message.work_id).done).cancelled():
                    done.set_result(message.result)
            case messages.Progress(reports):
                self._driver.progress |= reports
            case messages.FindMedia(query, path):
                self.outgoing.append(Answer(query, await self._cache.find_media(path)))
            case messages.AddMedia(path, stamp, digest):
                self._cache.add_media(path, stamp, digest)
            case messages.StoreMedia(query, data_url):
                self.outgoing.append(Answer(query, await self._cache.store_media(data_url)))
            case messages.Reserve():
                self._reserve(message)
            case Charge(step, released):
                self._reserved[step, released] -= bool(released)
                if not self._reserved[step, released]:
                    del self._reserved[step, released]
                self._account.charge(message)
            case messages.Log(level, text):
                if text not in self._driver.logged:  # most notices come from every worker
                    self._driver.logged.add(text)
                    log.log(level, "%s", text)
            case messages.Stop(cause, True):
                self.failure = cause
            case messages.Stop(cause):
                self._driver.shutdown.stop(RunError(cause))
            case _:
                assert_never(message)

    def _reserve(self, message: messages.Reserve) -> None:
        query, step, amount, wait = message

        def answer(granted: "asyncio.Future[bool]") -> None:
            if granted.result() and self._sending is None:
                self._account.charge(Charge(step, amount))
            elif granted.result():
                self._reserved[step, amount] += 1
            self.outgoing.append(Answer(query, granted.result()))

        self._account.enqueue(amount, wait=wait).add_done_callback(answer)

    def _get_reply(self, message: GetReply) -> None:
        if self._sending is None:
            return

        def on_equal_request(future: "asyncio.Future[Result]") -> None:
            if result := future.result():
                self.outgoing.append(Answer(message.query, (result, False)))
            else:
                self._get_reply(message)

        found = self._cache.look_up(message.key, None if message.use_stored else lambda _: False)
        if isinstance(found, asyncio.Future):
            return found.add_done_callback(on_equal_request)
        if found is None:
            self._sending.add(message.key)
        self.outgoing.append(Answer(message.query, (found, True)))
