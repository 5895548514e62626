"""Run a few rows through the real runner with placeholder models, and judge where they end."""

import inspect
import re
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from pipeline.engines.plan import Phase, Plan
from pipeline.errors import MissingField, RowError, TaskMistake
from pipeline.media.locate import media_roots
from pipeline.records.folder import step_file
from pipeline.records.readers import read_good_rows
from pipeline.records.row import MEDIA, Record
from pipeline.records.run_files import find_run_file
from pipeline.records.run_folder import RunFolder
from pipeline.records.source import InputSummary
from pipeline.records.values import as_list, field_of
from pipeline.runner.check.placeholders import (
    REPLIES,
    PlaceholderEngine,
    placeholder_agent,
    with_placeholder_scores,
)
from pipeline.runner.driver.barrier import BarrierFailure
from pipeline.runner.run import Run
from pipeline.task.functions import Function
from pipeline.task.task import Step, Task

ROWS, ROUNDS, SAMPLES = 5, 2, 4
# A function with one of these words may cut a reply into any number of query items.
_CUTS_REPLY = re.compile(r"\b(split\w*|findall|finditer|loads|parsed)\b")


@dataclass
class Findings:
    """What a dry run has shown."""

    errors: list[tuple[str, str]] = field(default_factory=list)  # each with its step
    warnings: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # what only a real run can show
    absent_media: dict[str, str] = field(default_factory=dict)  # by step, a field that no row had
    media_fields: set[tuple[str, str]] = field(default_factory=set)  # the kind, the input field
    tried: set[str] = field(default_factory=set)  # the steps that `when` let a row into


class _DeadEnd(NamedTuple):
    """A step that no row got past."""

    step: Step
    replied: list[Step]  # the model steps that had answered the row by then
    error: RowError | None
    text: str  # of the error, or the reason for a drop


def dry_run(task: Task, summary: InputSummary) -> Findings:
    """Try the first rows, with other placeholder replies until one gets through every step."""
    engine, findings = PlaceholderEngine(), Findings()
    ends: list[_DeadEnd] = []
    while end := _attempt(task, engine, findings):
        ends.append(end)
        if not end.replied or engine.variant[end.replied[-1].name] + 1 == len(REPLIES):
            furthest = max((end.step for end in ends), key=task.steps.index)
            _judge([end for end in ends if end.step is furthest], summary, findings)
            break
        engine.variant[end.replied[-1].name] += 1
    else:
        findings.unknown += [
            f'what happens in step "{step.name}", which every trial row skipped'
            for step in task.steps
            if step.when and step.name not in findings.tried and summary.rows
        ]
    first = engine.sent
    _attempt(task, engine, findings)
    for name in (name for name in first if sorted(first[name]) != sorted(engine.sent[name])):
        findings.warnings.append(
            f'step "{name}" sent other prompts the second time, so a resumed run would pay for '
            "them again. Draw random values from row.rng, and keep the time out of prompts."
        )
        break
    findings.errors += [
        (step, f'the row has no field "{name}", so no media would be sent.')
        for step, name in findings.absent_media.items()
        if not field_of(summary.fields, name)
    ]
    return findings


def media_fields(task: Task, findings: Findings) -> set[tuple[str, str]]:
    """Return the kind and input field of the media that steps name, or that a dry run sent."""
    named = {(k, name) for s in task.steps for k in MEDIA if (name := getattr(s.spec, k))}
    return named | findings.media_fields


