"""List the shipped tasks."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare nothing: the command takes no arguments."""


def execute(args: argparse.Namespace) -> int:
    """Print each shipped task's name and summary."""
    from pipeline.task.load import shipped_tasks

    tasks = shipped_tasks()
    for name, path in tasks.items():
        summary = path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        print(f"{name:{max(map(len, tasks))}}  {summary}")
    print("\nRun: `stepmill run TASK --input_file FILE`. Copy: `stepmill new NAME --from TASK`.")
    return 0
