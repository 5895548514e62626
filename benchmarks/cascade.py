"""Measure `cascade`: python -m benchmarks.cascade simulate|models.

simulate  how often the promised agreement is missed, and the calls made, with made-up models
models    two real models tell positive sentences from negative ones. RATINGS is
          amazonReviewSnippets_GroundTruth.txt of VADER (Hutto and Gilbert 2014), from
          additional_resources/ in the source package of vaderSentiment 3.3.2
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.verifiers import read_rows
from pipeline.runner.driver.cascade.threshold import MOST_DRAWS, ThresholdSearch

# The chance that a label is the large model's, from its confidence and the promised agreement.
SMALL_MODELS: dict[str, Callable[[Any, float], Any]] = {
    "calibrated": lambda confidence, _: confidence,
    "overconfident": lambda confidence, _: 0.9 * confidence**1.5,
    "useless": lambda *_: 0.5,
    "borderline": lambda _, agreement: agreement - 0.01,
}
MOST_CHARACTERS = 100  # of a sentence, so that a CPU will do


def simulate(kind: str, seed: int, rows: int = 4000, agreement: float = 0.95) -> tuple[bool, float]:
    """Return whether a cascade has missed its agreement, and the share of large calls it made."""
    rng = np.random.default_rng(seed)
    by_rank = np.sort(1 - 0.5 * rng.random(rows) ** 3)[::-1]
    agrees = rng.random(rows) < SMALL_MODELS[kind](by_rank, agreement)
    draws = rng.permutation(rows)[:MOST_DRAWS]
    search, stands = ThresholdSearch(rows, rows, draws, agreement), np.ones(rows, bool)
    while sample := search.next_sample():
        search.record(agrees[draws[sample]].tolist())
        stands[draws[sample]] = False
    stands[search.accepted :] = False
    agreeing = rows - int((stands & ~agrees).sum())
    return agreeing < round(agreement * rows, 6), 1 - int(stands.sum()) / max(rows, 1)


def simulations(runs: int, rows: int, agreements: list[float]) -> Iterator[str]:
    """Yield a line for each agreement and each kind of small model."""
    for agreement, kind in product(agreements, SMALL_MODELS):
        missed, calls = np.array([simulate(kind, seed, rows, agreement) for seed in range(runs)]).T
        low, high = np.quantile(calls, [0.05, 0.95])
        yield (
            f"{kind}: missed in {missed.sum():.0f} of {runs} runs; {calls.mean():.1%} of the large "
            f"calls on average, {low:.1%} to {high:.1%} in nine runs of ten"
        )


def sentences(ratings: Path, count: int) -> list[dict[str, str]]:
    """Return a seeded sample of sentences, half rated 1 or more and half -1 or less, of 4."""
    rated = [line.split("\t") for line in ratings.read_text(encoding="utf-8").splitlines()]
    short = {text: float(rating) for _, rating, text in rated if len(text) <= MOST_CHARACTERS}
    chosen = []
    for label, sign in (("positive", 1), ("negative", -1)):
        texts = [text for text, rating in short.items() if sign * rating >= 1]
        texts = random.Random(0).sample(texts, min(len(texts), count // 2))
        chosen += [{"text": text, "gold": label} for text in texts]
    return chosen


def real_models(args: argparse.Namespace) -> Iterator[str]:
    """Run the large model alone, then the cascade over the same journal, and compare them."""
    rows = sentences(args.ratings, args.rows)
    step = {
        "model_id_or_path": "large",
        "sys_prompt": "Classify.",
        "prompt": 'What is the sentiment of this review?\n\n"{text}"',
        "labels": ["positive", "negative"],
        "cascade": {"model": "small"},
    }
    models = {"small": args.small, "large": args.large}
    base = {"input_file": "in.jsonl", "save_dir": "out", "models": models}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (folder / "task.yaml").write_text(json.dumps({"base_config": base, "sort": step}))
        command = [sys.executable, "-m", "pipeline", "run", "task.yaml", "--engine", args.engine]

        def run(override: str) -> None:
            subprocess.run([*command, override], cwd=folder, check=True, stdout=sys.stderr)

        def labels(step: str) -> list[str]:
            records = read_rows(folder / f"out/{step}_post.jsonl")
            return [record["history"][step]["response"] for record in records]

        def figures(step: str) -> str:
            own, gold = np.array(labels(step)), [row["gold"] for row in rows]
            return f"agreement {np.mean(own == large):.1%}, accuracy {np.mean(own == gold):.1%}"

        run("sort.cascade=null")
        large = labels("sort")
        yield f"the large model, on {len(rows):,} rows: {figures('sort')}"
        for agreement in args.agreement:
            run(f"sort.cascade.agreement={agreement}")
            found = json.loads((folder / "out/run.json").read_text())["steps"]["sort"]["cascade"]
            yield (
                f"the cascade for {agreement}: {figures('sort')}, {found['sampled']:,} sampled, "
                f"threshold {found['threshold']}, {found['calls_saved']:,} calls saved"
            )
        yield f"the small model: {figures('sort_small')}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=["simulate", "models"])
    parser.add_argument("ratings", type=Path, nargs="?", metavar="RATINGS", help="for models")
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--runs", type=int, default=200, help="for simulate")
    parser.add_argument("--agreement", type=float, nargs="+", default=[0.95])
    parser.add_argument("--small", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--large", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--engine", default="transformers")
    args = parser.parse_args()
    if args.name == "models" and not args.ratings:
        parser.error("models needs RATINGS")
    is_real = args.name == "models"
    for line in real_models(args) if is_real else simulations(args.runs, args.rows, args.agreement):
        print(line, flush=True)
