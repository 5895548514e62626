"""The step keys `append_as` and `tools`: what they name, and what they can't go with."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import PydanticUserError

from pipeline.errors import RowError
from pipeline.records.chat.model import open_calls
from pipeline.records.chat.read import read_chat
from pipeline.records.chat.tools import read_tools
from pipeline.records.row import Record, Row
from pipeline.records.values import field_of
from pipeline.task.expression import Expression
from pipeline.task.imports import Importer, NotFound
from pipeline.task.mcp import McpTool, is_mcp, list_tools, read_server
from pipeline.task.schema import Schema
from pipeline.task.signatures import describe_tool
from pipeline.task.spec import StepSpec


class Tools(NamedTuple):
    """The tools that a step offers."""

    field: str | None  # with each row's own definitions
    definitions: list[Record]  # or those for all rows, in OpenAI's form
    functions: dict[str, Callable[..., Any] | McpTool]  # by name, if the step runs them


def find_tools(given: str | list[Any], importer: Importer) -> Tools:
    """Return what the key `tools` names. Raises NotFound with the cause and the remedy."""
    if isinstance(given, str):
        return Tools(given, [], {})
    if 0 < sum(map(_is_run, given)) < len(given):
        raise NotFound("give dotted paths or definitions, not both: a step runs all tools or none.")
    functions: list[Callable[..., Any] | McpTool] = []
    try:
        for entry in filter(_is_run, given):
            functions += list_tools(read_server(entry)) if is_mcp(entry) else [importer.find(entry)]
        definitions = list(map(_definition, functions)) or read_tools(given)
        for tool in definitions:
            Schema({"type": "object", **tool["function"].get("parameters", {})})
    except RowError as error:
        raise NotFound(str(error).removeprefix("the row's ").rstrip(".") + ".") from None
    except (PydanticUserError, NameError) as error:
        cause = str(error).splitlines()[0].partition(". ")[0]
        raise NotFound(f"a tool's arguments must have JSON types. {cause}.") from None
    except (ValueError, TypeError) as error:
        raise NotFound(f"the parameters of a tool: {error}") from None
    names = [tool["function"]["name"] for tool in definitions]
    if twice := [name for name in names if names.count(name) > 1]:
        raise NotFound(f'two tools have the name "{twice[0]}". Rename one, or leave it out.')
    return Tools(None, definitions, dict(zip(names, functions, strict=False)))


def _is_run(entry: Any) -> bool:
    return isinstance(entry, str) or is_mcp(entry)


def _definition(tool: Callable[..., Any] | McpTool) -> Record:
    if isinstance(tool, McpTool):
        return {"type": "function", "function": tool.function}
    return describe_tool(tool)


def runs_tools(spec: StepSpec) -> bool:
    """Whether the step's `tools` are Python functions or MCP servers."""
    return isinstance(spec.tools, list) and any(map(_is_run, spec.tools))


def conflicts(
    spec: StepSpec, sampling: Mapping[str, Any], steps: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield each of `system`, `append_as` and `tools` that does not suit the step, and why."""
    for key in ("system", "append_as", "tools"):
        if getattr(spec, key) and not (spec.model_id_or_path or spec.steps or spec.kind):
            yield key, "it is for a step with a model."
    if spec.system and spec.sys_prompt:
        yield "system", "it takes the place of sys_prompt. Remove one."
    has_samples = "n" in sampling or spec.samples
    if spec.append_as:
        if why := _append_conflict(spec, steps):
            yield "append_as", why
        elif has_samples:
            yield "append_as", "a chat gains one reply, so it can't go with n or samples."
    if not spec.tools:
        return
    if spec.agent:
        yield "tools", "it can't go with an agent, which gives its own to context.chat."
    elif spec.reply_schema is not None:
        yield "tools", "a schema lets no tool call through. Use a step for each."
    elif spec.oasis or spec.append_as in ("user", "tool"):
        yield "tools", "only the assistant calls tools. Move it to the step that answers."
    elif "tools" in sampling:
        yield "tools", "extra_body has tools too. Remove one."
    elif has_samples and runs_tools(spec):
        remedy = "To try until an answer is right, write `repeat: 4` and `until: STEP.score`."
        yield "tools", f"Python and MCP tools can't go with n or samples. {remedy}"


def _append_conflict(spec: StepSpec, steps: Collection[str]) -> str | None:
    name = spec.messages or ""
    if not name or name in steps or "." in name.removeprefix("user_data."):
        return "it adds to the field that messages names, which is no step. Write messages: chat."
    if spec.to == name.removeprefix("user_data."):
        return "to would overwrite the chat. Give it another field."
    if spec.oasis and spec.append_as != "user":
        return "with oasis the model writes the user's turn. Write append_as: user."
    if spec.append_as != "assistant" and not (spec.prompt or spec.oasis):
        return f"the model needs a prompt that tells it to play the {spec.append_as}."
    if spec.append_as == "tool" and spec.repeat:
        return "one round answers every call, so it takes no repeat."
    return None


class HasOpenCalls(Expression):
    """The condition of an `append_as: tool` step: its own `when`, and a call without a result."""

    def __init__(self, messages: str, when: str | None) -> None:
        super().__init__(when or "True")
        self._messages = messages

    def __reduce__(self) -> tuple[Any, ...]:
        return HasOpenCalls, (self._messages, self._typed)

    def evaluate(
        self, row: Row, known_names: frozenset[str], extra: Mapping[str, Any] | None = None
    ) -> bool:
        """Return whether the step has a call to answer for this row."""
        if not super().evaluate(row, known_names, extra):
            return False
        chat = field_of(row.user_data, self._messages.removeprefix("user_data."))
        return bool(open_calls(read_chat(chat).turns))
