"""The record of one task, which the stages fill in and `task-ID.json` stores."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer

from pipeline.agents.browser.episode.judge import Verdict
from pipeline.agents.browser.episode.record import Episode, read_episode
from pipeline.agents.skills import files
from pipeline.agents.skills.learning.clean import FEWEST_STEPS, clean
from pipeline.agents.skills.tasks.task import WebTask
from pipeline.errors import ConfigError, RowError
from pipeline.records.readers import numbered_rows
from pipeline.records.row import Record
from pipeline.records.stored import check_format


class SecondTry(BaseModel):
    """The proposal that a model made once it was told why its first was refused."""

    told: dict[str, str]
    proposal: str
    verification: dict[str, Any] | None = None


class TaskRecord(files.Stored):
    """A task with its episode, the judge's verdict, and the skills that were kept or refused."""

    task: WebTask
    number: int = 0  # its place in an experiment
    model: str | None = None  # that played it
    solved: bool | None = None  # by the task's own check
    verdict: Verdict | None = None
    cleaned: list[str] | None = None
    skipped: str | None = None  # why nothing was induced
    proposal: str | None = None  # the model's functions, and the episode rewritten to call them
    workflow: str | None = None
    kept: list[str] = Field(default=[])
    refused: dict[str, str] = Field(default={})
    model_calls: dict[str, int] = Field(default={})  # by stage
    episode: dict[str, Any] = Field(default={})
    verification: dict[str, Any] | None = None
    second_try: SecondTry | None = None

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: SerializerFunctionWrapHandler) -> Record:
        return {k: v for k, v in dump(self).items() if k != "second_try" or v}

    @property
    def played(self) -> Episode:
        """`episode`, typed as an `Episode`."""
        return cast(Episode, self.episode)

    @property
    def is_example(self) -> bool:
        """Whether skills or workflows may be induced from this episode."""
        return bool(self.cleaned) and not self.skipped

    def clean(self) -> None:
        """Run the clean stage: set `cleaned`, and `skipped` if there is nothing to learn from."""
        self.cleaned, self.skipped = clean(self.played), None
        if self.verdict and not self.verdict.success:
            self.skipped = "the judge failed the episode"
        elif len(self.cleaned) < FEWEST_STEPS:
            self.skipped = f"the episode has fewer than {FEWEST_STEPS} steps"


def read_task_records(path: Path) -> Iterator[TaskRecord]:
    """Yield the records of a file of task records, bare episodes, or rows of a browser step."""
    for line, row in numbered_rows(path):
        try:
            if "task" in row:
                check_format(path, files.Stored.model_validate(row).format, files.FORMAT)
            record = TaskRecord.model_validate(row if "task" in row else _from_episode(row, line))
            clean(read_episode(record.episode))  # it reads every step
        except RowError as error:
            raise ConfigError(f"{path}:{line}: {error}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ConfigError(f"{path}:{line}: the episode is damaged.") from None
        yield record


def _from_episode(row: Record, line: int) -> Record:
    data = row.get("user_data", {"episode": row})
    episode = read_episode(data.get("episode"))
    task = {  # no command is taken from a row, which may be anybody's data
        "task_id": str(data.get("task_id", data.get("id", line)))[:50],
        "intent": episode["goal"],
        "start_url": data.get("start_url") or episode["start_url"],
        "family": data.get("family"),
    }
    return {"task": task, "episode": episode}
