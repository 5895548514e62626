"""Stepmill's public API: `run` for programs, and the rest for a task's functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.errors import ConfigError, Drop, RowError, RunError, StepmillError
from pipeline.records.row import Row
from pipeline.task.decorators import per_group, per_row, per_stream

if TYPE_CHECKING:
    from pipeline.agent_api.context import AgentContext
    from pipeline.api import arun, check, estimate, load, preview, run
    from pipeline.records.readers.entries import BadLine
    from pipeline.report.result import Result
    from pipeline.task.cached import cached
    from pipeline.task.scorers import Score, scorer

__all__ = [
    "AgentContext",
    "BadLine",
    "ConfigError",
    "Drop",
    "Result",
    "Row",
    "RowError",
    "RunError",
    "Score",
    "StepmillError",
    "arun",
    "cached",
    "check",
    "estimate",
    "load",
    "per_group",
    "per_row",
    "per_stream",
    "preview",
    "run",
    "scorer",
]

# These bring in pydantic, the readers and more, which `stepmill --help` should not wait for.
_LAZY = {
    "AgentContext": "pipeline.agent_api.context",
    "BadLine": "pipeline.records.readers.entries",
    "Result": "pipeline.report.result",
    "cached": "pipeline.task.cached",
    **dict.fromkeys(("Score", "scorer"), "pipeline.task.scorers"),
    **dict.fromkeys(("arun", "check", "estimate", "load", "preview", "run"), "pipeline.api"),
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
