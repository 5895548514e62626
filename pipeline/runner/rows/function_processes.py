"""The run's side of the processes that call functions with `processes=True`.

The usual pools don't serve: one worker's crash or timeout breaks all their calls, and a worker
can't ask its parent for a `@cached` result. Each call here has a worker and a thread to itself.
"""

import copy
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

import cloudpickle

from pipeline.errors import ConfigError, RowError
from pipeline.records.row import Row
from pipeline.runner.rows import function_worker
from pipeline.runner.rows.function_worker import Answer, Call, Load, Lookup, Setup, as_rows
from pipeline.task.cached import remember
from pipeline.task.functions import Function
from pipeline.task.imports import OURS, PACKAGES

_TICK_SECONDS = 0.25
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class FunctionProcesses:
    """Workers that start when all others are busy, and stay until `close`."""

    def __init__(self, functions: Iterable[Function]) -> None:
        self._loads = {
            function: Load(n, _pickled(function)) for n, function in enumerate(functions)
        }
        searched = getattr(sys.modules.get(PACKAGES[0]), "__path__", ())
        folders = takewhile(OURS.__ne__, (Path(folder).parent for folder in searched))
        self._setup = Setup(sys.path[:], [*folders, OURS])
        self._lock, self._closed = threading.Lock(), False
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []

    def call(self, function: Function, rows: Row | list[Row]) -> Answer:
        """In a function's thread: call it in a worker. Raise RowError for a crash or a timeout."""
        worker = self._take()
        try:
            answer = worker.call(function, self._loads[function], as_rows(rows))
        except BaseException:
            self._end(worker)
            raise
        with self._lock:
            self._idle.append(worker)
        return answer

    def close(self) -> None:
        """End all workers, and the processes that their functions have started."""
        with self._lock:
            self._closed, workers = True, list(self._workers)
        for worker in workers:
            self._end(worker)

    def _take(self) -> "_Worker":
        while True:
            with self._lock:
                if self._closed:
                    raise RowError("the run has ended")
                if not self._idle:
                    self._workers.add(worker := _Worker(self._setup))
                    return worker
                worker = self._idle.pop()
            if worker.is_idle():
                return worker
            self._end(worker)

    def _end(self, worker: "_Worker") -> None:
        worker.kill()
        with self._lock:
            self._workers.discard(worker)


class _NotComputed(Exception):
    """A `@cached` function has raised in the worker, so there is nothing to store."""


class _Worker:
    def __init__(self, setup: Setup) -> None:
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        with theirs, lifeline:
            descriptors = theirs.fileno(), lifeline.fileno()
            start = (
                f"import sys; sys.path.insert(0, {str(OURS)!r}); "
                f"from {function_worker.__name__} import serve; serve{descriptors}"
            )
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", start],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=_ONE_THREAD | os.environ,
                start_new_session=True,  # Ctrl-C is for the run
            )
        self._connection.send(setup)
        self._loaded: set[int] = set()
        self._seconds_left, self._is_killed = math.inf, False

    def is_idle(self) -> bool:
        """False if it has been killed while it waited, which should fail no row."""
        return not self._connection.poll()

    def call(self, function: Function, load: Load, rows: list[Row]) -> Answer:
        context, copies = rows[0].context, list(map(copy.copy, rows))
        assert context
        for row in copies:
            row.context = None
        call = cloudpickle.dumps(Call(load.number, copies, context._replace(embed=None)))
        try:
            if load.number not in self._loaded:
                self._seconds_left = math.inf  # imports are no row's fault
                self._connection.send(load)
                if error := self._receive():
                    return Answer([], error, [])
                self._loaded.add(load.number)
            self._seconds_left = (function.options and function.options.timeout) or math.inf
            self._connection.send_bytes(call)
            answer: Answer = self._receive()
        except TimeoutError:
            raise function.timed_out() from None
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            raise RowError(f"{function.name} crashed its process ({self._ending()})") from None
        return answer

    def kill(self) -> None:
        if not self._is_killed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._is_killed = True
        self._process.wait()

    def _ending(self) -> str:
        if (code := self._process.returncode) is None:
            return "it closed its connection"
        if code == -signal.SIGKILL:
            return "it was killed, perhaps for lack of memory"
        return str(signal.strsignal(-code)) if code < 0 else f"exit code {code}"

    def _receive(self) -> Any:
        """Return the next message, after serving the `@cached` calls that come before it."""
        while True:
            began = time.monotonic()
            if self._connection.poll(min(self._seconds_left, _TICK_SECONDS)):
                if not isinstance(message := self._connection.recv(), Lookup):
                    return message
                self._look_up(message.key)
            elif self._process.poll() is not None:  # a child of its own holds the connection
                raise EOFError
            # At most a tick, so that time in which the run stood still counts against no row.
            self._seconds_left -= min(time.monotonic() - began, _TICK_SECONDS)
            if self._seconds_left <= 0:
                raise TimeoutError

    def _look_up(self, key: bytes) -> None:
        is_computed = False

        def compute() -> str:
            nonlocal is_computed
            is_computed = True
            self._connection.send(None)
            if (text := self._receive().text) is None:
                raise _NotComputed
            return str(text)

        store = remember.get()
        assert store
        with suppress(_NotComputed):
            text = store(key, compute)
            if not is_computed:
                self._connection.send(text)


def _pickled(function: Function) -> bytes:
    try:
        pickled: bytes = cloudpickle.dumps(function)
    except Exception as error:
        raise ConfigError(
            f"{function.name} has processes=True, but can't be sent to a process: {error}. "
            "Define it at the top of a module, or make such values inside the function."
        ) from None
    return pickled
