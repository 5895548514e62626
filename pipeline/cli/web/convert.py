"""Convert recorded WebLINX demonstrations to rows for `web eval`, `web_turns` and training."""

import argparse
from collections import Counter
from pathlib import Path

from pipeline.cli.flags import add_flag
from pipeline.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill web convert`."""
    text = "a demonstration's folder, or one that holds many"
    parser.add_argument("folder", type=Path, metavar="FOLDER", help=text)
    parser.add_argument("file", type=Path, metavar="FILE", help="the .jsonl file to write")
    text = "only the demonstrations that splits.json lists under this name, such as train"
    add_flag(parser, "split", metavar="NAME", help=text)


def execute(args: argparse.Namespace) -> int:
    """Write a row for each turn that can be predicted, and say how many others there were."""
    from pipeline.agents.browser.turn.weblinx import find_demonstrations, read_demonstration
    from pipeline.records.codec import to_line
    from pipeline.records.stored import replacing

    if args.file.suffix != ".jsonl":
        raise ConfigError(f"{args.file}: the rows are JSON Lines. Name a .jsonl file.")
    folders = find_demonstrations(args.folder, vars(args).get("split"))
    count, skipped = 0, Counter[str]()
    with replacing(args.file) as draft, draft.open("wb") as file:
        for folder in folders:
            for row in read_demonstration(folder, skipped):
                file.write(to_line(row))
                count += 1
        reasons = "".join(f"\n  {n:,} left out: {why}" for why, n in skipped.most_common())
        if not count:
            raise ConfigError(f"{args.folder}: no turn there can be predicted.{reasons}")
    print(f"{args.file}: {count:,} turns, from {len(folders):,} demonstrations{reasons}")
    return 0
