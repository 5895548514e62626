"""A task that has passed its checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pipeline.records.folder import shard_folder
from pipeline.records.source import Source
from pipeline.task.agent import Agent
from pipeline.task.conversation import Tools
from pipeline.task.document import Document
from pipeline.task.expression import Expression
from pipeline.task.functions import Function
from pipeline.task.labels import Labels
from pipeline.task.markers import AskedStep
from pipeline.task.model import Model
from pipeline.task.options import Options
from pipeline.task.price import Price
from pipeline.task.prompt import Prompt
from pipeline.task.samples import Samples
from pipeline.task.schema import Schema
from pipeline.task.spec import BaseConfig, StepSpec


@dataclass(frozen=True, eq=False)
class Step:
    """A step or a block, with all that its keys name imported and parsed."""

    name: str
    spec: StepSpec  # the keys as they were typed
    model: Model | None
    prompts: tuple[Prompt, ...]
    sys_prompt: str | None
    sampling: dict[str, Any]
    functions: tuple[Function, ...]
    schema: Schema | None
    continued: bool  # a later step goes on with its conversation, so history keeps that
    agent: Agent | None = None
    operation: Callable[..., Any] | None = None  # the class that `kind` names
    when: Expression | None = None
    until: Expression | None = None
    members: tuple["Step", ...] = ()  # of a block
    samples: Samples | None = None
    systems: tuple[Prompt, ...] = ()
    tools: Tools | None = None
    exported: bool = False  # a function may read its conversation, so history keeps that
    namespace: str = ""  # keeps its replies from those of another endpoint's model of that name
    price: Price | None = None  # not the model's, since two roles that share one may differ in it
    labels: Labels | None = None
    small_of: str = ""  # the step with a cascade, whose small model answers in this one

    def model_identity(self) -> list[Any]:
        """Return what stands for the step's model in the hash of a request."""
        assert self.model
        return [*self.model.identity(), self.namespace] if self.namespace else self.model.identity()

    def walk(self) -> Iterator["Step"]:
        """Yield all steps inside this one, and then itself: the order in which rows leave them."""
        for member in self.members:
            yield from member.walk()
        yield self

    @property
    def has_reply(self) -> bool:
        """Whether it adds an entry to a row's history."""
        return bool(self.model or self.operation)

    @property
    def added_fields(self) -> list[str]:
        """The fields that `to`, `append_as` and its functions declare."""
        declared = [name for function in self.functions for name in function.added_fields or ()]
        chat = self.spec.append_as and (self.spec.messages or "").removeprefix("user_data.")
        return [*filter(None, (self.spec.to, chat)), *declared]


@dataclass(frozen=True)
class Task:
    """All that a run needs to know: the steps, the input, the folder and the flags."""

    name: str
    base: BaseConfig
    options: Options
    top_level: tuple[Step, ...]
    source: Source
    save_dir: Path
    document: Document  # to say where a mistake is that only the input shows
    code: tuple[Path, ...] = ()  # the folders that its functions are imported from
    input_names: frozenset[str] = frozenset()  # the input's fields and steps, once it is scanned
    reads: tuple[tuple[str, str], ...] = ()  # with parts: what its code read on import, by version

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """All steps and blocks. A block comes after its members."""
        return tuple(inner for step in self.top_level for inner in step.walk())

    @cached_property
    def known_names(self) -> frozenset[str]:
        """The names that are None in an expression, and no mistake, where a row lacks them."""
        own = (name for step in self.steps for name in (step.name, *step.added_fields))
        return self.input_names.union(own)

    @property
    def uses_batches(self) -> bool:
        """Whether a step's role has `batch: true`."""
        return any(step.model and step.model.batch for step in self.steps)

    @property
    def run_dir(self) -> Path:
        """Where its journal and step files are. Each shard has one; all share `save_dir/media`."""
        shard = self.options.shard
        return shard_folder(self.save_dir, *shard) if shard else self.save_dir

    def models_of(self, step: Step) -> list[Model]:
        """Return the models that a step or block asks, also through its functions."""
        inner = list(step.walk())
        asked = [name for s in inner for f in s.functions for name in f.marked(AskedStep)]
        inner += [other for other in self.steps if other.name in asked]
        return list(dict.fromkeys(s.model for s in inner if s.model))

    def map_steps(self, change: Callable[[Step], Step]) -> Self:
        """Return the task with each step and block replaced by `change(step)`."""

        def changed(step: Step) -> Step:
            return change(replace(step, members=tuple(map(changed, step.members))))

        return replace(self, top_level=tuple(map(changed, self.top_level)))

    def structure(self, step: Step) -> dict[str, Any]:
        """Return `flow` for `run.json`: the step's block, members and loop, where it has any."""
        flow = {
            "block": self.document.block_of.get(step.name),
            "steps": [member.name for member in step.members],
            **step.spec.model_dump(include={"when", "repeat", "until"}),
        }
        flow = {key: value for key, value in flow.items() if value}
        return {"flow": flow} if flow else {}
