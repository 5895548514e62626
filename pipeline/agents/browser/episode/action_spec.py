"""What an action is, built in or added, and the errors that it may raise."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pipeline.agent_api.loop import ToolError, ToolSpec
from pipeline.agents.schemas import object_schema
from pipeline.errors import RowError

ActionError = ToolError  # the policy is told why, and goes on


class PageError(RowError):
    """The page hangs, crashed or is too large. Don't catch it: it fails the episode's row."""


@dataclass(frozen=True)
class ActionSpec:
    """An action that a policy may choose: its name, description, parameters and implementation.

    `await run(session, **args)` may call `session.act`, raise ActionError, and return a note.

    A parameter has a JSON Schema (`{}` takes anything), and may be left out if that has a
    `default`. One whose name is `bid` or ends in `_bid` is limited to the ids on the page.
    """

    name: str
    doc: str
    parameters: dict[str, dict[str, Any]]
    run: Callable[..., Awaitable[str | None]]

    def describe(self) -> str:
        """Return the action's line in a prompt."""
        names = (name + "?" * ("default" in schema) for name, schema in self.parameters.items())
        return f"{self.name}({', '.join(names)}): {' '.join(self.doc.split())}"

    @cached_property
    def tool(self) -> ToolSpec:
        """The action as the tool loop knows it."""
        required = [name for name, schema in self.parameters.items() if "default" not in schema]
        schema = object_schema(self.parameters) | {"required": required}
        return ToolSpec(self.name, self.doc, schema, self.run)
