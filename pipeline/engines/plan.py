"""Plan which engine runs each model, on which GPUs, and in which phases."""

from dataclasses import dataclass, field
from itertools import pairwise

from pipeline.engines.endpoint.dialects import DIALECTS
from pipeline.engines.factory import load_factory
from pipeline.engines.hardware import Gpu, Machine, this_machine, without_busy
from pipeline.engines.model_info import ModelInfo, read_model_info
from pipeline.engines.placement import Placement, place, refusal
from pipeline.errors import ConfigError
from pipeline.task.model import Model
from pipeline.task.task import Task

# The defaults, by their names in `stepmill.engines`.
_FOR_ENDPOINTS, _WITH_GPU, _WITHOUT_GPU = "endpoint", "vllm", "transformers"


@dataclass
class Phase:
    """Consecutive steps whose models are loaded at the same time."""

    first_step: str
    models: dict[Model, Placement] = field(default_factory=dict)


@dataclass
class Plan:
    """How a task's models are loaded. Models with an endpoint are in no phase."""

    engine: str  # the registered name of the engine for models without an endpoint
    phases: list[Phase]
    facts: dict[Model, ModelInfo]
    obstacle: str | None  # why no model can start; a run that the journal answers never meets it
    warnings: list[str] = field(default_factory=list)

    @property
    def loads(self) -> int:
        """How many times a model is loaded. One that keeps its GPUs between phases counts once."""
        phases = [{}, *(phase.models for phase in self.phases)]
        return sum(old.get(m) != new[m] for old, new in pairwise(phases) for m in new)

    def engine_for(self, model: Model) -> str:
        """Return the registered name of the engine that answers for this model."""
        return _FOR_ENDPOINTS if model.endpoints else self.engine

    def describe(self) -> list[str]:
        """Return the plan for the user, a line for each model in each phase."""
        lines = []
        for number, phase in enumerate(self.phases, 1):
            start = f'Phase {number}, from step "{phase.first_step}": ' if self.phases[1:] else ""
            lines += [
                f"{start}{model.id} on {self._where(placement)}."
                for model, placement in phase.models.items()
            ]
        return lines

    def _where(self, placement: Placement) -> str:
        describe = load_factory(self.engine).describe
        return describe(placement) if describe else f"the {self.engine} engine"


def make_plan(task: Task, *, offline: bool = False, machine: Machine | None = None) -> Plan:
    """Plan the task for this machine, or for `machine`. `offline` asks no model hub."""
    _check_cascades(task)
    steps = [step for step in task.steps if step.model and not step.model.endpoints]
    machine = machine or (
        this_machine(task.base.gpu_memory_gb) if steps else Machine([], False, False)
    )
    engine = task.options.engine or (_WITH_GPU if machine.has_cuda else _WITHOUT_GPU)
    obstacle, gpus = None, list[Gpu]()
    if steps:
        factory = load_factory(engine)
        obstacles = [
            factory.check(step, machine)
            if step.model and step.model.kind in factory.kinds
            else f'step "{step.name}" has kind: {step.spec.kind}, which the {engine} engine lacks.'
            for step in steps
        ]
        obstacle = next(filter(None, obstacles), None)
        # `check` also plans for GPUs on a machine that lacks the engine.
        gpus = machine.gpus if factory.needs_placement and (offline or not obstacle) else []
    facts = {
        model: read_model_info(model, with_size=True, offline=offline) if gpus else ModelInfo()
        for model in dict.fromkeys(step.model for step in steps if step.model)
    }
    warnings = list[str]()
    if gpus:
        gpus, warnings, too_large = _choose_gpus(facts, gpus)
        obstacle = too_large or obstacle
    phases = make_phases(task, engine, facts, gpus, stopped=bool(obstacle))
    if phases[1:] and task.options.target:
        raise ConfigError(
            "--target needs all models loaded at once, but they don't fit on the GPUs. "
            "Serve one with --endpoint, or use --limit."
        )
    for model, length in _shortened(phases).items():
        cause = f"{model.id} has room only for max_model_len: {length}"
        remedy = "More GPUs or a quantized model would make room."
        limits = [step.sampling.get("max_tokens") or 0 for step in steps if step.model is model]
        if max(limits) >= length:
            obstacle = f"{cause}, so max_tokens: {max(limits)} must be lower. {remedy}"
        else:
            warnings.append(f"{cause}. A longer request fails its row. {remedy}")
    return Plan(engine, phases, facts, obstacle, warnings)


def _check_cascades(task: Task) -> None:
    for step in task.steps:
        if step.small_of and step.model and "logprobs" in DIALECTS[step.model.api].lacks:
            raise ConfigError(
                f'{task.document.locate((step.name,))}: cascade of step "{step.small_of}": the '
                f"service of {step.model.id} gives no log probabilities, and a cascade needs them "
                "from its small model. Take one from another service, or remove the cascade."
            )


def _shortened(phases: list[Phase]) -> dict[Model, int]:
    """The models that get less than the default `max_model_len`, with what they get."""
    return {
        model: placement.length
        for phase in phases
        for model, placement in phase.models.items()
        if "max_model_len" in dict(placement.flags)
    }


def _choose_gpus(
    facts: dict[Model, ModelInfo], visible: list[Gpu]
) -> tuple[list[Gpu], list[str], str | None]:
    """Return the GPUs to use, a warning for each other one, and why a model fits on none."""
    free = without_busy(visible)
    warnings = [
        f"GPU {gpu.id} is left out: other programs use {1 - gpu.free_share:.0%} of its memory."
        for gpu in visible
        if gpu not in free
    ]
    obstacle = None
    # All count as the smallest, so a small one, such as a display's, is dropped if need be.
    for least in sorted({gpu.memory_gb or 0 for gpu in free}):
        gpus = [gpu for gpu in free if (gpu.memory_gb or 0) >= least]
        refusals = (refusal(model, info, gpus) for model, info in facts.items())
        if not (obstacle := next(filter(None, refusals), None)):
            small = [
                f"GPU {gpu.id} is left out: it is too small." for gpu in free if gpu not in gpus
            ]
            return gpus, warnings + small, None
    return [], warnings, obstacle


def make_phases(
    task: Task,
    engine: str,
    facts: dict[Model, ModelInfo],
    gpus: list[Gpu],
    *,
    stopped: bool = False,
) -> list[Phase]:
    """Group the steps into the fewest phases. The models of one block are always in one.

    `stopped` says that no model will start, so that only the journal answers.
    """
    phases = [Phase(task.top_level[0].name)]

    def place_all(models: list[Model], *, must: bool) -> dict[Model, Placement] | None:
        if must and not gpus:  # nothing is known of the memory, so they are taken to fit
            return dict.fromkeys(models, Placement([[]]))
        return place({model: facts[model] for model in models}, gpus, must=must)

    for step in task.top_level:
        own = [model for model in task.models_of(step) if not model.endpoints]
        if not own:
            continue
        needs_all = bool(task.options.target) and (engine == _WITHOUT_GPU or bool(gpus) or stopped)
        is_loaded = bool(phases[-1].models.keys() >= set(own))
        together = place_all([*phases[-1].models, *own], must=needs_all or is_loaded)
        if (alone := together or place_all(own, must=True)) is None:
            raise ConfigError(
                f'{task.document.locate((step.name,))}: the models of block "{step.name}" '
                f"({', '.join(model.id for model in own)}) must be loaded together, and don't fit "
                "on the GPUs. Serve one with --endpoint, or take smaller ones."
            )
        if together is None and phases[-1].models:
            phases.append(Phase(step.name))
        phases[-1].models = alone
    return phases
