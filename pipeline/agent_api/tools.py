"""Python functions as tools: their cache keys, and calling them."""

import asyncio
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from pipeline.errors import RowError
from pipeline.records.codec import to_line
from pipeline.task.fingerprint import source_of
from pipeline.task.working_directory import isolate_working_directory

Tool = Callable[..., Any]


def _inner(tool: Tool) -> Any:
    return inspect.unwrap(tool.func if isinstance(tool, functools.partial) else tool)


def name_of(tool: Tool) -> str:
    """Return the name by which a model calls the tool."""
    return getattr(_inner(tool), "__name__", type(tool).__name__)


def identify(tool: Tool) -> tuple[list[Any], bool]:
    """Return the tool's part of a cache key, and whether rows may share its results."""
    inner = _inner(tool)
    path = [getattr(inner, "__module__", None), getattr(inner, "__qualname__", name_of(tool))]
    if (version := getattr(tool, "version", None)) is not None:
        return [*path, str(version)], True
    code = getattr(inner, "__code__", None)
    # A closure, a method or a partial may hold anything, the row too.
    plain = inspect.isfunction(inspect.unwrap(tool)) and "<locals>" not in inner.__qualname__
    return [*path, source_of(code)], plain


def as_json(value: Any, what: str) -> str:
    """Return a value as JSON text, or raise RowError that names it as `what`."""
    try:
        return to_line(value).decode()
    except RowError:
        raise RowError(f"{what} must be JSON: text, numbers, lists and dicts") from None


async def invoke(tool: Tool, arguments: dict[str, Any]) -> Any:
    """Call a tool: on the event loop if it is async, else in a thread."""
    if inspect.iscoroutinefunction(tool):
        return await tool(**arguments)
    result = await _in_thread(functools.partial(tool, **arguments))
    return await result if inspect.isawaitable(result) else result


def _in_thread(work: Callable[[], Any]) -> "asyncio.Future[Any]":
    """Not a pool's thread: a tool that hangs past the time limit would keep it, and the process."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            isolate_working_directory()
            future.set_result(work())
        except (StopIteration, SystemExit) as error:  # asyncio carries neither
            future.set_exception(RuntimeError(repr(error)))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return asyncio.wrap_future(future)
