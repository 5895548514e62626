"""Write a task to edit, with sample rows: a small one, or a copy of a shipped one."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill new`."""
    parser.add_argument("name", metavar="NAME", help="the task's name")
    parser.add_argument(
        "--from",
        dest="recipe",
        metavar="RECIPE",
        help="the shipped task to copy; `stepmill tasks` lists them",
    )


def execute(args: argparse.Namespace) -> int:
    """Write the files, and print the next commands."""
    from pipeline.task.new import write_task

    paths, commands = write_task(args.name, args.recipe)
    print(f"Wrote {', '.join(map(str, paths))}. Next:", *commands, sep="\n  ")
    return 0
