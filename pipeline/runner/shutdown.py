"""Stopping a run without losing the replies that are still in flight."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from pipeline.runner.watchdog.monitor import Watchdog

GRACE_SECONDS = 20  # schedulers send SIGKILL about 30 s after SIGTERM

log = logging.getLogger("stepmill")


async def wait_for_cancel() -> NoReturn:
    """Suspend this asyncio task until the stopping run cancels it."""
    await asyncio.Future()
    raise AssertionError


class Shutdown:
    """Holds the first error or signal of a run, and the deadline for the requests in flight.

    An error suspends its asyncio task and does not unwind the others: that would cancel requests
    which are already paid for.
    """

    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        self.cause: BaseException | None = None
        self.deadline = math.inf
        self.on_stop: Callable[[], None] = lambda: None
        self.watchdog = Watchdog()  # for a function that keeps the run from stopping

    def stop(self, cause: BaseException, grace: float = GRACE_SECONDS) -> None:
        """Start no new work, and give the requests in flight `grace` seconds."""
        self.cause = self.cause or cause
        self.deadline = min(self.deadline, time.monotonic() + grace)
        self.stopping.set()
        self.on_stop()

    def interrupt(self, *, by_user: bool) -> None:
        """Handle Ctrl-C (`by_user`) or SIGTERM or SIGHUP."""
        if self.cause:
            self.stop(self.cause, 0 if by_user else GRACE_SECONDS)
        elif by_user:
            log.warning(
                "Stopping when the requests in flight are answered. Ctrl-C again stops now."
            )
            self.stop(KeyboardInterrupt(), math.inf)
        else:
            log.warning("Stopping; the requests in flight have %d s to be answered.", GRACE_SECONDS)
            self.stop(KeyboardInterrupt())

    async def guard(self, work: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        """Await `work`, and stop the run if it raises. Every asyncio task of a run starts so."""
        try:
            return await work(*args)
        except Exception as error:
            self.stop(error)
        await wait_for_cancel()
