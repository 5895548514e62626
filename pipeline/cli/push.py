"""Copy a finished run's exports, their media and their card to a storage URL or to the hub."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill push`."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's save_dir")
    parser.add_argument(
        "url", metavar="URL", help="such as s3://BUCKET/FOLDER or hf://datasets/OWNER/NAME"
    )
    parser.add_argument(
        "--public", action="store_true", help="on the hub: let anyone read the data set"
    )


def execute(args: argparse.Namespace) -> int:
    """Copy what the URL still lacks, and say how much that was."""
    from pipeline.report.progress import show_progress
    from pipeline.runner.push.sync import push

    with show_progress():
        sent, total = push(args.folder, args.url, public=args.public)
    print(f"{args.url} has the exports of {args.folder}: {total:,} files, {sent:,} of them sent.")
    return 0
