"""The run's side of the watchdog: it records the calls in progress, and warns of slow ones."""

import ctypes
import faulthandler
import logging
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context

from pipeline.records.row import Row
from pipeline.runner.watchdog import observer
from pipeline.runner.watchdog.observer import HEARTBEAT, SIZE, SLOT, SLOTS, TICK_SECONDS

SLOW_SECONDS, FROZEN_SECONDS = 30.0, 10.0
_PAUSE_SECONDS = 5  # a longer tick means that the process was suspended or frozen
_NO_CALL = bytes(8)

log = logging.getLogger("stepmill")
_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


class Slot:
    """Where one thread records the call that it is in. Make it on that thread."""

    def __init__(self, memory: mmap.mmap | bytearray, number: int) -> None:
        self._memory, self._offset = memory, number * SLOT.size
        self._ident, self._thread = threading.get_ident(), threading.get_native_id()

    def begin(self, function: str, row: Row | None = None) -> None:
        """Record that a function has been called, with this row if it has one."""
        data = row.user_data if row else None
        name = str(data.get("id", "?")) if isinstance(data, dict) else ""
        texts = function.encode(errors="replace"), name.encode(errors="replace")
        began = time.monotonic()
        SLOT.pack_into(self._memory, self._offset, began, self._ident, self._thread, *texts)

    def end(self) -> None:
        """Record that the call has returned."""
        self._memory[self._offset : self._offset + len(_NO_CALL)] = _NO_CALL


class Watchdog:
    """Watches one run's functions. It costs nothing until `start`, which the first call brings."""

    def __init__(self) -> None:
        self._context = copy_context()  # by which a log message finds its run's display
        self._lock, self._closed, self._cleanup = threading.Lock(), threading.Event(), ExitStack()
        self._memory: mmap.mmap | None = None
        self._is_started, self._slots, self._free = False, 0, list[int]()
        self._signals: int | None = None
        self._grace = 0.0

    @contextmanager
    def enforcing_signals(self, grace: float) -> Iterator[None]:
        """Kill the process if it can't obey a second Ctrl-C, or SIGTERM after `grace` seconds.

        This is for the main thread. Python writes each signal to a pipe, even without the GIL.
        """
        (self._signals, write), self._grace = os.pipe(), grace
        os.set_blocking(write, False)
        before = signal.set_wakeup_fd(write, warn_on_full_buffer=False)
        _wakeup_pipes.append(write)
        try:
            yield
        finally:
            self.close()
            signal.set_wakeup_fd(before)
            os.close(_wakeup_pipes.pop())
            os.close(self._signals)

    @contextmanager
    def slot(self) -> Iterator[Slot]:
        """Give the current thread a slot, for as long as it calls functions."""
        self.start()
        with self._lock:
            if not self._free and self._slots < SLOTS:
                self._free.append(self._slots)
                self._slots += 1
            number = self._free.pop() if self._free else None
        if self._memory is None or number is None:
            yield Slot(bytearray(SLOT.size), 0)
            return
        slot = Slot(self._memory, number)
        try:
            yield slot
        finally:
            slot.end()
            self._free.append(number)

    def start(self) -> None:
        """Start watching, unless that has been done. A run that may start no process goes on."""
        with self._lock, suppress(OSError, RuntimeError):
            if not self._is_started:
                self._is_started = True
                self._start()

    def _start(self) -> None:
        file = _shared_file()
        self._cleanup.callback(os.close, file)
        os.ftruncate(file, SIZE)
        os.lseek(file, SIZE, os.SEEK_SET)
        self._memory = memory = mmap.mmap(file, SIZE)
        beat = (self._beat, memory)
        threading.Thread(target=self._context.run, args=beat, name="watchdog", daemon=True).start()
        if not _get_handler(signal.SIGSEGV):  # a JVM, for one, needs its own handler
            faulthandler.enable(file)
            self._cleanup.callback(_disable_faulthandler, _get_handler(signal.SIGSEGV))
        arguments = map(str, (os.getpid(), file, self._grace, FROZEN_SECONDS))
        # It inherits the mask, so of the job's signals only Ctrl-Z and SIGKILL reach it.
        mask = signal.pthread_sigmask(
            signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
        )
        try:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", observer.__file__, *arguments],
                stdin=subprocess.PIPE if self._signals is None else self._signals,
                stdout=subprocess.DEVNULL,
                pass_fds=[file],
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)

    def _beat(self, memory: mmap.mmap) -> None:
        allowed: dict[str, float] = {}  # by function: the age at which a call is next reported
        resumed = last = time.monotonic()
        while not self._closed.wait(TICK_SECONDS):
            memory[HEARTBEAT] = (memory[HEARTBEAT] + 1) % 256
            now = time.monotonic()
            resumed, last = now if now - last > _PAUSE_SECONDS else resumed, now
            for call in observer.calls_in(memory, self._slots):
                age = now - max(call.began, resumed)
                if call.row and age > allowed.get(call.function, SLOW_SECONDS):
                    allowed[call.function] = 4 * age
                    log.warning(
                        "%s has not returned after %d s. If it hangs, Ctrl-C stops the run; a "
                        "`timeout` on a row function would fail that row instead.",
                        *(call, age),
                    )

    def close(self) -> None:
        """Stop watching, and end the observer's process."""
        with self._lock:
            self._is_started = True
            self._closed.set()
            self._cleanup.close()


def _shared_file() -> int:
    """In memory where the system allows that, so that a full disk does not matter."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("stepmill-calls")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _disable_faulthandler(handler: int) -> None:
    if _get_handler(signal.SIGSEGV) == handler:
        faulthandler.disable()


def _forget_wakeup_pipe() -> None:
    """A signal to a function's forked child must not pass for one to the run."""
    if _wakeup_pipes:
        signal.set_wakeup_fd(-1)


_wakeup_pipes: list[int] = []
os.register_at_fork(after_in_child=_forget_wakeup_pipe)
