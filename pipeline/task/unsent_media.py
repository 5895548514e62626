"""Warn of media that no step sends, since a model describes a picture that it never got."""

import logging
from typing import Any

from pipeline.records.row import MEDIA
from pipeline.records.source import InputSummary
from pipeline.records.values import as_list, field_of, has_media_suffix, may_be_medium
from pipeline.task.task import Task
from pipeline.task.template import Template

_ROWS = 50

log = logging.getLogger("stepmill")


def warn_of_unsent_media(task: Task, summary: InputSummary) -> None:
    """Look in the first rows at `image`, `images` and the like, unless a step's keys use them."""
    asking = [step for step in task.steps if step.model and step.model.kind == "chat"]
    templates = [p for s in asking for p in (*s.prompts, *s.systems) if isinstance(p, Template)]
    named = {name.root: True for template in templates for name in template.names.values()}
    for kind in MEDIA if asking else ():
        if any(getattr(step.spec, kind) for step in task.steps):
            continue
        for name in (kind[:-1], kind):
            is_unused = field_of(summary.fields, name) and not field_of(named, name)
            if is_unused and any(_is_medium(kind, item) for item in _first_values(task, name)):
                log.warning(
                    '%s: step "%s" does not send the rows\' "%s", and no other step does. '
                    "If the model should get it, add %s: %s",
                    *(task.document.locate((asking[0].name,)), asking[0].name, name, kind, name),
                )


def _first_values(task: Task, name: str) -> list[Any]:
    rows = task.source.first_values(_ROWS)
    return [item for row in rows for item in as_list(field_of(row, name))]


def _is_medium(kind: str, item: Any) -> bool:
    return isinstance(item, str) and (may_be_medium(kind, item) or has_media_suffix(kind, item))
