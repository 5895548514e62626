"""Reach a goal in Chromium, and print each step. The same command replays it."""

import argparse

from pipeline.cli.flags import add_flag, add_model_flags, add_run_flags, json_object
from pipeline.cli.run import exit_code
from pipeline.cli.web._episode import NAMES, add_episode_flags
from pipeline.report.progress import show_progress

# A flag's type, its value's name, and its help. Each is the agent's argument of that name.
_FLAGS = {
    "policy": (str, "NAME", "who chooses the actions: chat (default), turn or random"),
    "policy_args": (json_object, "JSON", "the settings of --policy turn"),
    "skills": (str, "FILE", "a library from `stepmill skills learn`"),
    "dialogs": (str, "HOW", "accept (default) or dismiss"),
    "storage_state": (str, "FILE", "a login, from `playwright open --save-storage`"),
    "max_memory": (int, "N", "the most characters of earlier thoughts (default: 8,000)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill web run`."""
    add_flag(parser, "url", required=True, help="where to start: a URL, demo or miniwob:TASK:SEED")
    add_flag(parser, "goal", metavar="TEXT", help="what to do; a MiniWoB++ page sets its own")
    add_model_flags(parser)
    add_episode_flags(parser)
    for name, (kind, metavar, text) in _FLAGS.items():
        add_flag(parser, name, type=kind, metavar=metavar, help=text)
    text = "a file that the model may upload; repeat it for more"
    add_flag(parser, "upload", action="append", metavar="FILE", help=text)
    text = "show the model a screenshot too"
    add_flag(parser, "vision", action=argparse.BooleanOptionalAction, help=text)
    add_run_flags(parser, "output/web_run")


def execute(args: argparse.Namespace) -> int:
    """Play the episode, and print its steps."""
    from pipeline.agents.browser.episode.flags import task_from_flags
    from pipeline.agents.browser.episode.view import describe_episode
    from pipeline.runner.start import run_task

    task = task_from_flags(vars(args), [*NAMES, *_FLAGS, "vision"])
    with show_progress() as watch:
        result = run_task(task, watch)
    print(describe_episode(task.save_dir, task.steps[0].name))
    return exit_code(result)
