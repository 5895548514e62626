"""Say before a run why it will find few of the stored replies, by what the last run noted."""

import logging
from typing import Any

from pipeline.records.codec import short_hash
from pipeline.records.row import Record, is_record
from pipeline.task.task import Step, Task

LAST_RUN = "last run"
_SAMPLED_ROWS = 50
_AGAIN = "Ctrl-C stops the run, and undoing the change finds them again."

log = logging.getLogger("stepmill")


def describe_run(task: Task) -> dict[str, Any]:
    """Return hashes of what decides most requests: the first rows, and each step's settings."""
    values = task.source.first_values(_SAMPLED_ROWS)
    return {
        "row_key": task.source.row_key,
        "rows": [{name: short_hash(item) for name, item in _columns(v).items()} for v in values],
        "steps": {step.name: _settings(step) for step in task.steps if step.model},
    }


def warn_of_misses(task: Task, last: dict[str, Any], now: dict[str, Any]) -> None:
    """Log each change between two results of `describe_run` that makes a step buy all again."""
    steps = [step for step in task.steps if step.name in last["steps"] and step.model]
    sampled = [step.name for step in steps if step.sampling["temperature"] != 0]
    if sampled and (change := _input_change(last, now)):
        log.warning(
            'the stored replies of step "%s" will be bought again: %s %s',
            sampled[0],
            change,
            _AGAIN,
        )
    for step in steps:
        before, after = last["steps"][step.name], now["steps"][step.name]
        if changed := [what for what in after if after[what] != before.get(what)]:
            log.info(
                "Step \"%s\" can't use the last run's replies, since its %s changed.",
                step.name,
                " and ".join(changed),
            )


def _input_change(last: dict[str, Any], now: dict[str, Any]) -> str | None:
    if last["row_key"] != now["row_key"]:
        return "base_config.row_key has changed, and it tells one row's samples from another's."
    before, after = last["rows"], now["rows"]
    if now["row_key"] or not (before and after):
        return None
    if sum(row in before for row in after) * 10 > min(len(before), len(after)):
        return None
    old, new = ({name for row in rows for name in row} for rows in (before, after))
    pairs = list(zip(before, after, strict=False))
    edited = {name for name in old & new if any(a.get(name) != b.get(name) for a, b in pairs)}
    # Other rows, or the same in another order, leave no varied column as it was.
    if not any(len({row.get(name) for row in after}) > 1 for name in (old & new) - edited):
        edited = set()
    kinds = {"added": new - old, "removed": old - new, "changed": edited}
    changes = [f'"{name}" was {verb}' for verb, names in kinds.items() for name in sorted(names)]
    if not (changes and old & new):
        return None
    return (
        f"the input's column {', '.join(changes[:5])}, and above temperature 0 a row's samples "
        "depend on all its columns. With base_config.row_key set to a field that identifies a "
        "row, later changes of this kind cost nothing."
    )


def _columns(value: Record) -> Record:
    return value["user_data"] | {"history": value["history"]} if is_record(value) else value


def _settings(step: Step) -> dict[str, str]:
    # A change of these two keeps some of the replies.
    sampling = {k: v for k, v in step.sampling.items() if k not in ("max_tokens", "n")}
    return {
        "model": short_hash(step.model_identity()),
        "prompt": short_hash([step.spec.prompt, step.sys_prompt]),
        "request settings": short_hash(sampling),
    }
