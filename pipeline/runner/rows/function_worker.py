"""A process that calls functions with `processes=True`, and the messages that it exchanges."""

import fcntl
import os
import pickle
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from pipeline.errors import Drop, RowError, TaskMistake, as_row_error, explain
from pipeline.records.row import Row, RowContext
from pipeline.streams import tolerate_broken_streams
from pipeline.task.cached import remember
from pipeline.task.functions import Function
from pipeline.task.imports import Importer


class Setup(NamedTuple):
    """The first message: where the run has found its functions."""

    path: list[str]
    folders: list[Path]


class Load(NamedTuple):
    """Import a function. The answer is None, or the error that prevents it."""

    number: int
    pickled: bytes


class Call(NamedTuple):
    """Call a function. Each `Lookup` that it sends is served before its `Answer` comes."""

    number: int
    rows: list[Row]
    context: RowContext


class Lookup(NamedTuple):
    """From `@cached`: the answer is the stored text, or None if the worker is to compute it."""

    key: bytes


class Computed(NamedTuple):
    """What came of a `Lookup` that missed: the text to store, or None if the function raised."""

    text: str | None


class Answer(NamedTuple):
    """All that a call has done: its rows as it left them, its result or error, and its lines."""

    rows: list[Row]
    outcome: Any
    emitted: list[tuple[str, bytes]]

    def apply(self, given: Row | list[Row]) -> Any:
        """In the run: change the given rows likewise, and return the result or raise the error."""
        originals, outcome = as_rows(given), self.outcome
        context = originals[0].context
        assert context
        context.emitted.extend(self.emitted)
        for original, changed in zip(originals, self.rows, strict=False):
            if changed is outcome:
                outcome = original
            if isinstance(data := original.user_data, dict) and isinstance(changed.user_data, dict):
                data.clear()  # in place, since the row that a scorer gets shares it with another
                data.update(changed.user_data)
                changed.user_data = data
            for name in Row.__slots__:
                setattr(original, name, getattr(changed, name))
        if isinstance(outcome, Drop | RowError):
            raise outcome
        for row in (*originals, *as_rows(outcome)):
            row.context = context
        return outcome


def as_rows(rows: Row | list[Row]) -> list[Row]:
    """Return one row as a list, and a list as it is."""
    return [rows] if isinstance(rows, Row) else rows


def serve(descriptor: int, lifeline: int) -> None:
    """Answer the run's messages until it closes the connection."""
    # When the run's end of this pipe closes, SIGIO ends the process group, even inside C code.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    os.set_inheritable(descriptor, False)
    tolerate_broken_streams()
    try:
        _Worker(Connection(descriptor)).serve()
    except (EOFError, ConnectionError):
        os._exit(0)


class _Worker:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.RLock()
        self._functions: dict[int, Function] = {}
        self._setup: Setup = connection.recv()

    def serve(self) -> None:
        sys.path[:] = self._setup.path
        importer, folder = Importer(None, self._setup.folders), os.getcwd()
        remember.set(self._remember)
        while True:
            message: Load | Call = self._connection.recv()
            if isinstance(message, Load):
                answer = self._load(message, importer)
            else:
                answer = self._call(message)
            os.chdir(folder)
            sys.stdout.flush()
            self._connection.send_bytes(answer)

    def _load(self, message: Load, importer: Importer) -> bytes:
        try:
            importer.merge_packages()
            self._functions[message.number] = pickle.loads(message.pickled)
        except (Exception, SystemExit) as error:
            return pickle.dumps(TaskMistake(f"its process can't import it: {explain(error)}"))
        return pickle.dumps(None)

    def _call(self, call: Call) -> bytes:
        function, rows, made = self._functions[call.number], call.rows, list[Row]()
        for row in rows:
            row.context = call.context
        outcome: Any
        try:
            is_group = function.form == "group"
            outcome = function.on_group(rows[:]) if is_group else function.on_row(rows[0])
            made = as_rows(outcome)
        except Drop as drop:
            outcome = Drop(str(drop))
        except BaseException as error:
            outcome = as_row_error(error)
        for row in (*rows, *made):
            row.context = None
        try:
            answer: bytes = cloudpickle.dumps(Answer(rows, outcome, call.context.emitted))
        except Exception as error:
            why = f"{function.name} left a value in the row that can't leave its process: {error}"
            return pickle.dumps(Answer([], RowError(why), []))
        return answer

    def _remember(self, key: bytes, compute: Callable[[], str]) -> str:
        with self._lock:
            self._connection.send(Lookup(key))
            text: str | None = self._connection.recv()
            if text is None:
                try:
                    text = compute()
                finally:
                    self._connection.send(Computed(text))
            return text
