"""The counts in `run.json`: what one row adds to them, and their totals for a run."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from enum import IntEnum
from itertools import dropwhile
from typing import Any

from pipeline.engines.protocol import Request
from pipeline.media.item import Media
from pipeline.records.measures import Measure, Measurement, add_up_measures
from pipeline.records.reasons import reason_kind
from pipeline.records.reply import Reply
from pipeline.task.functions import measure_names
from pipeline.task.price import DIGITS
from pipeline.task.task import Step

Counts = defaultdict[str, float]  # by the names that `run.json` gives them
_ALWAYS = (
    *("rows_in", "passed", "skipped", "dropped", "failed", "rows_out", "rows_dropped"),
    *("rows_failed", "requests", "cached", "truncated", "prompt_tokens", "completion_tokens"),
    *("new_tokens", "model_seconds"),
)
MONEY = ("cost", "cost_unconfirmed")
COSTS = (*MONEY, "budget")
BOUGHT = ("requests", "new_tokens", *MONEY)  # the counts that a cached reply adds nothing to
_OF_AGENTS = ("tool_calls", "tool_calls_cached")
_SIZE_OF_TURN, _SIZE_OF_MEDIA = 16, 4000
_KINDS_KEPT, _KINDS_SHOWN = 1000, 5


class Outcome(IntEnum):
    """How a row leaves a step. One that splits in the step counts as the best of its parts."""

    dropped = 1
    failed = 2
    passed = 3


def prompt_size(request: Request) -> int:
    """Return a prompt's rough length in characters, by which an estimate scales its tokens."""
    size = 0
    for message in request.messages:
        size += _SIZE_OF_TURN
        if isinstance(content := message["content"], str):
            size += len(content)
        elif content:
            size += sum(_SIZE_OF_MEDIA if isinstance(p, Media) else len(str(p)) for p in content)
    return size


def _no_counts() -> Counts:
    return defaultdict(int)


class StatsDelta:
    """What running some rows adds to the totals. It is a value, so a Ray worker can return it."""

    __slots__ = ("counts", "losses", "measured", "reasons", "splits")

    def __init__(self) -> None:
        self.counts: defaultdict[str, Counts] = defaultdict(_no_counts)  # by step
        self.reasons: list[tuple[str, Outcome, str]] = []  # a step, and why it lost a row
        self.splits: dict[tuple[str, int], Outcome] = {}  # by step and `Visit.split_id`
        self.measured: dict[tuple[str, str], list[Measurement]] = {}  # by step and measure
        # Where each lost row ended, and the measures of that step which had counted it by then.
        self.losses: list[tuple[str, Outcome, frozenset[str]]] = []

    def count_reply(self, step: str, request: Request, reply: Reply, cached: bool) -> None:
        """Count a reply that a step has used."""
        counts = self.counts[step]
        if cached:
            counts["cached"] += 1
        else:
            counts["requests"] += 1
            counts["new_tokens"] += reply.completion_tokens
        if reply.truncated:
            counts["truncated"] += 1
        if reply.prompt_tokens:  # of samples that were bought together, only the first has any
            counts["prompt_tokens"] += reply.prompt_tokens
            counts["prompt_size"] += prompt_size(request)
        counts["choices"] += len(reply.choices)
        counts["completion_tokens"] += reply.completion_tokens
        counts["model_seconds"] += reply.seconds

    def take_progress(self) -> "StatsDelta":
        """Move out what is final, so that progress shows before the rows have finished."""
        taken = StatsDelta()
        taken.counts, self.counts = self.counts, taken.counts
        taken.reasons, self.reasons = self.reasons, taken.reasons
        return taken


class Reasons:
    """Counts the reasons for drops or failures by kind, and keeps an example of each."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, text: str, rows: int = 1) -> None:
        """Count rows that ended with this message."""
        kind = reason_kind(text)
        if kind in self._counts or len(self._counts) < _KINDS_KEPT:
            self._counts[kind] += rows
            self._examples.setdefault(kind, text[:1000])

    def commonest(self) -> list[dict[str, Any]]:
        """Return the commonest kinds, as `run.json` lists them."""
        top = self._counts.most_common(_KINDS_SHOWN)
        return [{"rows": count, "example": self._examples[kind]} for kind, count in top]


class StepStats:
    """The totals of one step."""

    def __init__(self, *, has_agent: bool = False) -> None:
        self.counts: Counts = defaultdict(int, dict.fromkeys(_ALWAYS + _OF_AGENTS * has_agent, 0))
        self.reasons = {Outcome.dropped: Reasons(), Outcome.failed: Reasons()}
        self.measures: dict[str, Measure] = {}
        self.cascade: dict[str, Any] = {}  # once its sample has been tested

    def report(self) -> dict[str, Any]:
        """Return the step's entry in `run.json`."""
        measures = {name: measure.report() for name, measure in self.measures.items()}
        return {
            **{name: round(count, 3) for name, count in self.counts.items()},
            "reasons": self.reasons[Outcome.dropped].commonest(),
            "errors": self.reasons[Outcome.failed].commonest(),
            **({"measures": measures} if measures else {}),
            **({"cascade": self.cascade} if self.cascade else {}),
        }


