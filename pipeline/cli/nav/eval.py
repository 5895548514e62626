"""Score an agent on a built site: its success by hop count, and the pages that it looked at."""

import argparse
from pathlib import Path

from pipeline.cli.flags import add_flag, add_fresh, add_model_flags
from pipeline.cli.nav._site import add_count, add_site
from pipeline.cli.scoring import report_failed
from pipeline.errors import need_extras
from pipeline.report.progress import show_progress, show_stages

_AGENTS = ("random", "bm25", "neuagent", "llm", "search")
_SAVE_DIR = "output/nav_eval"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `stepmill nav eval`."""
    add_site(parser)
    text = "`llm` takes --model; `search` ignores links, and is the upper bound"
    add_flag(parser, "agent", required=True, choices=_AGENTS, help=text)
    text = "what llm sees: pages, or links ranked by BM25 (default: ranked)"
    add_flag(parser, "mode", choices=("read", "ranked"), default=None, help=text)
    add_count(parser, "beam", 1, "paths followed at once, by bm25 and neuagent")
    add_count(parser, "max_hops", 20, "the most hops of a walk")
    splits = ("train", "valid", "test")
    add_flag(parser, "split", choices=splits, default="test", help="(default: test)")
    add_count(parser, "limit", None, "take only this many queries, evenly spread")
    add_flag(parser, "out", type=Path, default=None, metavar="FILE", help="the walks, as JSONL")
    add_model_flags(parser)
    text = f"the run folder of llm (default: {_SAVE_DIR})"
    add_flag(parser, "save_dir", type=Path, default=Path(_SAVE_DIR), metavar="DIR", help=text)
    add_fresh(parser)


def execute(args: argparse.Namespace) -> int:
    """Run the agent on the split, and print its scores."""
    need_extras("stepmill nav eval", "nav", *["local"] * (args.agent == "neuagent"))
    from pipeline.agents.navigation.evaluation import Evaluation
    from pipeline.agents.navigation.walking.scores import score_table

    with show_stages() as progress:
        evaluation = Evaluation(vars(args), progress)
        outcomes = [] if args.agent == "llm" else evaluation.walk()
    if args.agent == "llm":
        from pipeline.runner.start import run_task

        with show_progress() as watch:
            run_task(evaluation.task(), watch)
        outcomes = evaluation.read_run()
    print(f"{evaluation}\n{score_table(outcomes)}")
    if args.out:
        evaluation.write(outcomes, args.out)
    return report_failed(sum(o.looked_at is None for o in outcomes), args.save_dir, evaluation.STEP)
