"""What an agent is given: its row, a model to chat with, and a way to call tools."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, suppress
from contextvars import ContextVar
from typing import Any

from pydantic import validate_call

from pipeline.agent_api import tools as toolbox
from pipeline.agent_api import transcript
from pipeline.agent_api.function_tool import FunctionTool
from pipeline.agent_api.host import Host
from pipeline.agent_api.limits import Limits
from pipeline.agent_api.loop import LoopStep, Policy, ToolSpec, call_tool, run_loop, step_messages
from pipeline.agent_api.mcp_tool import mcp_spec
from pipeline.agent_api.request import JsonInProse, add_system, schema_for, with_args
from pipeline.agent_api.tools import Tool, as_json
from pipeline.agent_api.trace import Trace, shown, shown_calls
from pipeline.engines.protocol import Request
from pipeline.engines.structured import Accept, ask_to_fit
from pipeline.engines.tool_reader import Reading, as_native, read_calls
from pipeline.errors import Drop, RowError, cut_short
from pipeline.media.messages import Message
from pipeline.records.chat.model import Turn
from pipeline.records.reply import Choice, Reply, is_truncated
from pipeline.records.row import Record, Row
from pipeline.task.agent import Agent
from pipeline.task.mcp import McpClients, McpTool, is_mcp, read_server
from pipeline.task.schema import Invalid
from pipeline.task.signatures import describe_tool
from pipeline.task.task import Step

_inside: ContextVar[Trace] = ContextVar("inside")  # set while a tool runs
Prompt = str | list[Message] | Callable[[list[LoopStep]], Awaitable[list[Message]]]


class AgentContext:
    """An agent is `async def agent(task: str, context: AgentContext, **agent_args) -> str`."""

    def __init__(self, step: Step, row: Row, host: Host) -> None:
        self.row = row
        self.request_args = dict(step.sampling)
        self.finish_reason = "stop"  # of the latest reply
        self.max_tokens: int = step.sampling["max_tokens"]  # of its request
        self._step, self._host, self._trace = step, host, Trace()
        self._limits = Limits(step.spec.max_turns, step.spec.max_seconds)
        self.system = step.sys_prompt  # goes before the agent's own system prompt
        self.mcp: McpClients | None = None  # the run's connections

    @property
    def truncated(self) -> bool:
        """Whether the latest reply was stopped before the model had finished."""
        return is_truncated(self.finish_reason)

    async def chat(
        self,
        messages: str | list[Message],
        *,
        schema: Any = None,
        tools: Iterable[Tool | ToolSpec | Record] = (),
        check: Callable[[Any], str | None] | None = None,
        check_schema: Any = None,
        **request_args: Any,
    ) -> Any:
        """Return the model's text, or with a `schema` its JSON value.

        Text stands for one user turn, with the step's media. With `tools`, the functions that
        the model asks for are called and their results sent back, until it answers.
        `check` returns what is wrong with the text or value, which the model is told once.
        A second such answer raises Drop, as does a reply that is refused or filtered.
        `check_schema` is a looser schema. If the last try fits only that, and `check` finds
        fault with it, the row is dropped too, and does not fail.
        """
        offered = await self.tools(tools)
        if schema is None:
            policy = self.policy(messages, **request_args)
            return (await run_loop(policy, offered, check=check)).answer
        if offered:  # a server that holds the reply to a schema lets no tool call through
            raise RowError("context.chat takes a schema or tools, not both. Ask twice.")
        sampling = with_args(self.request_args, request_args)
        turns, values = await self._turns(messages), list[Any]()

        def fault(unfit: Choice) -> str | None:
            if check and check_schema is not None:
                with suppress(Invalid):
                    return check(JsonInProse(schema_for(check_schema)).read(unfit))
            return None

        async def ask(steps: list[LoopStep], _: Sequence[ToolSpec]) -> LoopStep:
            so_far = turns + step_messages(steps)
            value, record = await self._fitting(so_far, sampling, schema, fault)
            values.append(value)
            return LoopStep(text=record["reply"]["content"], record=record)

        await run_loop(ask, [], check=lambda _: check(values[-1]) if check else None)
        return values[-1]

    async def tools(self, given: Iterable[Tool | ToolSpec | Record]) -> list[ToolSpec]:
        """Return the tools for `run_loop` that functions and `{"mcp": SERVER}` stand for."""
        specs, from_servers = list[ToolSpec](), list[str]()
        for each in given:
            if isinstance(each, dict) and is_mcp(each):
                with self._limits.waiting():
                    remote = await self._clients().tools(read_server(each))
                specs += map(self.tool, remote)
                from_servers += [tool.function["name"] for tool in remote]
            elif isinstance(each, dict):
                raise RowError('tools takes functions and {"mcp": SERVER}, not definitions.')
            else:
                specs.append(each if isinstance(each, ToolSpec) else self.tool(each))
        if twice := [name for name in from_servers if sum(s.name == name for s in specs) > 1]:
            raise RowError(f'two tools have the name "{twice[0]}". Pick one with `only`.')
        return list({spec.name: spec for spec in specs}.values())

    def _clients(self) -> McpClients:
        if not self.mcp:
            raise RowError("an MCP server can be used only in a task's step.")
        return self.mcp

    def tool(self, function: Tool | McpTool) -> ToolSpec:
        """Return a function as a tool for `run_loop`, whose results are journalled."""
        if isinstance(function, McpTool):
            return mcp_spec(function, self._clients(), self.call)

        async def run(**arguments: Any) -> Any:
            return await self._call(function, validate_call(function), arguments, by_model=True)

        return FunctionTool(**describe_tool(function)["function"], run=run)

    def policy(
        self,
        prompt: Prompt,
        *,
        schema: Record | Callable[[], Record] | None = None,
        native: bool = True,
        **request_args: Any,
    ) -> Policy:
        """Return the model as the policy of a `run_loop`.

        Text or messages grow by each reply and its results. A function makes each whole request
        from the steps so far. With a `schema` to guide replies, or without `native`, the request
        has no `tools`, and the prompt must describe them.
        """
        sampling = with_args(self.request_args, request_args)
        opening: list[Message] = []

        async def ask(steps: list[LoopStep], tools: Sequence[ToolSpec]) -> LoopStep:
            if callable(prompt):
                turns = await self._turns(await prompt(steps))
            else:
                opening[:] = opening or await self._turns(prompt)
                turns = opening + step_messages(steps)
            definitions, more = [tool.definition for tool in tools], dict[str, Any]()
            if schema is not None:
                held = {"name": "reply", "schema": schema() if callable(schema) else schema}
                more["response_format"] = {"type": "json_schema", "json_schema": held}
            elif native and tools:
                more["tools"] = definitions
            reply, record = await self._exchange(Request(turns, sampling | more), None)
            choice = reply.choices[0]
            thought, calls = read_calls(choice, definitions) if tools else ("", [])
            # Servers refuse a request with a call whose arguments are no JSON, so that stays text.
            is_readable = calls and all(call.unreadable is None for call in calls)
            if is_readable and "tools" in more and not choice.tool_calls:
                choice = as_native(choice, Reading(thought, calls))
                record["reply"] = transcript.reply_message(choice)
            step = LoopStep(calls, thought, *choice.answer_and_thinking(), record=record)
            step.native_calls = (choice.tool_calls or []) if calls else []
            step.is_cut = choice.truncated
            return step

        return ask

    async def call(self, function: Tool, /, **arguments: Any) -> Any:
        """Return the function's result, as JSON gives it back. It is called once over all runs."""
        return await self._call(function, function, arguments)

    async def store(self, data_url: str) -> str:
        """Write media to the run folder, and return its path there, which a row may hold.

        Call it outside a tool, with what the tool returned: a replay then writes the file too.
        """
        return await self._host.store(data_url)

    def waiting(self) -> AbstractContextManager[None]:
        """Stop the clock of `max_seconds`, while waiting in a queue."""
        return self._limits.waiting()

    async def _turns(self, messages: str | list[Message]) -> list[Message]:
        with self._limits.waiting():
            return add_system(await self._host.read(messages), self.system)

    async def _fitting(
        self,
        turns: list[Message],
        sampling: Record,
        source: Any,
        fault: Callable[[Choice], str | None],
    ) -> tuple[Any, Record]:
        schema, spec, tries = schema_for(source), self._step.spec, list[Record]()

        async def attempt(request: Request, accept: Accept | None) -> Reply:
            def is_final(reply: Reply) -> bool:  # a dropped row's reply is not paid for again
                return not accept or accept(reply) or bool(fault(reply.choices[0]))

            reply, record = await self._exchange(request, is_final if accept else None)
            tries.append(record)
            return reply

        request = Request(turns, {**sampling, "response_format": schema.response_format})
        retries, keep = spec.schema_retries, spec.on_truncated == "keep"
        answer = await ask_to_fit(attempt, request, JsonInProse(schema), retries, retry_cut=keep)
        for record in tries if answer.problem else tries[:-1]:
            record["had_effect"] = False
        if answer.problem:
            if not keep and answer.choices[0].truncated:
                raise cut_short(sampling["max_tokens"], self.finish_reason)
            if reason := fault(answer.choices[0]):
                raise Drop(reason)
            raise RowError(f"the reply does not fit the schema: {answer.problem}")
        return answer.parsed[0], tries[-1]

    async def complete(self, request: Request, accept: Accept | None) -> Reply:
        """Send one request, which takes a turn and is traced. Agents use `chat`."""
        return (await self._exchange(request, accept))[0]

    async def _exchange(self, request: Request, accept: Accept | None) -> tuple[Reply, Record]:
        await self._limits.take_turn()
        trace, messages = _inside.get(self._trace), shown(request.messages)
        sample = f"{trace.label}#{trace.count(messages)}"
        new = {"type": "chat", "messages": trace.unsaid(messages), "response": ""}
        record: Record = {}
        trace.calls.append(record)
        with trace.noting(new) as entry, self._limits.waiting():
            reply = await self._host.complete(request, accept, sample)
        choice = reply.choices[0]
        entry["response"], reasoning = choice.answer_and_thinking()
        entry |= {"reasoning": reasoning} if reasoning else {}
        entry |= {"tool_calls": shown_calls(choice.tool_calls)} if choice.tool_calls else {}
        trace.said(messages, entry)
        self.finish_reason, self.max_tokens = choice.finish_reason, request.sampling["max_tokens"]
        if choice.refusal:
            raise Drop(choice.refusal)
        record |= transcript.exchange(request, choice)
        return reply, record

    async def result_of(self, call: Record, offered: dict[str, Tool]) -> str:
        """Make a call that the model asked for. It is told of a failure, and may try again."""
        tools = list(map(self.tool, offered.values()))
        (made,) = read_calls(Choice("", tool_calls=[call]), [t.definition for t in tools]).calls
        return (await call_tool(made, tools)).text

    async def _call(self, tool: Tool, body: Tool, arguments: Record, by_model: bool = False) -> Any:
        await asyncio.sleep(0)  # lets the time limit end a loop over a tool that never waits
        name, trace = toolbox.name_of(tool), _inside.get(self._trace)
        given = json.loads(as_json(arguments, f"the arguments of {name}"))
        identity, shared = toolbox.identify(tool)
        call = json.dumps([identity, given, trace.count([identity, given])], sort_keys=True)
        inner, outermost = Trace(trace.label + call), trace is self._trace

        async def work() -> str:
            token = _inside.set(inner)
            try:
                result = await toolbox.invoke(body, arguments)
            finally:
                _inside.reset(token)
            chats = [] if by_model else inner.exchanges()  # a tool's own are not the agent's
            return as_json([result, inner.entries(), *chats], f"the result of {name}")

        with trace.noting({"type": "call", "function": name, "arguments": given}) as entry:
            trace.items.append(inner)
            trace.calls += [] if by_model else [inner]
            # A call inside another is part of that one: replayed alone, it would skip its effect.
            text = await (self._remembered(call, work, shared) if outermost else work())
        entry["result"], inner.items, *inner.calls = json.loads(text)
        if not (by_model or inner.calls) and any(map(_is_answered, inner.entries())):
            inner.calls = [{"is_lost": True}]  # journalled before model calls were kept with it
        if traced := getattr(tool, "traced", None):  # for a result too large to repeat
            entry["result"] = traced(entry["result"])
        return json.loads(text)[0]  # the agent's own copy

    async def _remembered(self, call: str, work: Callable[[], Awaitable[str]], shared: bool) -> str:
        async with AsyncExitStack() as stack:
            with self._limits.waiting():
                await stack.enter_async_context(self._host.tool_slots)
            return await self._host.remember(call, work, shared=shared)

    # The rest is for whoever runs the agent.

    async def run(self, agent: Agent, task: str, arguments: Record) -> str:
        """For the runner: return the agent's answer, within `max_turns` and `max_seconds`."""
        return await self._limits.enforce(lambda: agent(task, self, **arguments))

    @property
    def trace(self) -> list[Record]:
        """The model and tool calls so far, as the history stores them."""
        return self._trace.entries()

    async def conversations(self, task: Turn, answer: str) -> Record:
        """For the runner: return the history keys that hold what the model saw and said."""
        return await transcript.history_keys(self._trace.exchanges(), task, answer, self.store)


def _is_answered(entry: Record) -> bool:
    return entry["type"] == "chat" and "error" not in entry