class RunStats:
    """The totals of a run, which are the sum of its deltas."""

    def __init__(self, steps: Collection[Step], with_barrier: Collection[str]) -> None:
        self.steps = {step.name: StepStats(has_agent=bool(step.agent)) for step in steps}
        # The parts of a row that splits before a barrier end in several deltas.
        self._best: dict[str, dict[int, Outcome]] = {name: {} for name in with_barrier}
        for step in steps:
            for function, name in measure_names(step.name, step.functions).items():
                field, gold = map(function.arguments.get, ("field", "gold"))
                self.steps[step.name].measures[name] = Measure(field, gold)

    def add(self, delta: StatsDelta) -> None:
        """Add a delta to the totals."""
        for step, counts in delta.counts.items():
            totals = self.steps[step].counts
            for name, count in counts.items():
                totals[name] += count
        for step, outcome, text in delta.reasons:
            self.steps[step].reasons[outcome].add(text)
        for (step, split_id), outcome in delta.splits.items():
            totals, best = self.steps[step].counts, self._best.get(step, {})
            if before := best.get(split_id):
                totals[before.name] -= 1
            best[split_id] = max(outcome, before or outcome)
            totals[best[split_id].name] += 1
        for (step, name), measurements in delta.measured.items():
            self.steps[step].measures[name].add(measurements)
        for loss in delta.losses:
            self._miss_measures(*loss)

    def _miss_measures(self, step: str, outcome: Outcome, counted_by: frozenset[str]) -> None:
        """Count a lost row for each measure that it did not reach."""
        for later in dropwhile(step.__ne__, self.steps):
            for name, measure in self.steps[later].measures.items():
                measure.counts[outcome.name] += later != step or name not in counted_by


def add_up(reports: list[dict[str, Any]]) -> dict[str, Any]:
    """Return one step's entry in `run.json`, from those of its shards."""
    whole = {key: value for report in reversed(reports) for key, value in report.items()}
    for key, value in whole.items():
        if isinstance(value, int | float):
            digits = DIGITS if key in COSTS else 3
            whole[key] = round(sum(report.get(key, 0) for report in reports), digits)
        elif key in ("reasons", "errors"):
            reasons = Reasons()
            for entry in (entry for report in reports for entry in report[key]):
                reasons.add(entry["example"], entry["rows"])
            whole[key] = reasons.commonest()
        elif key == "cascade":
            whole[key] = _add_up_cascades([report[key] for report in reports if key in report])
        elif key == "measures":
            whole[key] = add_up_measures(report.get(key, {}) for report in reports)
    return whole


def add_up_runs(runs: list[dict[str, Any]], amounts: Collection[str]) -> dict[str, Any]:
    """Return the `steps` and these top-level amounts of a `run.json`, from its shards or parts."""
    steps = {name: add_up([run["steps"][name] for run in runs]) for name in runs[0]["steps"]}
    sums = add_up([{key: run[key] for key in amounts if key in run} for run in runs])
    return sums | {"steps": steps}


def add_amounts(
    own: Mapping[str, Any], other: Mapping[str, Any], keys: Collection[str]
) -> dict[str, Any]:
    """Return `own` with the amounts that `other` has under these keys added."""
    sums = {key: round(own.get(key, 0) + other[key], DIGITS) for key in keys if key in other}
    return {**own, **sums}


def add_bought(step: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Return a step's entry, in which what this command bought earlier is new, and not cached."""
    cached = max(0, step["cached"] - earlier.get("requests", 0))
    return add_amounts(step, earlier, BOUGHT) | {"cached": cached}


def _add_up_cascades(cascades: list[dict[str, Any]]) -> dict[str, Any]:
    """Each has found a threshold of its own. That of the whole is the lowest."""
    thresholds = [cascade["threshold"] for cascade in cascades if cascade["threshold"] is not None]
    counts = ("rows", "without_confidence", "sampled", "calls_saved")
    sums = {name: sum(cascade[name] for cascade in cascades) for name in counts}
    return cascades[0] | sums | {"threshold": min(thresholds, default=None)}
