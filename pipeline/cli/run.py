"""Run a task. The same command resumes it."""

import argparse
from pathlib import Path
from typing import Any

from pipeline.cli.flags import add_flag, add_fresh, add_task_arguments, task_arguments

FAILED_ROWS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill run`."""
    add_task_arguments(parser)
    add_flag(
        parser,
        "enable_history",
        action=argparse.BooleanOptionalAction,
        help="write every step's prompt and reply (default), or only the latest response",
    )
    add_flag(
        parser,
        "target",
        type=int,
        metavar="N",
        help="take input rows until N have passed the last step",
    )
    add_fresh(parser)
    add_flag(
        parser,
        "ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="run on this Ray cluster (HOST:PORT or auto); with no address, start one here",
    )
    add_flag(parser, "shard", metavar="I/N", help="run one of N shares of the input, I from 0")


def execute(args: argparse.Namespace) -> int:
    """Run the task, and print its summary."""
    from pipeline.api import run
    from pipeline.report.summary import summarise

    config, overrides, flags = task_arguments(args)
    if "=" in flags.get("ray", ""):  # as in: --ray base_config.ray.workers=3
        overrides, flags["ray"] = [*overrides, flags["ray"]], "local"
    result = run(config, *overrides, **flags)
    print(summarise(result, Path(result["save_dir"])), flush=True)
    return exit_code(result)


def exit_code(result: dict[str, Any]) -> int:
    """Return 0 for a run that is done, and `FAILED_ROWS` if some of its rows failed."""
    return 0 if result["status"] == "done" else FAILED_ROWS
