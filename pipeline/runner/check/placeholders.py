"""Stand-ins for the models and the media, so that a dry run sends and reads nothing."""

import functools
import json
import random
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.engines import pooling
from pipeline.engines.manager import EngineManager
from pipeline.engines.plan import Plan
from pipeline.engines.protocol import Engine, Request
from pipeline.errors import Drop
from pipeline.media.item import Media
from pipeline.media.loader import MediaInUse, MediaLoader
from pipeline.records.reply import Choice, Reply, tool_call
from pipeline.records.row import Record, Row
from pipeline.runner.cache.replies import JournalCache
from pipeline.runner.executors.local import LocalExecutor
from pipeline.runner.shutdown import Shutdown
from pipeline.task.functions import Function
from pipeline.task.model import Model
from pipeline.task.schema import example
from pipeline.task.scorers import is_scorer
from pipeline.task.task import Step, Task

# Tried in turn for each step, until its functions let a row through.
REPLIES = (
    "Instruction: What is shown here?",
    "Score: [[5]]",
    "Yes",
    "No",
    "Correct",
    "1. First, this | that; more?\n2. Second?\n3. Third?",
    '{"answer": "placeholder"}',
)
_SCORES = (1.0, 0.0, 0.5, 3.0, 5.0, 100.0, -100.0)  # likewise, for `kind: score`


class PlaceholderEngine:
    """An `Engine` that answers at once, with one of `REPLIES` or with an example of the schema."""

    capacity, in_flight = 1, 0

    def __init__(self) -> None:
        self.variant: dict[str, int] = defaultdict(int)  # by step: which of REPLIES it gets
        self.sent: dict[str, list[str]] = defaultdict(list)  # by step: the requests so far
        self._steps: dict[str, Step] = {}

    async def complete(self, request: Request, affinity: Hashable = None) -> Reply:
        """Note the request, and return the placeholder for its step."""
        self.sent[request.step].append(json.dumps(request.messages, default=str))
        step = self._steps.get(request.step)
        if step and step.model and step.model.kind != "chat":
            return Reply([pooling.numbers_choice(self._numbers(step))])
        shape = request.sampling.get("response_format", {}).get("json_schema", {}).get("schema")
        variant = self.variant[request.step]
        if step and step.labels:
            return Reply([_label(list(step.labels.values), variant)])
        text = json.dumps(example(shape, variant)) if shape else REPLIES[variant]
        choice = Choice(text, "Let me see.", tool_calls=_calls(step, request))
        return Reply([choice] * request.sampling.get("n", 1))

    def _numbers(self, step: Step) -> list[float]:
        arguments = step.spec.kind_args
        if step.model and step.model.kind == "score":
            score = _SCORES[self.variant[step.name] % len(_SCORES)]
            return [score] * (int(arguments.get("label") or 0) + 1)
        rng = random.Random(self.sent[step.name][-1])  # only equal texts are near each other
        return [rng.gauss() for _ in range(int(arguments.get("dimensions") or 64))]

    def pause(self) -> None:
        """Nothing is ever in flight."""

    async def close(self) -> None:
        """Nothing was started."""

    def executor(
        self, task: Task, plan: Plan, roots: list[Path], cache: JournalCache, shutdown: Shutdown
    ) -> LocalExecutor:
        """Return the real executor, with this engine for every model and media that go unread."""
        engines = _OneEngine(task, plan, shutdown.stop)
        engines.placeholder, self._steps = self, {step.name: step for step in task.steps}
        media = _UnreadMedia(task.base, roots, cache)
        return LocalExecutor(task, plan, roots, cache, shutdown, engines=engines, media=media)


def _label(labels: list[str], variant: int) -> Choice:
    """A certain label: the first, then the last, and so on, since a filter often wants an end."""
    text = labels[(~(variant // 2) if variant % 2 else variant // 2) % len(labels)]
    token = {"token": text, "logprob": 0}
    return Choice(text, logprobs={"content": [token | {"top_logprobs": [token]}]})


def _calls(step: Step | None, request: Request) -> list[Record] | None:
    """Call the first tool after a user's turn, unless it would really run."""
    tools, is_asked = request.sampling.get("tools"), request.messages[-1]["role"] == "user"
    if not (tools and is_asked and step and step.tools) or step.tools.functions:
        return None
    function = tools[0]["function"]
    return [tool_call(function["name"], example(function.get("parameters") or {}), 0)]


async def placeholder_agent(*_: object, **__: object) -> str:
    """Stands for any agent."""
    raise Drop("an agent is not tried, since its tools would really run")


def with_placeholder_scores(function: Function) -> Function:
    """Have a scorer run, but give every other row 1, since no placeholder would ever earn that."""
    if not is_scorer(function.body):
        return function

    @functools.wraps(function.body)
    def body(row: Row, **arguments: Any) -> None:
        function.body(row, **arguments)
        if row.position.key[0] % 2 == 0:
            entry = row.history[row.step]
            entry["score"] = [1, *entry["score"][1:]] if isinstance(entry["score"], list) else 1

    return replace(function, body=body)


class _OneEngine(EngineManager):
    placeholder: Engine

    async def engine(self, model: Model) -> Engine:
        return self.placeholder


class _UnreadMedia(MediaLoader):
    async def identify(self, kind: str, reference: Any, in_use: MediaInUse) -> Media:
        return Media(kind, str(reference), digest=str(reference))

    async def load(self, media: Media, in_use: MediaInUse) -> None:
        pass
