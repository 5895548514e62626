"""Warn of an export that would take a judge's reply, or the question, for the answer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipeline.task.markers import FieldName
from pipeline.task.names import Name, parse_name
from pipeline.task.task import Step
from pipeline.task.template import Template

_JUDGE = re.compile(
    r"(?<![a-z])(judg|criti[cq]|grad(e|ing)|rat(e|er|ing)(?![a-z])|review|verif|check(?!point)"
    r"|scor|eval)"
)
_GRADES = {"min_score", "max_score", "verdict"}  # arguments of `std.keep`
_MATCHES = {"equals", "one_of"}


def judge_as_answer(steps: Sequence[Step], arguments: Mapping[str, Any]) -> Iterator[str]:
    """Yield a warning if no argument names the answer, and the latest reply may be none."""
    kind = arguments.get("format") or ("columns" if arguments.get("columns") else "messages")
    is_named = any(map(arguments.get, ("response", "chat", "chosen")))
    if is_named or kind not in ("messages", "completion", "sharegpt", "llava"):
        return
    question = parse_name(arguments.get("prompt", "instruction")).root
    replying = [step for step in steps if step.has_reply]
    for last in _may_be_latest(steps):
        at = replying.index(last)
        rows = "".join(f' for rows that skip "{step.name}"' for step in replying[at + 1 : at + 2])
        if _is_judge(last, steps, question):
            example = (replying[at - 1].spec.to or replying[at - 1].name) if at else "FIELD"
            yield (
                f'exports the reply of "{last.name}" as the answer{rows}, but that step looks '
                f"like a judge. Name the answer, as in response: {example}. "
                f"If it is the answer, write response: {last.name}."
            )
        elif rows and question in (last.name, *last.added_fields):
            yield (
                f'exports the reply of "{last.name}" as the answer{rows}, but that is their '
                "question. Give the export the same when, or name the answer with response."
            )
        elif question in (last.name, last.spec.to) and not last.spec.messages:
            yield (
                f'exports the reply of "{last.name}" as the answer, but that is the question. '
                "Name the answer with response."
            )


def _may_be_latest(steps: Sequence[Step]) -> Iterator[Step]:
    """Yield the steps that reply, from the last one back to one that no exported row skips."""
    own = steps[-1].spec.when
    conditional = (step for step in steps[:-1] if step.when and step.spec.when != own)
    optional = {inner for step in conditional for inner in step.walk()}
    filled: set[str] = set()
    for step in (step for step in reversed(steps) if step.has_reply):
        yield step
        if step not in optional or step.spec.to in filled:  # two with one `to` are a branch
            return
        filled.update(filter(None, [step.spec.to]))


def _is_judge(step: Step, steps: Sequence[Step], question: str) -> bool:
    """By how its reply is used; or by its name or schema, if it reads more than the question."""
    at = steps.index(step)
    tests = set[str]()
    for later in steps[at:]:
        for function in later.functions:
            roots = {parse_name(str(name)).root for name in function.marked(FieldName)}
            if roots & {step.name, *step.added_fields} or (later is step and not roots):
                tests |= function.arguments.keys()
    read = {name.root for name in _names(step)} - {question}
    replies = {name for s in steps[:at] if s.has_reply for name in (s.name, *s.added_fields)}
    reads_reply = bool(read & replies or (replies and step.spec.messages))
    is_named = _JUDGE.search(f"{step.name} {step.spec.model_id_or_path}".lower())
    return bool(
        tests & _GRADES
        or (is_named and (replies or read))
        or (reads_reply and (step.schema or step.labels or tests & _MATCHES))
    )


def _names(step: Step) -> Iterator[Name]:
    for prompt in (*step.prompts, *step.systems):
        yield from prompt.names.values() if isinstance(prompt, Template) else ()
