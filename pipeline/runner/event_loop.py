"""Run a coroutine on an event loop of its own, while the calling thread handles signals."""

import asyncio
import gc
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, nullcontext, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

import uvloop

from pipeline.cancellation import raise_if_cancelled, stop_requests
from pipeline.runner.shutdown import GRACE_SECONDS, Shutdown
from pipeline.runner.watchdog.monitor import Watchdog

T = TypeVar("T")
# By default the garbage collector walks the rows in flight so often that it takes 25 % of the CPU.
GC_THRESHOLD = 50_000
_UNWATCHED_TICKS = 10  # a run with no function starts the watchdog only if it lasts


def run_on_own_loop(main: Callable[[Shutdown], Coroutine[Any, Any, T]]) -> T:
    """Return the result of `main`. The loop gets its own thread, since a notebook's is taken."""
    raise_if_cancelled()  # before the last run's results are cleared
    shutdown, loop = Shutdown(), uvloop.new_event_loop()
    context = copy_context()  # by which a log message finds its run's display

    def work() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(main(shutdown))

    def interrupt(*, by_user: bool) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(partial(shutdown.interrupt, by_user=by_user), context=context)

    with (
        _rare_collections(),
        closing(shutdown.watchdog),
        _signals(lambda number, _: interrupt(by_user=number == signal.SIGINT), shutdown.watchdog),
        ThreadPoolExecutor(1, thread_name_prefix="run") as thread,
    ):
        outcome, passed_on = thread.submit(context.copy().run, work), 0
        ticks = 0
        # A signal that the kernel gives to another thread is handled only when this one wakes.
        while not wait([outcome], 0.1).done:
            if (ticks := ticks + 1) == _UNWATCHED_TICKS:
                shutdown.watchdog.start()
            while passed_on < stop_requests():
                interrupt(by_user=passed_on > 0)  # as SIGTERM, and then as a second Ctrl-C
                passed_on += 1
        return outcome.result()


@contextmanager
def _rare_collections() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD, *before[1:])
    try:
        yield
    finally:
        if before[0] != GC_THRESHOLD:  # else another run has set it, and restores it
            gc.set_threshold(*before)


@contextmanager
def _signals(handler: Callable[[int, object], None], watchdog: Watchdog) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    if is_main and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores it
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handler) for number in numbers}
    may_kill = is_main and "ipykernel" not in sys.modules  # a notebook would lose its variables
    try:
        with watchdog.enforcing_signals(GRACE_SECONDS) if may_kill else nullcontext():
            yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
