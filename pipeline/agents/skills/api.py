"""Run the `stepmill skills` commands from their flags, each as a task with one agent step."""

import logging
import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.agents.browser.episode.chromium import find_chromium
from pipeline.agents.browser.episode.login import read_login
from pipeline.agents.browser.episode.origins import allowed_origins, origin_of
from pipeline.agents.browser.episode.settings import Settings
from pipeline.agents.skills import files
from pipeline.agents.skills.learning.attempt import Player
from pipeline.agents.skills.learning.experiment import STAGES, Experiment
from pipeline.agents.skills.learning.loop import LearningLoop
from pipeline.agents.skills.learning.task_record import TaskRecord, read_task_records
from pipeline.agents.skills.library import in_use, read_library
from pipeline.agents.skills.tasks.read import read_tasks
from pipeline.agents.skills.tasks.task import WebTask
from pipeline.errors import ConfigError, RowError
from pipeline.records.folder import step_file
from pipeline.report.progress import show_progress
from pipeline.report.text import one_line
from pipeline.runner.start import run_task
from pipeline.task.single import one_step_task

Flags = dict[str, Any]
OnDone = Callable[[TaskRecord], None]
_STEP, _STAGES_FOLDER = "skills", "_stages"
_PLACES = {"max_tokens": ["request_args.max_tokens"]}

log = logging.getLogger("stepmill")


def learn(experiment: Experiment, flags: Flags) -> int:
    """Run an experiment's unfinished tasks in order, and return how many failed."""
    finished = experiment.records()
    tasks = experiment.unfinished(_tasks(flags), finished)
    first = max((record.number for record in finished), default=0) + 1
    model = flags.get("model")
    records = [TaskRecord(task=task, number=n, model=model) for n, task in enumerate(tasks, first)]

    def keep(record: TaskRecord) -> None:
        files.save(record, experiment.path(record.task))
        log.info("%s", one_line(_outcome(record)))

    flags = flags | {"library": experiment.library}
    return _run(records, STAGES[experiment.name], flags, experiment.site, keep, finished)


def solve(flags: Flags, on_done: OnDone) -> int:
    """Run only the solve stage, pass each record to `on_done`, and return how many failed."""
    records = [TaskRecord(task=task, model=flags.get("model")) for task in _tasks(flags)]
    return _run(records, ("solve", "score"), flags, flags["save_dir"] / _STAGES_FOLDER, on_done, [])


def run_stage(stage: str, flags: Flags, on_done: OnDone) -> int:
    """Run one later stage on saved episodes, and return how many failed."""
    records = [record for path in flags["files"] for record in read_task_records(path)]
    for record in records:
        if stage == "verify" and record.proposal is None and not record.skipped:
            raise ConfigError(
                f"task {record.task.task_id} has nothing to verify. Run `stepmill skills induce`."
            )
        record.task = _with_reset(record.task, flags)
    return _run(records, (stage,), flags, flags["save_dir"] / _STAGES_FOLDER, on_done, [])


def _tasks(flags: Flags) -> list[WebTask]:
    named = flags["website"], flags.get("tasks"), flags.get("task_ids"), flags["save_dir"]
    return [_with_reset(task, flags) for task in read_tasks(*named)]


def _with_reset(task: WebTask, flags: Flags) -> WebTask:
    if "reset" not in flags:
        return task
    # It is typed in the working directory, and the task's own commands run beside their file.
    return task.model_copy(update={"reset": f"cd {shlex.quote(os.getcwd())} && {flags['reset']}"})


def _run(
    records: list[TaskRecord],
    stages: Sequence[str],
    flags: Flags,
    folder: Path,
    on_done: OnDone,
    earlier: list[TaskRecord],
) -> int:
    library: Path | None = flags.get("library")
    if library and (library.exists() or "verify" not in stages):
        in_use(library, read_library(library))  # so that a mistake shows before a model loads
    # The row is part of an episode's journal key. `stages` keeps the experiments' episodes apart.
    rows = [{"task_id": record.task.task_id, "stages": list(stages)} for record in records]
    task = one_step_task(_STEP, {"prompt": "{task_id}"}, _litellm(flags), rows, folder, _PLACES)
    loop = LearningLoop(records, stages, _player(flags), library, flags["model"], on_done, earlier)
    # Each part has limits of its own: steps, page timeouts, the sandbox.
    [step], unlimited = task.steps, {"max_turns": 10**9, "max_seconds": 10**9}
    step = replace(step, spec=step.spec.model_copy(update=unlimited), agent=loop.run_row)
    with show_progress() as watch:
        for other in sorted({str(record.model) for record in earlier} - {flags["model"]}):
            log.warning("earlier tasks ran with %s. To start over, use another --save_dir.", other)
        if not records:
            log.info("All tasks are already finished.")
            return 0
        if {"solve", "verify"} & {*stages}:
            _check_sites([record.task for record in records], verified="verify" in stages)
        result = run_task(replace(task, top_level=(step,)), watch)["steps"][_STEP]
        for error in result["errors"][:3]:
            log.warning(
                "%d of the tasks failed, as in: %s", error["rows"], one_line(error["example"])
            )
        if result["failed"]:
            failed = folder / step_file(_STEP, "failed")
            log.info("They are in %s. The same command tries them again.", failed)
        return int(result["failed"])


def _litellm(flags: Flags) -> Flags:
    """Take the endpoint from LiteLLM's variables if no flag names one. Its key goes only there."""
    if "endpoint" in flags or "engine" in flags or not (url := os.environ.get("LITELLM_BASE_URL")):
        return flags
    key = {"api_key_env": "LITELLM_API_KEY"} if os.environ.get("LITELLM_API_KEY") else {}
    return {"endpoint": [url], **key, **flags}


def _player(flags: Flags) -> Player:
    settings = Settings(screenshots=False)._replace(
        **{key: flags[key] for key in Settings._fields if key in flags}
    )
    for flag, least in ("max_steps", 1), ("max_chars", 1500):
        if getattr(settings, flag) < least:
            raise ConfigError(f"--{flag}: should be at least {least}.")
    if not settings.page_timeout > 0:
        raise ConfigError("--page_timeout: should be above 0.")
    try:
        for origin in settings.allow_origins:
            allowed_origins(origin, "--allow_origins")
    except RowError as error:
        raise ConfigError(str(error)) from None
    return Player(settings, flags.get("thoughts", True))


def _check_sites(tasks: list[WebTask], *, verified: bool) -> None:
    find_chromium()
    try:
        for login in {task.login for task in tasks}:
            read_login(login)
    except RowError as error:
        raise ConfigError(str(error)) from None
    if verified and any(origin_of(task.start_url) and not task.reset for task in tasks):
        log.warning("without a reset command, verifying a skill makes a task's changes again.")


def _outcome(record: TaskRecord) -> str:
    solved = {True: "solved", False: "not solved", None: "not checked"}[record.solved]
    words = [f"task {record.task.task_id}: {solved}, ended at step {len(record.played['steps'])}"]
    words += [f"kept {name}" for name in record.kept]
    words += [f"refused {name}: {reason}" for name, reason in record.refused.items()]
    return "; ".join(words + ([f"nothing learnt: {record.skipped}"] if record.skipped else []))