def _judge(ends: list[_DeadEnd], summary: InputSummary, findings: Findings) -> None:
    """An error is a mistake if it depends neither on the placeholders nor on the rows tried."""
    step, replied, _, why = ends[0]
    is_constant = len({end.error and end.text for end in ends}) == 1

    def is_mistake(error: RowError) -> bool:
        if isinstance(error, MissingField):
            is_plain = re.fullmatch(r"[\w -]+", error.field)
            could_exist = field_of(summary.fields, error.field) or any(s.schema for s in replied)
            return bool(is_plain) and is_constant and not could_exist
        if not replied or isinstance(error, TaskMistake):
            return True
        failed_before_asking = step.model and step not in replied and is_constant
        cuts_reply = any(_CUTS_REPLY.search(_source(f)) for f in replied[-1].functions)
        return bool(failed_before_asking) and not cuts_reply and not step.when

    if mistakes := [end.text for end in ends if end.error and is_mistake(end.error)]:
        findings.errors.append((step.name, min(mistakes)))
    else:
        findings.unknown.append(
            f'what happens from step "{step.name}" on, since no trial row got past it: {why}'
        )


def _source(function: Function) -> str:
    try:
        return inspect.getsource(function.body)
    except (OSError, TypeError):
        return ""


def _trial_step(step: Step) -> Step:
    """Loops are short and keep their rows, since no placeholder need ever meet `until`."""
    loop = {"repeat": min(step.spec.repeat or 0, ROUNDS) or None, "on_exhausted": "keep"}
    agent = placeholder_agent if step.agent else None
    step = replace(step, functions=tuple(map(with_placeholder_scores, step.functions)))
    if samples := step.samples:
        most = min(samples.spec.max, SAMPLES) if samples.until else samples.spec.max
        scorer = samples.scorer and with_placeholder_scores(samples.scorer)
        few = samples.spec.model_copy(update={"max": most})
        step = replace(step, samples=replace(samples, spec=few, scorer=scorer))
    return replace(step, spec=step.spec.model_copy(update=loop), agent=agent)


def _attempt(task: Task, engine: PlaceholderEngine, findings: Findings) -> _DeadEnd | None:
    engine.sent = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        trial = replace(
            task.map_steps(_trial_step),
            save_dir=Path(name),
            source=replace(task.source, limit=min(ROWS, task.source.limit or ROWS)),
            base=task.base.model_copy(update={"step_files": "all", "stop_after_failures": 0}),
            options=task.options.model_copy(
                update={"target": None, "shard": None, "budget": None, "enable_history": True}
            ),
        )
        plan, crash = Plan("", [Phase("")], {}, None), None
        with closing(RunFolder(trial.save_dir, [step.name for step in task.steps])) as folder:
            run = Run(trial, InputSummary(ROWS), plan, folder, media_roots(task), engine.executor)
            try:
                run.execute(lambda _: None)
            except BarrierFailure as failure:
                crash = failure
        for number, step in enumerate(task.steps):
            _note_media(step, _records(trial.save_dir, step, "mid"), findings)
            counts, asked = run.state.stats.steps[step.name].counts, task.steps[: number + 1]
            if crash and crash.step == step.name:
                error = crash.row_error
                return _DeadEnd(step, [s for s in asked if s.model], error, str(error))
            if counts["rows_in"] > counts["skipped"]:
                findings.tried.add(step.name)
                if not crash and counts["rows_out"] == counts["skipped"]:
                    failed = run.state.first_errors.get(step.name)
                    record = _records(trial.save_dir, step, "failed" if failed else "dropped")[0]
                    replied = [s for s in asked if s.model and s.name in record["history"]]
                    return _DeadEnd(step, replied, failed, str(failed or record["reason"]))
    return None


def _records(folder: Path, step: Step, kind: str) -> list[Record]:
    path = find_run_file(folder / step_file(step.name, kind), partial=True)
    return list(read_good_rows(path)) if path else []


def _note_media(step: Step, records: list[Record], findings: Findings) -> None:
    """Functions choose a step's media, so which fields hold them shows only here."""
    for name in filter(None, (getattr(step.spec, kind) for kind in MEDIA)):
        if records and all(field_of(record["user_data"], name) is None for record in records):
            findings.absent_media[step.name] = name
    for record in records:
        for kind in MEDIA:
            sent = record["history"].get(step.name, {}).get(kind, [])
            for name, value in record["user_data"].items():
                if value and all(item in sent for item in as_list(value)):
                    findings.media_fields.add((kind, name))
