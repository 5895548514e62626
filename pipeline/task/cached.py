"""`@cached`: journal the results of a costly function, as a model's replies are."""

import functools
import hashlib
import inspect
import json
import marshal
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from pipeline.errors import TaskMistake

F = TypeVar("F", bound=Callable[..., Any])
Remember = Callable[[bytes, Callable[[], str]], str]

remember: ContextVar[Remember | None] = ContextVar("remember", default=None)
"""In a run's function threads: returns the text stored under a key, or computes and stores it."""


def cached(function: F) -> F:
    """Journal a function of JSON values by its source and arguments, so that it runs once for them.

    An exception is not stored. Outside the functions of a run, the function is simply called.
    """
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise TypeError("@cached takes a plain function that returns a JSON value")
    identity, signature, name = _identity(function), inspect.signature(function), function.__name__

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        # This recipe is part of the journal's format.
        recipe = _as_json(["cached", identity, bound.arguments], f"the arguments of {name}")

        def compute() -> str:
            return _as_json(function(*args, **kwargs), f"the result of {name}")

        # Always through JSON, so that a tuple is a list in the first run as in the second.
        return json.loads(_stored(hashlib.sha256(recipe.encode()).digest()[:16], compute))

    return cast(F, call)


def _stored(key: bytes, compute: Callable[[], str]) -> str:
    """Not part of the wrapper, which may be pickled with its globals, as `remember` can't be."""
    store = remember.get()
    return store(key, compute) if store else compute()


def _identity(function: Callable[..., Any]) -> list[Any]:
    """Its module, its source, and the constants that tell apart the functions of one factory."""
    function, constants = inspect.unwrap(function), []
    try:
        source = inspect.getsource(function)
    except OSError:  # typed at a prompt
        source = marshal.dumps(function.__code__, 2).hex()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a name that is not yet bound
            if isinstance(cell.cell_contents, str | int | float):
                constants.append(cell.cell_contents)
    return [function.__module__, source, constants]


def _as_json(value: Any, what: str) -> str:
    try:
        return json.dumps(value)
    except (TypeError, ValueError) as error:
        raise TaskMistake(f"with @cached, {what} must be JSON values: {error}") from None
