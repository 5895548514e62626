"""Stored replies by request key, and the requests in flight that equal ones can wait for."""

import asyncio
import sqlite3
from pathlib import Path
from typing import Protocol

from pipeline.engines.structured import Accept
from pipeline.errors import RowError
from pipeline.media.inline import stored
from pipeline.media.loader import Digests
from pipeline.records.journal import Journal
from pipeline.records.reply import Reply
from pipeline.runner.cost.tracker import Account, CostTracker
from pipeline.runner.shutdown import Shutdown

RequestKey = tuple[bytes, int]  # a request's hash, and its max_tokens
Result = Reply | RowError | None  # None: the request was given up, so an equal one may try


class ReplyCache(Digests, Protocol):
    """The journal as rows use it: directly, or from a Ray worker through the driver."""

    @property
    def account(self) -> Account:
        """Where the requests that it can't answer are paid for."""

    async def get(self, key: RequestKey, accept: Accept | None = None) -> Reply | None:
        """Return a stored reply, or that of an equal request in flight, or raise that one's error.

        After None, the caller makes the request and must call `put`, however it ends.
        """

    def put(self, key: RequestKey, result: Result) -> None:
        """Store a reply, and hand the result to the equal requests that wait for it."""

    async def find(self, keys: list[RequestKey]) -> list[Reply | None]:
        """Return what is stored under keys that are one row's own, so that no request is equal."""

    def add(self, key: RequestKey, reply: Reply) -> None:
        """Store a reply under such a key."""

    async def store_media(self, data_url: str) -> str:
        """Write media to the run folder, and return its path there."""


class JournalCache:
    """The `ReplyCache` of the process that holds the journal."""

    def __init__(
        self, journal: Journal, save_dir: Path, shutdown: Shutdown, account: CostTracker
    ) -> None:
        self.account = account
        self._journal, self._save_dir, self._shutdown = journal, save_dir, shutdown
        self._loop = asyncio.get_running_loop()
        self._in_flight: dict[RequestKey, list[asyncio.Future[Result]]] = {}
        self._commit_due = False

    async def get(self, key: RequestKey, accept: Accept | None = None) -> Reply | None:
        """See `ReplyCache.get`."""
        while isinstance(found := self.look_up(key, accept), asyncio.Future):
            if isinstance(result := await found, RowError):
                raise RowError(str(result))
            if result:
                return result
        return found

    def look_up(
        self, key: RequestKey, accept: Accept | None
    ) -> "Reply | asyncio.Future[Result] | None":
        """As `get`, but the result of an equal request in flight comes as a future."""
        try:
            reply = self._journal.find(*key)
        except sqlite3.Error as error:  # raised, an agent would take it for a failing tool
            self._shutdown.stop(self._journal.explain(error))
            return self._loop.create_future()
        if reply and (accept is None or accept(reply)):
            return reply
        if key not in self._in_flight:
            self._in_flight[key] = []
            return None
        self._in_flight[key].append(shared := self._loop.create_future())
        return shared

    def put(self, key: RequestKey, result: Result) -> None:
        """See `ReplyCache.put`."""
        if isinstance(result, Reply):
            self.add(key, result)
        for waiter in self._in_flight.pop(key):
            if not waiter.done():
                waiter.set_result(result)

    async def find(self, keys: list[RequestKey]) -> list[Reply | None]:
        """See `ReplyCache.find`."""
        try:
            return [self._journal.find(*key) for key in keys]
        except sqlite3.Error as error:  # nothing is sent once the run is stopping
            self._shutdown.stop(self._journal.explain(error))
            return [None] * len(keys)

    def add(self, key: RequestKey, reply: Reply) -> None:
        """See `ReplyCache.add`."""
        self._journal.add(*key, reply)
        if not self._commit_due:
            self._commit_due = True
            self._loop.call_soon(self._commit)

    def _commit(self) -> None:
        """One commit for all the replies that came in this turn of the loop."""
        self._commit_due = False
        try:
            self._journal.commit()
        except sqlite3.Error as error:
            self._shutdown.stop(self._journal.explain(error))

    async def store_media(self, data_url: str) -> str:
        """See `ReplyCache.store_media`."""
        return str(stored(data_url, self._save_dir))

    async def find_media(self, path: bytes) -> tuple[str, str] | None:
        """Return the stamp and the digest that a media file had when it was last read."""
        return self._journal.find_media(path)

    def add_media(self, path: bytes, stamp: str, digest: str) -> None:
        """Remember a media file's digest, so that a rerun need not read it."""
        self._journal.add_media(path, stamp, digest)
