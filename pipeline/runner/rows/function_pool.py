"""Run users' functions in threads or processes, so that a slow one stalls no request."""

import asyncio
import copy
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from pipeline.errors import Drop, RowError
from pipeline.records.row import Row
from pipeline.runner.rows.function_processes import FunctionProcesses
from pipeline.runner.rows.function_threads import Caller, FunctionThreads
from pipeline.runner.watchdog.monitor import Watchdog
from pipeline.sandbox.usage import cores
from pipeline.task.functions import CallOptions, Function
from pipeline.task.prompt import PromptFunction

THREADS = max(64, 2 * cores())  # a function may wait for a process, as `verify.code` does
_BATCH_SECONDS = 0.002
_OVERDUE_SECONDS = 0.02  # well above the 5 ms that a thread may wait for the interpreter
_TICK_SECONDS = 0.25

_Rows = Row | list[Row]
_Method = Callable[[Any], Any]
_Call = tuple["asyncio.Future[Any]", _Rows]


class FunctionPool:
    """Calls functions as their options say. Quick calls are batched: a hand-over costs more.

    `functions` are the task's own. Raises ConfigError for one that can't be sent to its processes.
    """

    def __init__(
        self, functions: Iterable[Function], initializer: Callable[[], None], watchdog: Watchdog
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._options = {function: function.options for function in functions if function.options}
        self._processes = FunctionProcesses(f for f, o in self._options.items() if o.processes)
        self._owns_processes = True
        # By options, so that two steps with one function share its limit.
        self._limits: dict[CallOptions, asyncio.Semaphore] = {}
        self.capacity = THREADS  # how many calls may run at once
        all_cores = asyncio.Semaphore(cores())
        for options in set(self._options.values()):
            if options.concurrency:
                self._limits[options] = asyncio.Semaphore(options.concurrency)
                self.capacity += options.concurrency
            elif options.processes:
                self._limits[options] = all_cores
        self._threads = FunctionThreads(self.capacity, initializer, watchdog)
        self._queued: dict[_Method, list[_Call]] = {}
        self._seconds: dict[_Method, float] = {}  # a recent mean for each function

    def call(self, method: _Method, rows: _Rows) -> Awaitable[Any]:
        """Return `method(rows)`, or raise Drop or RowError, whatever it raised.

        A method of a `Function` is called as that function's options say.
        """
        if self._options:
            owner = getattr(method, "__self__", None)
            if isinstance(owner, Function) and owner in self._options:
                return self._call_with_options(owner, method, rows)
        if not self._queued:
            self._loop.call_soon(self._submit_queued)
        future = self._loop.create_future()
        self._queued.setdefault(method, []).append((future, rows))
        return future

    def sharing_limits(self, initializer: Callable[[], None], watchdog: Watchdog) -> "FunctionPool":
        """Return a pool with threads of its own, which has this one's limits and processes."""
        pool = copy.copy(self)
        pool._threads = FunctionThreads(self.capacity, initializer, watchdog)
        pool._queued, pool._owns_processes = {}, False
        return pool

    def close(self) -> None:
        """Start no more calls, and don't wait for those that are running."""
        if self._owns_processes:
            self._processes.close()
        self._threads.close()

    async def _call_with_options(self, function: Function, method: _Method, rows: _Rows) -> Any:
        options = self._options[function]
        async with self._limits.get(options) or nullcontext():
            if not options.processes:
                return await self._call_alone(function, method, rows, options.timeout)
            answer = await self._call_alone(function, partial(self._processes.call, function), rows)
        return answer.apply(rows)

    async def _call_alone(
        self, function: Function, method: _Method, rows: _Rows, timeout: float | None = None
    ) -> Any:
        began, done = self._loop.create_future(), self._loop.create_future()

        def job(caller: Caller) -> None:
            if timeout:
                self._post(_resolve, began, None)
            cpu, outcome = time.thread_time(), caller.outcome(function.name, method, rows)
            if timeout and time.thread_time() - cpu > timeout:  # the GIL kept the clock waiting
                outcome = function.timed_out()
            self._post(_resolve, done, outcome)

        self._threads.submit(job)
        try:
            if left := timeout:
                await began
                # In ticks, so that time in which the process stood still counts against no row.
                while left > 0 and not done.done():
                    await asyncio.wait([done], timeout=min(left, _TICK_SECONDS))
                    left -= _TICK_SECONDS
                if not done.done():
                    self._threads.abandon(job)
                    raise function.timed_out()
            return await done
        finally:
            if not done.cancel() and not done.cancelled():
                done.exception()  # or asyncio would log it as never retrieved

    def _submit_queued(self) -> None:
        queued, self._queued = self._queued, {}
        for method, calls in queued.items():
            self._submit(method, calls)

    def _submit(self, method: _Method, calls: list[_Call]) -> None:
        size = max(1, int(_BATCH_SECONDS / self._seconds.get(method, _BATCH_SECONDS)))
        for start in range(0, len(calls), size):
            batch = calls[start : start + size]
            try:
                self._threads.submit(partial(self._work, method, batch))
            except RowError as error:
                self._settle(method, batch, [error] * len(batch))

    def _work(self, method: _Method, calls: list[_Call], caller: Caller) -> None:
        name, started, outcomes = _name_of(method), time.perf_counter(), []
        for _, rows in calls:
            outcomes.append(caller.outcome(name, method, rows))
            # If the function has become slow, the rest of the batch goes to other threads.
            if (spent := time.perf_counter() - started) > _OVERDUE_SECONDS:
                break
        each = spent / len(outcomes) + 1e-6
        self._seconds[method] = (self._seconds.get(method, each) + each) / 2
        self._post(self._settle, method, calls, outcomes)

    def _post(self, function: Callable[..., None], *args: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *args)

    def _settle(self, method: _Method, calls: list[_Call], outcomes: list[Any]) -> None:
        for (future, _), outcome in zip(calls, outcomes, strict=False):
            _resolve(future, outcome)
        self._submit(method, calls[len(outcomes) :])


def _resolve(future: "asyncio.Future[Any]", outcome: Any) -> None:
    if future.cancelled():
        return
    if isinstance(outcome, Drop | RowError):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


def _name_of(method: _Method) -> str:
    owner = getattr(method, "__self__", None)
    if isinstance(owner, Function):
        return owner.name
    if isinstance(owner, PromptFunction):
        return owner.text
    return getattr(method, "__qualname__", type(method).__name__)
