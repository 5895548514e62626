"""The engine that starts vLLM servers, restarts them, and always ends them."""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.engines import parsers, tool_reader, tool_text
from pipeline.engines.endpoint.engine import EndpointEngine
from pipeline.engines.endpoint.replica import Replica
from pipeline.engines.factory import ALL_KINDS, EngineContext, EngineFactory
from pipeline.engines.hardware import Machine
from pipeline.engines.model_info import read_chat_template, read_json, read_model_info
from pipeline.engines.placement import Placement
from pipeline.engines.protocol import Engine, Request
from pipeline.engines.sizing import DEFAULT_LENGTH
from pipeline.engines.vllm.server import VllmServer
from pipeline.errors import RunError, StartError
from pipeline.records import thinking
from pipeline.records.reply import Choice, Reply
from pipeline.task.model import Model
from pipeline.task.spec import BaseConfig
from pipeline.task.task import Step

RESTARTS = 3
_CONSTRAINTS = {"response_format", "structured_outputs"}  # without a parser, they forbid thinking

log = logging.getLogger("stepmill")


class Unparsed(NamedTuple):
    """What a server has no parser for, so that Stepmill must read it."""

    tools: bool = False
    template: str | None = None  # the chat template, if thinking is not parsed
    template_values: Any = None


def _as_cut_thinking(choice: Choice) -> Choice:
    """The template has opened the thinking, so a reply that was cut in it has no marker at all."""
    if not choice.truncated or choice.reasoning or thinking.CLOSE in choice.text:
        return choice
    return choice._replace(text="", reasoning=choice.text)


class VllmEngine(EndpointEngine):
    """An endpoint whose replicas take requests only while their servers are up."""

    def __init__(
        self,
        model: Model,
        servers: list[VllmServer],
        base: BaseConfig,
        concurrency: int | None,
        gpu_locks: dict[str, asyncio.Lock],
        on_fatal: Callable[[Exception], None],
        unparsed: Unparsed,
    ) -> None:
        super().__init__(model, [Replica(f"{s.url}/v1", concurrency) for s in servers], base)
        super().pause()
        self._servers, self._gpu_locks, self._on_fatal = servers, gpu_locks, on_fatal
        self._unparsed, self._start_timeout = unparsed, base.start_timeout
        self._supervisors = [
            asyncio.create_task(self._supervise(server, replica))
            for server, replica in zip(servers, self.replicas, strict=True)
        ]

    async def complete(self, request: Request, affinity: Hashable = None) -> Reply:
        """Return the reply, with tool calls and thinking also if vLLM has no parser for them."""
        sent = tool_text.in_prompt(request) if self._unparsed.tools else request
        reply = await super().complete(sent, affinity)
        if reply.truncated and self._starts_in_thinking(sent):
            reply = reply._replace(choices=list(map(_as_cut_thinking, reply.choices)))
        return tool_reader.with_calls(reply, request) if self._unparsed.tools else reply

    def _starts_in_thinking(self, request: Request) -> bool:
        template, sampling = self._unparsed.template, request.sampling
        if not template or request.open_turn or sampling.keys() & _CONSTRAINTS:
            return False
        given = self._unparsed.template_values, sampling.get("chat_template_kwargs")
        values = {k: v for each in given if isinstance(each, dict) for k, v in each.items()}
        return parsers.opens_thinking(template, values)

    async def _supervise(self, server: VllmServer, replica: Replica) -> None:
        try:
            for restarts in range(RESTARTS + 1):
                if restarts:
                    log.warning(
                        "vLLM for %s died (restart %d of %d).", server.model.id, restarts, RESTARTS
                    )
                await self._start(server)
                replica.paused = False
                replica.record_success()
                replica.dispatch()
                await server.wait()
                replica.paused = True
                replica.hand_over_queue()
            raise RunError(server.ending(f"died {RESTARTS + 1} times"))
        except StartError as error:
            self._leave_out(replica, error)
        except Exception as error:
            self._on_fatal(error)

    def _leave_out(self, replica: Replica, error: StartError) -> None:
        """Go on with the other replicas. The last one's failure stops the run."""
        if self.replicas == [replica]:
            return self._on_fatal(error)
        self.replicas.remove(replica)
        replica.hand_over_queue()
        first, *lines = str(error).splitlines()
        cause = [line for line in lines if "Error: " in line][:1] or lines[-1:]
        left = f"That replica is left out, and {len(self.replicas)} remain."
        log.warning("%s", "\n".join((first, *cause, left)))

    async def _start(self, server: VllmServer) -> None:
        # vLLM measures free memory as it starts, so servers on one GPU take turns.
        locks = [self._gpu_locks[gpu] for gpu in server.gpus]
        for lock in locks:
            await lock.acquire()
        try:
            log.info(
                "Starting vLLM for %s, which may take up to %g s without progress. Its log is %s.",
                *(server.model.id, self._start_timeout, server.log),
            )
            await server.start(self._start_timeout)
        finally:
            for lock in locks:
                lock.release()

    def pause(self) -> None:
        """Finish what is in flight, and start nothing more."""
        for supervisor in self._supervisors:
            supervisor.cancel()
        super().pause()

    async def close(self) -> None:
        """Close the connections, and end the servers."""
        self.pause()
        await super().close()
        await asyncio.gather(*(server.stop() for server in self._servers))


