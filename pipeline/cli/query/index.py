"""Build a local index, or update it in place."""

import argparse
from pathlib import Path

from pipeline.cli.flags import add_flag
from pipeline.report.progress import show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill query index`."""
    parser.add_argument(
        "source", type=Path, metavar="SOURCE", help="a folder of documents, or a file of rows"
    )
    add_flag(parser, "out", metavar="FILE", help="the index (default: index.db)")
    text = "a sentence-transformers model, to rank by meaning too (default: the index's own)"
    add_flag(parser, "embedder", default=None, metavar="ID", help=text)


def execute(args: argparse.Namespace) -> int:
    """Build or update the index, and print what changed."""
    from pipeline.agents.search.build import build_index
    from pipeline.agents.search.index import DEFAULT_INDEX

    path = Path(getattr(args, "out", DEFAULT_INDEX))
    with show_progress():
        total, added, removed = build_index(args.source, path, args.embedder)
    print(f"{path}: {total:,} documents ({added:,} added, {removed:,} removed)")
    return 0
