"""The limits on an agent. They cancel it, so that its own `except Exception` can't undo them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from pipeline.errors import Drop, RowError, RunError, explain


class Limits:
    """Counts one agent's turns and seconds, and cancels it when either runs out."""

    def __init__(self, turns: int, seconds: float) -> None:
        self._most_turns, self._turns = turns, 0
        self._seconds = self._left = seconds
        self._loop = asyncio.get_running_loop()
        self._waits = 1  # the clock runs while this is 0
        self._cause: str | None = None
        self._task: asyncio.Task[str]
        self._alarm: asyncio.TimerHandle

    async def enforce(self, work: Callable[[], Awaitable[str]]) -> str:
        """Return the agent's answer. Raise Drop, RowError or RunError, whatever it raises."""
        self._task = asyncio.create_task(_explained(work))
        self._start_clock()
        try:
            answer = await self._task
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            self._cause = self._cause or "the agent was cancelled"
        finally:
            self._stop_clock()
        if self._cause:
            raise RowError(self._cause)
        return answer

    async def take_turn(self) -> None:
        """Count a model call, and cancel the agent if it is one too many."""
        self._turns += 1
        if self._turns > self._most_turns:
            self._end(
                f"the agent had no answer after {self._most_turns} turns (max_turns). "
                "A rerun replays those turns, so raise that limit to let it go on"
            )
            await asyncio.sleep(0)  # the cancellation arrives here
            raise asyncio.CancelledError

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Stop the clock while the agent waits in a queue, which is not its own doing."""
        self._stop_clock()
        try:
            yield
        finally:
            self._start_clock()

    def _start_clock(self) -> None:
        self._waits -= 1
        if not self._waits:
            cause = f"the agent had no answer after {self._seconds:g} s (max_seconds)"
            self._since = self._loop.time()
            self._alarm = self._loop.call_later(max(0, self._left), self._end, cause)

    def _stop_clock(self) -> None:
        if not self._waits:
            self._alarm.cancel()
            self._left -= self._loop.time() - self._since
        self._waits += 1

    def _end(self, cause: str) -> None:
        if not self._cause:  # a second cancellation would break off the agent's cleaning up
            self._cause = cause
            self._task.cancel()


async def _explained(work: Callable[[], Awaitable[str]]) -> str:
    try:
        answer = await work()
    except (Exception, SystemExit) as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):  # from a TaskGroup of the agent's
            cause = cause.exceptions[0]
        if isinstance(cause, Drop | RowError | RunError):
            raise cause from None
        raise RowError(explain(cause)) from None
    if not isinstance(answer, str):
        raise RowError(f"an agent must return text, but this one gave {type(answer).__name__}")
    return answer