async def _start(context: EngineContext) -> Engine:
    model, task = context.model, context.task
    concurrency = task.options.concurrency
    if concurrency is None and "max_num_seqs" in model.args:
        concurrency = model.args["max_num_seqs"] * 5 // 4 + 1  # some always wait in the server
    parser_args, unparsed = await asyncio.to_thread(_parser_args, context)
    args = parser_args | await _server_args(context)
    task.run_dir.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w.-]+", "_", model.id).strip("_.")[-100:]
    servers = [
        VllmServer(model, args, gpus, task.run_dir / f"vllm_{name}_{number}.log")
        for number, gpus in enumerate(context.placement.replicas)
    ]
    gpu_locks = context.run_state.setdefault("vllm gpu locks", defaultdict(asyncio.Lock))
    return VllmEngine(
        model, servers, task.base, concurrency, gpu_locks, context.on_fatal, unparsed
    ).batched()


def _parser_args(context: EngineContext) -> tuple[dict[str, Any], Unparsed]:
    """Return the default flags for thinking and tools, and what they leave unparsed."""
    model = context.model
    if model.kind != "chat":
        return {"runner": "pooling"}, Unparsed()
    steps = [step for step in context.task.steps if step.model is model]
    template = read_chat_template(model)
    name = f"{Path(model.id).name} {read_json(model, 'config.json').get('model_type', '')}"
    args: dict[str, Any] = {}
    # A parser would take the text of an open user turn for thinking.
    if not any(step.spec.oasis for step in steps):
        args["reasoning_parser"] = parsers.reasoning_parser(template, name)
    parser = model.args.get("tool_call_parser") or parsers.tool_parser(template, name)
    if parser and ("tool_call_parser" in model.args or any(map(_may_offer_tools, steps))):
        args |= {"enable_auto_tool_choice": True, "tool_call_parser": parser}
    unparsed = Unparsed(
        parser is None,
        None if (args | model.args).get("reasoning_parser") else template,
        model.args.get("default_chat_template_kwargs"),
    )
    return {flag: value for flag, value in args.items() if value}, unparsed


def _may_offer_tools(step: Step) -> bool:
    """A row's chat may bring tools of its own."""
    has_key = step.spec.model_fields_set & {"agent", "tools", "messages"}
    return bool(has_key or "tools" in step.sampling)


async def _server_args(context: EngineContext) -> dict[str, Any]:
    """The user's `model_args`, and defaults for those that they left out."""
    model, placement, info = context.model, context.placement, context.info
    args = {"tensor_parallel_size": placement.tensor_parallel, **dict(placement.flags)}
    args |= model.args
    if placement.share:
        args.setdefault("gpu_memory_utilization", placement.share)
    if "max_model_len" not in args:
        if not info.context:
            info = await asyncio.to_thread(read_model_info, model, with_size=False)
        # An embedding model may state a shorter limit elsewhere, which vLLM finds by itself.
        if model.kind == "chat" or (info.context or 0) > DEFAULT_LENGTH:
            args["max_model_len"] = min(DEFAULT_LENGTH, info.context or DEFAULT_LENGTH)
    return args


def _check(step: Step, machine: Machine) -> str | None:
    if machine.has_vllm:
        return None
    return (
        "vLLM is needed to use the GPUs well, but there is no `vllm` on PATH. Install it (in a "
        'clone of Stepmill: pip install ".[vllm]"), or go on slowly with --engine transformers.'
    )


def _describe(placement: Placement) -> str:
    count, gpus = len(placement.replicas), ", ".join("+".join(ids) for ids in placement.replicas)
    share = f", with {placement.share:.0%} of the memory" if placement.share else ""
    text = f"vLLM, {count} replica{'s' * (count > 1)} (GPU {gpus}){share}" if gpus else "vLLM"
    if placement.sequences is None:
        return text
    tokens = round(placement.sequences * placement.length, -3)
    each = " each" * (count > 1)
    return (
        f"{text}; a cache of about {tokens:,.0f} tokens{each}, "
        f"for {int(placement.sequences):,} x {placement.length:,}"
    )


factory = EngineFactory(
    _start, check=_check, describe=_describe, needs_placement=True, kinds=ALL_KINDS
)
