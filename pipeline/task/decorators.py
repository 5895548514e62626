"""The decorators that declare a post-processing function's form."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from pipeline.task.fan_out import fans_out
from pipeline.task.functions import CallOptions, Form, Function


def call_options(
    timeout: float | None, concurrency: int | None, processes: bool
) -> CallOptions | None:
    """Return a decorator's options once they are checked, or None if it was given none."""
    options = CallOptions(timeout, concurrency, processes)
    return options if timeout or concurrency or processes else None


def declare(form: Form, options: CallOptions | None, body: Any) -> Callable[..., Any]:
    """Return `body` marked with its form and options. Without a body, return a decorator."""
    if body is None:
        return functools.partial(declare, form, options)
    if not callable(body):
        raise TypeError(f"@per_{form} takes its options by name, as in timeout={body!r}")
    if inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body):
        raise TypeError(f"@per_{form} takes a plain function, not async def. It runs in a thread")

    @functools.wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (isinstance(args[0], str) if args else "step_name" in kwargs):
            return body(*args, **kwargs)
        from pipeline.task.file_form import call_on_files  # slow to import, and rarely used

        return call_on_files(Function(body.__name__, form, body), *args, **kwargs)

    vars(call).update(stepmill_form=form, stepmill_fans_out=form == "row" and fans_out(body))
    if options:
        vars(call).update(stepmill_options=options)
    return call


def per_row(
    function: Callable[..., Any] | None = None,
    *,
    timeout: float | None = None,
    concurrency: int | None = None,
    processes: bool = False,
) -> Callable[..., Any]:
    """Declare `f(row)`: it changes the row, returns a row, or yields any number.

    A call that takes over `timeout` seconds fails its row. At most `concurrency` calls run at once.
    With `processes`, they run on all cores, and a crash fails only its row.
    """
    return declare("row", call_options(timeout, concurrency, processes), function)


def per_group(
    function: Callable[..., Any] | None = None,
    *,
    timeout: float | None = None,
    concurrency: int | None = None,
    processes: bool = False,
) -> Callable[..., Any]:
    """Declare `f(rows)`, for the rows of one fan-out: it returns or yields rows.

    The options are those of `per_row`.
    """
    return declare("group", call_options(timeout, concurrency, processes), function)


def per_stream(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declare `f(rows)`, for an iterator of all rows in order: it yields those to keep."""
    return declare("stream", None, function)
