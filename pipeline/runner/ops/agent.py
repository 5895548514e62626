"""A step that runs an agent for each row. Its model and tool calls go through the reply cache."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pipeline.agent_api.context import AgentContext
from pipeline.engines.protocol import Request
from pipeline.engines.structured import Accept
from pipeline.errors import Drop, RowError
from pipeline.media.messages import Message, to_messages
from pipeline.records.chat.read import read_chat
from pipeline.records.lineage import sample_id
from pipeline.records.reply import Choice, Reply
from pipeline.records.row import Record, Row, RowContext
from pipeline.runner.ops.prompt import RenderedPrompt, render_prompt
from pipeline.runner.rows.tree import RowTree
from pipeline.runner.shutdown import wait_for_cancel
from pipeline.task.agent import Agent
from pipeline.task.fingerprint import fingerprint
from pipeline.task.operation import ALL_KEYS
from pipeline.task.task import Step

TOOLS_AT_ONCE = 64  # in each step


class AgentOp:
    """`kind: agent`, the default for a step with an `agent`."""

    step_keys = ALL_KEYS  # task/agent.py refuses those that make no sense

    def __init__(self, step: Step) -> None:
        self._step, self._runner = step, AgentRunner(step)

    async def run(self, row: Row, tree: RowTree) -> None:
        """Run the agent, and add the history entry with its trace, also if the row ends here."""
        step = self._step
        assert step.agent
        prompt = await render_prompt(step, row, tree)
        emitted: list[tuple[str, bytes]] = []
        row.context = RowContext(tree.services.media_roots, emitted)  # for `row.media_path`
        context, answer, ending = await self._runner.run(step.agent, row, prompt, tree)
        if emitted:
            tree.recorder.write_emitted(emitted, row.position.key)
        row.tidy()
        reply: Record = {"response": answer, "finish_reason": context.finish_reason}
        reply["trace"] = context.trace
        if context.truncated and context.max_tokens != step.sampling["max_tokens"]:
            reply["max_tokens"] = context.max_tokens
        if (step.exported or step.continued) and answer is not None:
            reply |= await context.conversations(prompt.turn(), answer)
        row.add_history(prompt.entry | reply)
        if ending:
            raise ending


class AgentResult(NamedTuple):
    """How an agent's work on a row ended."""

    context: AgentContext
    answer: str | None
    ending: Drop | RowError | None


class AgentRunner:
    """Runs an agent for a step's rows, within its limits, and journals its calls."""

    def __init__(self, step: Step) -> None:
        self._step, self._tool_slots = step, asyncio.Semaphore(TOOLS_AT_ONCE)
        pacing = getattr(step.agent, "pacing", ())  # the names of arguments that decide no result
        arguments = {k: v for k, v in step.spec.agent_args.items() if k not in pacing}
        self._settings = [step.model_identity(), step.sampling, step.sys_prompt]
        self._settings += [step.name, step.spec.agent, fingerprint(arguments)]

    async def run(
        self, agent: Agent, row: Row, prompt: RenderedPrompt, tree: RowTree
    ) -> AgentResult:
        """Return the agent's answer, or why the row ends here."""
        step, answer, ending = self._step, None, None
        settings = [*self._settings, prompt.system] if step.systems else self._settings
        # The group waits for requests that the agent left behind, so that they are journalled.
        async with asyncio.TaskGroup() as group:
            host = _CachedHost(step, settings, self._tool_slots, row, prompt, tree, group)
            context = AgentContext(step, row, host)
            context.system, context.mcp = prompt.system, tree.services.mcp
            try:
                answer = await context.run(agent, prompt.text, step.spec.agent_args)
            except (Drop, RowError) as why:
                ending = why
            except Exception as error:
                tree.services.shutdown.stop(error)
                await wait_for_cancel()
        return AgentResult(context, answer, ending)


@dataclass
class _CachedHost:
    """The `Host` of one row's agent."""

    step: Step
    settings: list[Any]  # what decides the step's results
    tool_slots: asyncio.Semaphore
    row: Row
    prompt: RenderedPrompt
    tree: RowTree
    group: asyncio.TaskGroup

    async def read(self, messages: str | list[Message]) -> list[Message]:
        prompt, loader, in_use = self.prompt, self.tree.services.media, self.tree.media_in_use
        if isinstance(messages, str):  # the task's own markers may stand in the agent's text
            before, found, after = messages.partition(prompt.text or "\0")
            pieces = prompt.pieces[:] if found else [""]
            pieces[0] = before + pieces[0]
            pieces[-1] += after
            return await to_messages([prompt._replace(pieces=pieces).turn()], loader, in_use)
        if not (turns := read_chat(messages).turns):
            raise RowError("the agent's messages are empty")
        # With `content` first, as in the traces of earlier runs, whose files then stay the same.
        return [{"content": None} | each for each in await to_messages(turns, loader, in_use)]

    async def complete(self, request: Request, accept: Accept | None, sample: str) -> Reply:
        async def ask() -> Reply | RowError:
            try:
                return await self.tree.ask(self.step, self.row, request, accept, sample)
            except RowError as error:
                return error

        # In a task of its own: other rows may wait for this reply when the agent is cancelled.
        task = self.group.create_task(self.tree.services.shutdown.guard(ask))
        outcome: Reply | RowError = await asyncio.shield(task)
        if isinstance(outcome, RowError):
            raise outcome
        return outcome

    async def remember(self, call: str, work: Callable[[], Awaitable[str]], *, shared: bool) -> str:
        services, row, prompt = self.tree.services, self.row, self.prompt
        digests = [media.digest for media in prompt.media]
        own = [sample_id(row.seed, row.position), prompt.text, digests, self.settings]
        # This recipe is part of the journal's format. A result is stored as a reply of no tokens.
        recipe = json.dumps(["tool", call, None if shared else own], sort_keys=True)
        key = hashlib.sha256(recipe.encode()).digest()[:16], 0
        if stored := await services.cache.get(key):
            self.tree.recorder.stats.counts[self.step.name]["tool_calls_cached"] += 1
            return stored.choices[0].text
        result = None
        try:
            if services.shutdown.cause:
                await wait_for_cancel()
            self.tree.recorder.stats.counts[self.step.name]["tool_calls"] += 1
            text = await services.client.call_tool(self.step, row, work)
            result = Reply([Choice(text)])
        finally:
            services.cache.put(key, result)
        return text

    async def store(self, data_url: str) -> str:
        services = self.tree.services
        # A full disk stops the run. Raised here, the agent would take it for a failing tool.
        return str(await services.shutdown.guard(services.cache.store_media, data_url))
