"""From what a replay has missed to requests, tokens and cost, by the averages of stored replies."""

import math
from collections import Counter
from typing import Any

from pipeline.errors import NO_LIMIT
from pipeline.runner.estimate.misses import Misses, StepMisses
from pipeline.task.price import DIGITS
from pipeline.task.task import Step, Task

Counts = dict[str, Counter[str]]  # by step, the numbers that `run.json` has for it
_SIZE_OF_TOKEN = 4  # in characters, until a reply has told
_UNLIMITED_REPLY = 4096  # likewise, in tokens, for `max_tokens: null`


def scale_up(
    task: Task, replay: dict[str, Any], misses: Misses, earlier: list[dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """Return each step's figures. `replay` and the `earlier` runs are as in `run.json`."""
    now, before = _counts(replay["steps"]), [_counts(run["steps"]) for run in earlier]
    done = [c for c, run in zip(before, earlier, strict=True) if run["status"].startswith("done")]
    figures, waiting, is_certain = {}, 0, True
    arriving = 0.0  # how many rows the waiting ones will have become, after drops and fan-outs
    for top in task.top_level:
        stopped = sum(misses.steps[step.name].rows for step in top.walk())
        whole = _largest([_counts(misses.answered), *done], top, "rows_in")
        for step in top.walk():
            own, counts = misses.steps[step.name], now[step.name]
            later = {}  # what no row has got as far as asking for
            for unit, each in _for_each_row(top, step, whole).items():
                # The stopped rows have yet to use their share, but may have had part of it.
                share = min(stopped * each, now[top.name]["rows_in"] * each - counts[unit])
                later[unit] = arriving * each + max(0, share - own.asked[unit])
            stored = _largest([now, *before], step, "replies").get(step.name, Counter())
            figures[step.name] = {
                "cached": counts["cached"],
                "new": own.requests if is_certain else 0,
                "waiting": waiting + (0 if is_certain else own.rows),
                **_purchase(step, own, later, stored),
                **({"cascade": True} if step.spec.cascade else {}),
            }
            waiting += own.rows
        arriving = (arriving + stopped) * _rows_out_for_each(top, [now, *done])
        # Which rows such a function hands on may depend on those that it has not seen.
        if waiting and any(function.form in ("stream", "file") for function in top.functions):
            is_certain = False
    return figures


def _counts(steps: dict[str, Any]) -> Counts:
    counts: Counts = {}
    for name, step in steps.items():
        own = Counter({key: value for key, value in step.items() if isinstance(value, int)})
        own["replies"] = own["requests"] + own["cached"]
        own["finished"] = own["passed"] + own["dropped"]
        counts[name] = own
    return counts


def _largest(runs: list[Counts], step: Step, key: str) -> Counts:
    """Return the run that says most about a step, or none."""
    known = [run for run in runs if step.name in run and run[step.name][key]]
    return max(known, key=lambda run: run[step.name][key], default={})


def _for_each_row(top: Step, step: Step, run: Counts) -> dict[str, float]:
    """The replies and samples that a step takes for each row that enters its outermost block."""
    if not step.model:
        return {"replies": 0, "choices": 0}
    most = step.samples.spec.max if step.samples else step.sampling.get("n", 1)
    if step.name not in run:
        rounds = math.prod(s.spec.repeat or 1 for s in top.walk() if step in s.walk())
        return {"replies": rounds, "choices": rounds * most}
    rows, counts = run[top.name]["rows_in"], run[step.name]
    choices = counts["choices"] if step.samples and counts["choices"] else counts["replies"] * most
    return {"replies": counts["replies"] / rows, "choices": choices / rows}


def _rows_out_for_each(top: Step, runs: list[Counts]) -> float:
    run = _largest(runs, top, "finished")
    return run[top.name]["rows_out"] / run[top.name]["finished"] if run else 1


def _purchase(
    step: Step, own: StepMisses, later: dict[str, float], stored: Counter[str]
) -> dict[str, Any]:
    limit = step.sampling["max_tokens"] if step.model and step.model.kind == "chat" else 0
    if stored["prompt_tokens"] or stored["completion_tokens"]:
        typical = stored["prompt_tokens"] / stored["replies"]
        known = own.requests * typical
        if stored["prompt_size"]:  # an edit may have made the prompts longer
            known = own.prompt_size * stored["prompt_tokens"] / stored["prompt_size"]
        choices = stored["choices"] or stored["replies"] * step.sampling.get("n", 1)
        length = stored["completion_tokens"] / choices
        length = length if step.agent else min(length, limit)  # an agent may set its own limit
    else:
        known, stored = own.prompt_size / _SIZE_OF_TOKEN, Counter()
        length = _UNLIMITED_REPLY if limit == NO_LIMIT else limit
        typical = max(map(len, step.spec.prompt), default=0) / _SIZE_OF_TOKEN
    if own.requests:
        typical = max(typical, known / own.requests)
    prompt = known + later["replies"] * typical
    completion = own.earlier_tokens + (own.choices + later["choices"]) * length
    return {
        "model": step.model and step.model.id,
        "requests": own.requests + round(later["replies"]),
        "prompt_tokens": round(prompt),
        "completion_tokens": round(completion),
        "cost": round(step.price.cost(prompt, completion), DIGITS) if step.price else None,
        "scaled_from": stored["replies"],
    }
