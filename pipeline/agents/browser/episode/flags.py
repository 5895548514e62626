"""The task of `stepmill web run`: one row, and one step."""

import re
from collections.abc import Sequence
from typing import Any

from pipeline.agents.browser.episode.chromium import find_chromium
from pipeline.agents.browser.episode.settings import Settings
from pipeline.agents.browser.episode.sites import find_site
from pipeline.errors import ConfigError, RowError, need_extras
from pipeline.task.single import one_step_task
from pipeline.task.task import Task

_PLACE = re.compile(r'^.*?agent_args of step "browse": (browser: )?')
_TURNS_A_STEP = 3  # a policy's schema may be tried again


def task_from_flags(flags: dict[str, Any], agent_args: Sequence[str]) -> Task:
    """Return the task that plays one episode. `agent_args` names the flags that the agent takes."""
    try:
        site = find_site(flags["url"])
    except RowError as error:
        raise ConfigError(f"--url: {str(error).removeprefix('start_url ')}") from None
    if not (flags.get("goal", "").strip() or site.opened):
        raise ConfigError('No goal is given. Say what to do, as in --goal "Find the price of tea".')
    need_extras("stepmill web run", "browser", *["local"] * (flags.get("policy") == "turn"))
    find_chromium()
    steps = max(1, flags.get("max_steps", Settings().max_steps))
    step = {
        "prompt": "{goal}",
        "agent": "browser",
        "agent_args": {name: flags[name] for name in agent_args if name in flags},
        "max_turns": _TURNS_A_STEP * steps,
    }
    row = {"goal": flags.get("goal", ""), "start_url": flags["url"]}
    row |= {"uploads": flags["upload"]} if "upload" in flags else {}
    if flags.get("policy") == "random":  # it asks no model, so none starts
        flags = {"model": "none", "endpoint": ["http://none.invalid/v1"]} | flags
    try:
        return one_step_task("browse", step, flags, [row], flags["save_dir"])
    except ConfigError as error:  # the user wrote flags, and no step
        problems = (_PLACE.sub("", problem) for problem in error.problems)
        named = rf"^(?=(?:{'|'.join(agent_args)})[ :])"
        raise ConfigError(*(re.sub(named, "--", problem) for problem in problems)) from None
