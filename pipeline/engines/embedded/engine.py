"""The engine that runs a model in this process, a batch at a time."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pipeline.engines.embedded import BATCH
from pipeline.engines.factory import ALL_KINDS, EngineContext, EngineFactory
from pipeline.engines.hardware import Machine
from pipeline.engines.protocol import Request, allowed_replies
from pipeline.engines.startup import StartProgress
from pipeline.engines.tool_text import TOOL_FIELDS
from pipeline.errors import RowError, RunError, need_extras
from pipeline.records.reply import Reply
from pipeline.task.model import Model
from pipeline.task.task import Step

if TYPE_CHECKING:
    from pipeline.engines.embedded.chat_model import ChatModel
    from pipeline.engines.embedded.pooling_models import PoolingModel

_POOLING_BATCH = 128
_GATHER_SECONDS = 0.05
SAMPLING = frozenset(
    (
        *("max_tokens", "temperature", "n", "top_p", "top_k", "min_p", "seed", "min_tokens"),
        *("presence_penalty", "frequency_penalty", "repetition_penalty", "logit_bias"),
        *("stop", "stop_token_ids", "bad_words", "allowed_token_ids", "ignore_eos"),
        *("include_stop_str_in_output", "skip_special_tokens", "chat_template_kwargs"),
        *("response_format", "logprobs", "top_logprobs", *TOOL_FIELDS),
    )
)

log = logging.getLogger("stepmill")


class EmbeddedEngine:
    """Gathers requests into batches for a model that runs on a thread of this process."""

    def __init__(
        self, model: Model, concurrency: int | None, on_fatal: Callable[[Exception], None]
    ) -> None:
        need_extras(f"Running {model.id} without an --endpoint", "local")
        # Read when torch is imported. Threads that spin are many times slower on shared cores.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        self._model, self._on_fatal = model, on_fatal
        batch = BATCH if model.kind == "chat" else _POOLING_BATCH
        self.capacity: int = concurrency or model.args.get("max_num_seqs", batch)
        self.in_flight = 0
        self._waiting: list[tuple[Request, asyncio.Future[Reply]]] = []
        self._arrived = asyncio.Event()
        self._paused, self._closed = False, threading.Event()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="model")
        self._server = asyncio.create_task(self._serve())

    async def complete(self, request: Request, affinity: Hashable = None) -> Reply:
        """Queue the request for the next batch, and return its reply."""
        lacking = _lacking(request.sampling)  # an agent's, unseen by the plan
        if lacking and self._model.kind == "chat":
            raise RunError(
                f"an agent's request has {', '.join(lacking)}, which the embedded engine lacks. "
                "Use vLLM or an --endpoint."
            )
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        self._arrived.set()
        return await reply

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            loading = loop.run_in_executor(self._thread, self._load)
            progress = StartProgress(self._model)
            while not (await asyncio.wait([loading], timeout=1))[0]:
                progress.look()
            model = loading.result()
            while await self._arrived.wait():
                if len(self._waiting) < self.capacity:
                    await asyncio.sleep(_GATHER_SECONDS)
                if self._paused:
                    return
                await self._answer_batch(model)
        except Exception as error:
            self._on_fatal(error)

    async def _answer_batch(self, model: "ChatModel | PoolingModel") -> None:
        loop = asyncio.get_running_loop()
        wanted = [entry for entry in self._waiting if not entry[1].cancelled()]
        batch, self._waiting = wanted[: self.capacity], wanted[self.capacity :]
        if not self._waiting:
            self._arrived.clear()

        def settle(index: int, outcome: Reply | RowError) -> None:
            with suppress(asyncio.InvalidStateError):  # the run has stopped
                if isinstance(outcome, Reply):
                    batch[index][1].set_result(outcome)
                else:
                    batch[index][1].set_exception(outcome)

        def finished(index: int, outcome: Reply | RowError) -> None:
            loop.call_soon_threadsafe(settle, index, outcome)

        self.in_flight = len(batch)
        try:
            requests = dict(enumerate(request for request, _ in batch))
            await loop.run_in_executor(self._thread, model.answer, requests, finished, self._closed)
        finally:
            self.in_flight = 0

    def _load(self) -> "ChatModel | PoolingModel":
        log.info("Loading %s.", self._model.id)
        try:
            from pipeline.engines.embedded.chat_model import ChatModel
            from pipeline.engines.embedded.pooling_models import EmbeddingModel, ScoringModel

            if self._model.kind == "chat":
                return ChatModel(self._model)
            return (EmbeddingModel if self._model.kind == "embed" else ScoringModel)(self._model)
        except Exception as error:
            cause = " ".join(str(error).split())[:1000]
            raise RunError(f"{self._model.id} can't be loaded: {cause}") from None

    def pause(self) -> None:
        """Finish the batch in progress, and start no other."""
        self._paused = True

    async def close(self) -> None:
        """Stop generating, and let the model be freed."""
        self._closed.set()
        self._server.cancel()
        await asyncio.wait([self._server])
        self._thread.shutdown(wait=False)


def _lacking(sampling: dict[str, Any]) -> list[str]:
    known = SAMPLING | {"structured_outputs"} if allowed_replies(sampling) else SAMPLING
    return sorted(sampling.keys() - known)


async def _start(context: EngineContext) -> EmbeddedEngine:
    return EmbeddedEngine(context.model, context.task.options.concurrency, context.on_fatal)


def _check(step: Step, machine: Machine) -> str | None:
    if unknown := _lacking(step.sampling):
        return (
            f'step "{step.name}" sets {", ".join(unknown)}, which the embedded engine lacks. '
            "Leave that out, or use vLLM or an --endpoint."
        )
    return None


factory = EngineFactory(
    _start,
    check=_check,
    describe=lambda _: "the embedded transformers engine, which suits small jobs",
    concurrency=BATCH,
    kinds=ALL_KINDS,
)
