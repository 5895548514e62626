"""A time limit for a request that does not count its wait in the server's queue."""

import asyncio
import logging
import time

from pipeline.engines.endpoint.replica import Replica

_SAME_TIME = 5.0  # seconds: requests that are sent together reach the queue in any order

log = logging.getLogger("stepmill")


class QueueTimeout:
    """Ends a request `seconds` after the server last answered one that was ahead of it.

    A server such as Ollama takes hundreds of requests and works on one at a time. A request that
    hangs still ends, since only so many were ahead of it. Long before that, it warns of a
    server that answers nothing.
    """

    def __init__(self, limit: asyncio.Timeout, replica: Replica, seconds: float) -> None:
        self._limit, self._replica, self._seconds = limit, replica, seconds
        self._sent = time.monotonic()
        first = min(seconds, replica.warn_after)
        self._timer = asyncio.get_running_loop().call_later(first, self._check)

    def _check(self) -> None:
        ahead = self._sent + min(_SAME_TIME, self._seconds / 2)
        ends = (end for sent, end in self._replica.answered if sent <= ahead)
        loop = asyncio.get_running_loop()
        if (left := max(ends, default=self._sent) + self._seconds - time.monotonic()) > 0:
            self._timer = loop.call_later(min(left, self._warn_of_silence(left)), self._check)
        else:
            self._limit.reschedule(loop.time())

    def _warn_of_silence(self, left: float) -> float:
        """Warn if that is due, and return the seconds until it may next be."""
        replica = self._replica
        latest = replica.answered[-1][1] if replica.answered else self._sent
        if (silent := time.monotonic() - max(self._sent, latest)) >= replica.warn_after:
            replica.warn_after *= 4
            log.warning(
                "%s has sent no reply for %d s. If its replies don't take that long, check the "
                "server. The request is given up in %d s (base_config.request_timeout).",
                *(replica.name, silent, left),
            )
        return max(replica.warn_after - silent, 0.1)

    def record_answer(self) -> None:
        """Note that the queue has moved, for the requests behind this one."""
        self._replica.answered.append((self._sent, time.monotonic()))

    def cancel(self) -> None:
        """Stop the clock."""
        self._timer.cancel()
