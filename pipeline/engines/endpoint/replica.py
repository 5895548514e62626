"""One server: its slots, the requests that wait for one, and its health."""

import asyncio
import random
import time
from collections import deque
from typing import NamedTuple

from yarl import URL

from pipeline.engines.concurrency import AdaptiveConcurrency, Share
from pipeline.engines.endpoint.proxy import proxy_for

_UNHEALTHY_AFTER = 5  # failures in a row
_MAX_PAUSE = 5.0
SILENT_SECONDS = 45.0


def backoff(failures: int, most: float) -> float:
    """Return the seconds to wait after so many failures: exponential, with jitter."""
    return min(most, 0.1 * 2.0 ** min(failures, 10)) * random.uniform(0.5, 1)


class Waiter(NamedTuple):
    """A request that waits for a slot on any of `candidates`."""

    granted: "asyncio.Future[Replica]"
    candidates: "list[Replica]"


class Replica:
    """One server's slots, queue and health. Models that name the same URL share one."""

    def __init__(self, root: str, concurrency: int | None, share: Share | None = None) -> None:
        base = self.root = URL(root)
        self.url = (base / "chat/completions").with_query(base.query)
        self.name = str(base.with_user(None).with_query(None))  # without what may be a key
        self.proxy = proxy_for(base)
        self.name += f" (through the proxy {self.proxy.origin()})" if self.proxy else ""
        self.answered: deque[tuple[float, float]] = deque(maxlen=256)  # when sent, and answered
        self.warn_after = SILENT_SECONDS  # without a reply. It grows with each warning
        self.concurrency, self.share = AdaptiveConcurrency(concurrency), share or Share()
        self.share.listeners.append(self._adjust_to_share)
        self._stated_limit = concurrency
        self.in_flight = 0
        self.paused = False  # while its server starts, or the run stops
        self.unreachable = False
        self.failing_since: float | None = None
        self._failures = 0
        self._cooldown: asyncio.TimerHandle | None = None
        self._own: deque[Waiter] = deque()
        self._others: deque[Waiter] = deque()  # they prefer another replica

    @property
    def unhealthy(self) -> bool:
        """Whether it keeps failing. It then gets one request at a time, with pauses between."""
        return self.unreachable or self._failures >= _UNHEALTHY_AFTER

    @property
    def has_room(self) -> bool:
        """Whether another request may be sent now."""
        if self.paused or self._cooldown:
            return False
        return not (self.in_flight and (self.unhealthy or self.saturated))

    @property
    def saturated(self) -> bool:
        """Whether this process has used all its slots."""
        return self.slot(self.in_flight) + 1 > self.concurrency.limit

    def slot(self, nth: int) -> int:
        """Which of the server's slots is this process's `nth`, from 0."""
        return nth * self.share.count + self.share.index

    def enqueue(self, waiter: Waiter, *, preferred: bool) -> None:
        """Queue a request. Those that prefer this replica are served first."""
        queue = self._own if preferred else self._others
        while queue and queue[0].granted.done():
            queue.popleft()
        queue.append(waiter)

    def release(self) -> None:
        """Free a slot, for the next request in the queue."""
        self.in_flight -= 1
        self.dispatch()

    def dispatch(self) -> None:
        """Hand free slots to its own requests, then to those that wait for a busier replica."""
        while (queue := self._own or self._others) and self.has_room:
            waiter = queue.popleft()
            if not waiter.granted.done():
                self.in_flight += 1
                waiter.granted.set_result(self)

    def record_success(self) -> None:
        """Mark it healthy."""
        self._failures, self.failing_since, self.unreachable = 0, None, False
        if self._cooldown:
            self._cooldown.cancel()
            self._cooldown = None

    def record_failure(self, *, unreachable: bool, wait: float) -> None:
        """Count a failure. An unhealthy replica then takes no request for a while."""
        was_unhealthy = self.unhealthy
        self.unreachable = unreachable
        self.failing_since = self.failing_since or time.monotonic()
        if not self._cooldown:  # requests that were sent together count as one failure
            self._failures += 1
        if self.unhealthy and not self._cooldown:
            pause = max(wait, backoff(self._failures - (0 if unreachable else 4), _MAX_PAUSE))
            self._cooldown = asyncio.get_running_loop().call_later(pause, self._end_cooldown)
        if self.unhealthy and not was_unhealthy:
            self.hand_over_queue()

    def hand_over_queue(self) -> None:
        """Let the other replicas treat this one's waiting requests as their own."""
        for waiter in self._own:
            for other in waiter.candidates:
                if other is not self and not waiter.granted.done():
                    other.enqueue(waiter, preferred=True)

    async def _adjust_to_share(self) -> None:
        """Use the slots gained, and wait until those lost are free."""
        self.dispatch()
        while self._stated_limit and self.slot(self.in_flight - 1) >= self._stated_limit:
            await asyncio.sleep(0.02)

    def _end_cooldown(self) -> None:
        self._cooldown = None
        self.dispatch()
