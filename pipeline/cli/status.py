"""Show a run's counts and its commonest reasons for drops and failures, during the run too."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill status`."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's save_dir")


def execute(args: argparse.Namespace) -> int:
    """Print the run's summary."""
    from pipeline.report.summary import summarise
    from pipeline.runner.parts.totals import live_run

    print(summarise(live_run(args.folder), args.folder))
    return 0
