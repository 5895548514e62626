"""The loop in which a policy, usually a model, calls tools until it has an answer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pipeline.engines.tool_calls import call_problem
from pipeline.engines.tool_forms import Call as Call
from pipeline.engines.tool_forms import fit_arguments, unquoted
from pipeline.errors import Drop
from pipeline.media.messages import Message, sendable_value
from pipeline.records.chat.tools import as_text
from pipeline.records.row import Record
from pipeline.task.signatures import describe_tool


class ToolError(Exception):
    """A tool could not do what was asked. The model is told why, and goes on."""


class ToolResult(NamedTuple):
    """What a tool tells the model, and the loop."""

    text: str = ""
    ends: bool = False  # the episode, with `text` as its answer
    had_effect: bool = True  # exports don't teach a step in which no call had one
    skips_rest: bool = False  # the reply's later calls are not made
    failed: bool = False  # nor one in which any call failed

    @classmethod
    def error(cls, why: object) -> "ToolResult":
        """Return the result of a call that failed."""
        return cls(f"Error: {why}", had_effect=False, failed=True)


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the loop runs it. `run` is called each time: the loop journals nothing itself."""

    name: str
    description: str
    parameters: Record  # the JSON Schema of an object
    run: Callable[..., Awaitable[Any]]  # returns a JSON value or a ToolResult, or raises ToolError

    @staticmethod
    def of(function: Callable[..., Awaitable[Any]]) -> "ToolSpec":
        """Make a tool from an async function's name, docstring and annotations."""
        return ToolSpec(**describe_tool(function)["function"], run=function)

    @property
    def definition(self) -> Record:
        """The tool as a request offers it."""
        named = {"name": self.name, "description": self.description}
        return {"type": "function", "function": named | {"parameters": self.parameters}}

    @property
    def signature(self) -> str:
        """The tool as a line of a prompt."""
        names = ", ".join(self.parameters.get("properties", ()))
        return f"{self.name}({names}): {' '.join(self.description.split())}"

    def checked(self, arguments: Record) -> Record:
        """Return the arguments in the tool's own spellings and types, or raise ToolError."""
        arguments = unquoted(fit_arguments(arguments, self.parameters), self.parameters)
        if problem := call_problem(self.name, arguments, self.parameters):
            raise ToolError(problem)
        return arguments

    async def result(self, call: Call) -> Any:
        """Check the call's arguments, and run the tool."""
        if call.unreadable is not None:
            raise ToolError(f"the arguments can't be read. The tool is {self.signature}")
        return await self.run(**self.checked(call.arguments))


@dataclass
class LoopStep:
    """One reply of a policy, and what came of it."""

    calls: list[Call] = field(default_factory=list)
    thought: str = ""  # what the reply says beside its calls
    text: str = ""  # the reply, without its thinking
    reasoning: str | None = None
    error: str | None = None  # why the reply can't be used, or its answer was refused
    results: list[ToolResult] = field(default_factory=list)  # one for each call
    native_calls: list[Record] = field(default_factory=list)  # if tools were sent as `tools`
    is_cut: bool = False  # at the token limit
    record: Record = field(default_factory=dict)  # the model call, as exports get it

    @property
    def had_effect(self) -> bool:
        """Whether the reply was an answer that was taken, or any of its calls did something."""
        did_something = any(result.had_effect or result.ends for result in self.results)
        return not self.error and (not self.calls or did_something)

    @property
    def is_taught(self) -> bool:
        """Whether an export should teach the reply: it had an effect, and no call of it failed."""
        return self.had_effect and not any(result.failed for result in self.results)


class Outcome(NamedTuple):
    """How the loop ended."""

    answer: str | None
    steps: list[LoopStep]
    ending: Literal["answer", "tool", "max_steps"]


Policy = Callable[[list[LoopStep], Sequence[ToolSpec]], Awaitable[LoopStep]]
_NOT_RUN = ToolResult("Not run, because of the call before it.", had_effect=False)


async def run_loop(
    policy: Policy,
    tools: Sequence[ToolSpec],
    *,
    check: Callable[[str], str | None] | None = None,
    needs_call: bool = False,
    stops_at_error: bool = False,
    max_steps: int | None = None,
) -> Outcome:
    """Make the calls that the policy asks for, until it answers or a tool ends the episode.

    `check` returns what is wrong with an answer. That is sent back once, and then raises Drop.
    With `needs_call`, a reply without a call is no answer but a wasted step. With
    `stops_at_error`, a reply's calls after one that failed are not made.
    """
    steps, was_refused = list[LoopStep](), False
    while max_steps is None or len(steps) < max_steps:
        step = await policy(steps, tools)
        steps.append(step)
        if needs_call and not (step.calls or step.error):
            names = ", ".join(tool.name for tool in tools)
            step.error = "it was too long" if step.is_cut else f"it has no call of {names}"
        answer = None if step.calls or step.error else step.text
        for call in step.calls:
            is_over = any(
                result.ends or result.skips_rest or (stops_at_error and result.failed)
                for result in step.results
            )
            step.results.append(_NOT_RUN if is_over else await call_tool(call, tools))
            if step.results[-1].ends:
                answer = step.results[-1].text
        if answer is not None and check:
            step.error = check(answer)
        if not step.is_taught:
            step.record["had_effect"] = False
        if answer is None:
            continue
        if not step.error:
            return Outcome(answer, steps, "tool" if step.calls else "answer")
        if was_refused:
            raise Drop(step.error)
        was_refused = True
    return Outcome(None, steps, "max_steps")


async def call_tool(call: Call, tools: Sequence[ToolSpec]) -> ToolResult:
    """Make one call. A mistake in it is a result too, so that the model may try again."""
    named = {tool.name: tool for tool in tools}
    try:
        if call.name not in named:
            raise ToolError(f'there is no tool "{call.name}". There are: {", ".join(named)}')
        result = await named[call.name].result(call)
    except ToolError as error:
        return ToolResult.error(error)
    if isinstance(result, ToolResult):
        return result
    return ToolResult("" if result is None else as_text(result))


def step_messages(steps: Sequence[LoopStep]) -> list[Message]:
    """Return the steps as the turns of a chat: each reply, and then what the model is told."""
    messages: list[Message] = []
    for step in steps:
        told = [f"That reply can't be used: {step.error}"] if step.error else []
        if calls := step.native_calls:
            messages.append({"role": "assistant", "content": step.text, "tool_calls": calls})
            for call, result in zip(calls, step.results, strict=True):
                messages.append(
                    {"role": "tool", "tool_call_id": call["id"], "content": result.text}
                )
        else:
            messages.append({"role": "assistant", "content": step.text or "(nothing)"})
            told[:0] = [result.text or "Done." for result in step.results]
        if told:
            messages.append({"role": "user", "content": "\n\n".join(told)})
    return list(map(sendable_value, messages))
