"""Run a skill in Monty, a sandboxed interpreter that can only call out through `perform`."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

import pydantic_monty as monty

from pipeline.agents.browser.episode.action_spec import ActionError
from pipeline.agents.skills.code import Skill

Perform = Callable[[str, list[Any], dict[str, Any]], Awaitable[Any]]
SECONDS, MEGABYTES = 5, 64  # for a skill's own code
_MOST_TEXT = 100_000  # characters in what leaves the sandbox at once


class LimitExceeded(ActionError):
    """Raised by `perform` to end the skill. Unlike other ActionErrors, the skill can't catch it."""


async def run_skill(skill: Skill, arguments: dict[str, Any], perform: Perform) -> Any:
    """Return what the skill returns, or raise ActionError."""
    limits: monty.ResourceLimits = {
        "max_feed_duration_secs": SECONDS,
        "max_memory": MEGABYTES * 2**20,
        "max_recursion_depth": 100,
    }
    code = f"{skill.source}\n{skill.name}(**_arguments)"
    try:
        async with monty.AsyncMonty(max_processes=1) as pool, pool.checkout(limits=limits) as box:
            state = await box.feed_start(
                code, inputs={"_arguments": arguments}, print_callback=lambda *_: None
            )
            while not isinstance(state, monty.MontyComplete):
                state = await _answer(state, perform)
            return _plain(state.output)
    except monty.MontyError as error:
        raise ActionError(_cause(error)) from None


async def _answer(state: monty.AsyncSnapshot, perform: Perform) -> monty.AsyncSnapshot:
    if isinstance(state, monty.AsyncNameLookupSnapshot):
        raise ActionError(f'"{state.variable_name}" is no value. Actions can only be called')
    if not isinstance(state, monty.AsyncFunctionSnapshot) or state.is_os_function:
        raise ActionError("a skill can't reach files or the system")
    args, named = _plain([state.args, state.kwargs])
    try:
        value = await perform(state.function_name, args, named)
    except LimitExceeded:
        raise
    except ActionError as error:
        return await state.resume({"exception": RuntimeError(f"{state.function_name}: {error}")})
    return await state.resume({"return_value": value})


def _cause(error: monty.MontyError) -> str:
    """Describe an error in fixed words: Monty's vary between runs, and would change a request."""
    crashed_late = isinstance(error, monty.MontyCrashedError) and error.timed_out
    if crashed_late or isinstance(error.exception(), TimeoutError):
        return f"its code ran for over {SECONDS} s"
    if isinstance(error.exception(), MemoryError):
        return f"it used over {MEGABYTES} MB of memory"
    return str(error).removeprefix("RuntimeError: ")[:300]


def _plain(value: Any) -> Any:
    """Copy a value as JSON, in pieces, since lists that share items can expand to any size."""
    text = ""
    try:
        for piece in json.JSONEncoder(allow_nan=False).iterencode(value):
            text += piece
            if len(text) > _MOST_TEXT:
                raise ActionError(f"a value is over {_MOST_TEXT:,} characters")
    except (TypeError, ValueError, RecursionError):
        raise ActionError("a skill may pass on only text, numbers, lists and dicts") from None
    return json.loads(text)
