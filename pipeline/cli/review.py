"""Label a blind sample of a run's rows in the browser, to learn how good they are."""

import argparse
from functools import partial
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill review`."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's save_dir")
    parser.add_argument(
        "--port", type=int, default=0, help="the port on 127.0.0.1; by default, a free one"
    )
    parser.add_argument(
        "--seed", type=int, help="draw another sample; by default, that of the last label, or 0"
    )
    for flag, text in (("--show", "show"), ("--hide", "don't show")):
        parser.add_argument(
            flag,
            action="append",
            default=[],
            metavar="NAME",
            help=f"{text} this field or this step's reply; repeat it for others",
        )


def execute(args: argparse.Namespace) -> int:
    """Print the page's address, and serve it until Ctrl-C."""
    import asyncio

    from pipeline.report.page.review.server import ReviewServer
    from pipeline.report.page.review.session import Review
    from pipeline.report.text import printable

    start = partial(Review, seed=args.seed, shown=args.show, hidden=args.hide)
    server = ReviewServer(args.folder, start)

    def announce(url: str) -> None:
        lines = [*server.review.notes(), f"Open {url} in a browser. Ctrl-C stops it."]
        print(printable("\n".join(lines)), flush=True)

    asyncio.run(server.serve(args.port, announce))
    labels = server.review.labels
    print(printable(f"{len(labels.by_key):,} rows have a label in {labels.path}."))
    return 0
