"""The threads that call users' functions. Unlike an executor's, one that hangs can be given up."""

import ctypes
import os
import resource
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from pipeline.errors import Drop, RowError, as_row_error
from pipeline.records.row import Row
from pipeline.runner.watchdog.monitor import Slot, Watchdog
from pipeline.task.working_directory import isolate_working_directory

_SPARE_BYTES = 384 * 2**20  # of address space, which one more thread must leave to the run


class _Abandoned(BaseException):
    """Raised inside a function that nobody waits for any more."""


class Caller:
    """Calls functions on one thread, where the watchdog sees them. Make it on that thread."""

    def __init__(self, slot: Slot) -> None:
        self.slot, self._return_to_folder = slot, isolate_working_directory()

    def outcome(self, name: str, function: Callable[[Any], Any], rows: Row | list[Row]) -> Any:
        """Return the result of `function(rows)`, or its Drop, or a RowError for what it raised."""
        try:
            self.slot.begin(name, rows if isinstance(rows, Row) else rows[0])
            return function(rows)
        except Drop as drop:
            return drop
        except _Abandoned:
            raise
        except BaseException as error:  # sys.exit() too fails one row
            return as_row_error(error)
        finally:
            self.slot.end()
            self._return_to_folder()


Job = Callable[[Caller], None]


class FunctionThreads:
    """Runs jobs on up to `most` daemon threads, and on fewer if the system allows no more."""

    def __init__(self, most: int, initializer: Callable[[], None], watchdog: Watchdog) -> None:
        self._most, self._initializer, self._watchdog = most, initializer, watchdog
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._lock, self._closed = threading.Lock(), False
        self._running: dict[Job, tuple[int, Slot]] = {}  # with its thread's identity
        self._threads = self._unfinished = 0

    def submit(self, job: Job) -> None:
        """Queue a job. Raise RowError if there is no thread, and none can be started."""
        with self._lock:
            self._grow(self._unfinished + 1)
            if not self._threads:
                raise RowError("no thread can be started for it. Raise `ulimit -u` or `ulimit -v`.")
            self._unfinished += 1
        self._jobs.put(job)

    def abandon(self, job: Job) -> None:
        """Replace a running job's thread. The job ends at its next line of Python, if ever."""
        with self._lock:
            if job in self._running:
                ident, slot = self._running.pop(job)
                slot.end()
                stop = ctypes.pythonapi.PyThreadState_SetAsyncExc
                stop(ctypes.c_ulong(ident), ctypes.py_object(_Abandoned))
                self._threads, self._unfinished = self._threads - 1, self._unfinished - 1
                self._grow(self._unfinished)

    def close(self) -> None:
        """Start no more jobs, and abandon those that are running."""
        with self._lock:
            self._closed, running = True, list(self._running)
        for job in running:
            self.abandon(job)
        for _ in range(self._threads):
            self._jobs.put(None)

    def _grow(self, wanted: int) -> None:
        if self._closed or self._threads >= min(wanted, self._most):
            return
        if self._threads and _free_address_space() < _SPARE_BYTES:
            self._most = self._threads
            return
        self._watchdog.start()
        try:
            threading.Thread(target=self._serve, name="function", daemon=True).start()
            self._threads += 1
        except RuntimeError:  # the rest of the run needs threads too, so half of these end
            self._most = max(1, self._threads // 2)
            while self._threads > self._most:
                self._threads -= 1
                self._jobs.put(None)

    def _serve(self) -> None:
        self._initializer()
        with suppress(_Abandoned), self._watchdog.slot() as slot:
            caller, own = Caller(slot), (threading.get_ident(), slot)
            while job := self._jobs.get():
                with self._lock:
                    if self._closed:
                        return
                    self._running[job] = own
                job(caller)
                with self._lock:
                    if not self._running.pop(job, None):
                        return
                    self._unfinished -= 1


def _free_address_space() -> float:
    """What `ulimit -v` leaves. A thread takes 8 MB of it, and may take 64 MB more for its heap."""
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        with suppress(OSError):
            pages = int(Path("/proc/self/statm").read_text().split()[0])
            return limit - pages * os.sysconf("SC_PAGE_SIZE")
    return float("inf")
