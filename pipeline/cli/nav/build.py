"""Turn a site into a benchmark: its pages, queries from them, and the shortest paths."""

import argparse
import logging
from itertools import pairwise
from pathlib import Path
from typing import Any

from pipeline.agents.navigation.build.options import MAX_DELAY, Options
from pipeline.cli.flags import add_flag
from pipeline.cli.nav._site import add_count
from pipeline.errors import need_extras
from pipeline.report.progress import show_stages
from pipeline.report.text import printable

log = logging.getLogger("stepmill")


def counts(text: str) -> tuple[int, ...]:
    """Parse `--hops`: positive integers with commas between them."""
    numbers = sorted(set(map(int, text.strip(", ").split(","))))
    if numbers[0] < 1:
        raise argparse.ArgumentTypeError("should be at least 1")
    return tuple(numbers)


def seconds(text: str) -> float:
    """Parse `--delay`: a number of seconds within the limit."""
    if not 0 <= float(text) <= MAX_DELAY:
        raise argparse.ArgumentTypeError(f"should be from 0 to {MAX_DELAY}")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill nav build`."""

    def flag(name: str, metavar: str, text: str, **settings: Any) -> None:
        add_flag(parser, name, metavar=metavar, help=text, **settings)

    kinds = "a folder of HTML, a URL, a MediaWiki XML dump, or JSONL of {title, text, links}"
    parser.add_argument("source", metavar="SOURCE", help=kinds)
    flag("root", "PAGE", "where every path begins: a file, an address or a title", required=True)
    flag("out", "DIR", "the benchmark's folder", type=Path, required=True)
    flag("hops", "N,N", "a file of queries for each limit (default: 2,4,8)", type=counts)
    add_count(parser, "sentences", 4, "sentences in a query")
    flag("seed", "N", "decides the splits (default: 0)", type=int)
    flag("parser", "CLASS", "a class with parse(key) -> (text, links), which reads the source")
    add_count(parser, "max_pages", None, "keep the nearest N (default: all; 10,000 of a URL)")
    flag("delay", "SECONDS", "pause between a crawl's requests (default: 0.25)", type=seconds)
    flag("served_at", "URL", "a folder's address, to write tasks for the browser agent too")
    add_flag(parser, "fresh", action="store_true", help="forget the pages of an earlier crawl")


def execute(args: argparse.Namespace) -> int:
    """Build the benchmark, and print its counts."""
    need_extras("stepmill nav build", "nav")
    from pipeline.agents.navigation.build.benchmark import build

    with show_stages() as progress:
        built = build(Options(**vars(args)), progress)
    print(f"{args.out}: {built.pages:,} pages")
    for hops, splits in built.queries.items():
        sizes = ", ".join(f"{size:,} {split}" for split, size in splits.items())
        print(f"queries within {hops} hops: {sizes}")
    if built.tasks:
        print(f"tasks for the browser agent: {built.tasks:,}, in tasks_*.jsonl")
    if spare := [str(hops) for lower, hops in pairwise(built.queries) if lower >= built.depth]:
        log.warning(
            "The site is too shallow for %s hops: no query takes more than %d, so those files "
            "repeat the one before. Lower --hops, or use a larger site.",
            " and ".join(spare),
            built.depth,
        )
    for why, links in built.left_out.most_common():
        print(f"left out {links:,}: {printable(why)}")
    return 0
