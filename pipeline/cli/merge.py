"""Join the results and the journals of a run's shards or parts."""

import argparse
from pathlib import Path

from pipeline.cli.run import exit_code


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill merge`."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="the save_dir that they share")


def execute(args: argparse.Namespace) -> int:
    """Merge the shards or parts, and print the summary of the whole run."""
    from pipeline.report.progress import show_progress
    from pipeline.report.summary import summarise
    from pipeline.runner.merge import merge_folder

    with show_progress():
        whole = merge_folder(args.folder)
    print(summarise(whole, args.folder), flush=True)
    return exit_code(whole)
