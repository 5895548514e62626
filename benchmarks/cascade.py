"""Measure `cascade`: python -m benchmarks.cascade simulate|models.

simulate  how often the promised agreement is missed, and the calls made, with made-up models
models    two real models sort Wikispeedia's titles by subject. PAGES has rows of {title,
          links}, with a row "Category:SUBJECT" that links to each subject's articles
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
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
SUBJECTS = {
    "Person": ("People",),
    "Place": ("Countries", "Geography/Geography of Great Britain"),
    "Animal": ("Science/Biology/Birds", "Science/Biology/Mammals"),
}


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


def simulations(runs: int, rows: int, agreement: float) -> Iterator[str]:
    """Yield a line for each kind of small model."""
    for kind in SMALL_MODELS:
        missed, calls = np.array([simulate(kind, seed, rows, agreement) for seed in range(runs)]).T
        low, high = np.quantile(calls, [0.05, 0.95])
        yield (
            f"{kind}: missed in {missed.sum():.0f} of {runs} runs; {calls.mean():.1%} of the large "
            f"calls on average, {low:.1%} to {high:.1%} in nine runs of ten"
        )


def articles(pages: Path, count: int) -> list[dict[str, str]]:
    """Return a seeded sample of articles by subject, each of just one of `SUBJECTS`."""
    rows = {row["title"]: row for row in read_rows(pages)}
    found: dict[str, set[str]] = {}
    for label, subjects in SUBJECTS.items():
        starts = tuple(f"Category:{subject}" for subject in subjects)
        for category in (row for title, row in rows.items() if title.startswith(starts)):
            for title in category["links"]:
                if not title.startswith("Category:"):
                    found.setdefault(title, set()).add(label)
    chosen = []
    for label in SUBJECTS:
        titles = sorted(title for title, labels in found.items() if labels == {label})
        titles = random.Random(0).sample(titles, min(len(titles), count // len(SUBJECTS)))
        chosen += [{"title": title, "gold": label} for title in titles]
    return chosen


def real_models(args: argparse.Namespace) -> Iterator[str]:
    """Run the cascade, then the large model alone over the same journal, and compare them."""
    rows = articles(args.pages, args.rows)
    step = {
        "model_id_or_path": "large",
        "sys_prompt": "Classify.",
        "prompt": 'Is "{title}" a person, a place or an animal?',
        "labels": list(SUBJECTS),
        "cascade": {"model": "small", "agreement": args.agreement},
    }
    models = {"small": args.small, "large": args.large}
    base = {"input_file": "in.jsonl", "save_dir": "out", "models": models}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (folder / "task.yaml").write_text(json.dumps({"base_config": base, "sort": step}))
        command = [sys.executable, "-m", "pipeline", "run", "task.yaml", "--engine", args.engine]

        def labels(step: str) -> list[str]:
            records = read_rows(folder / f"out/{step}_post.jsonl")
            return [record["history"][step]["response"] for record in records]

        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
        found = json.loads((folder / "out/run.json").read_text())["steps"]["sort"]["cascade"]
        given = {"the small model": labels("sort_small"), "the cascade": labels("sort")}
        subprocess.run([*command, "sort.cascade=null"], cwd=folder, check=True, stdout=sys.stderr)
        large = given["the large model"] = labels("sort")
    yield (
        f"{len(rows):,} rows, {found['sampled']:,} sampled, threshold {found['threshold']}: "
        f"{found['calls_saved']:,} calls saved ({found['calls_saved'] / len(rows):.1%})"
    )
    gold = [row["gold"] for row in rows]
    for who, own in given.items():
        agreement, accuracy = (np.mean(np.array(own) == other) for other in (large, gold))
        yield f"{who}: agreement {agreement:.1%}, accuracy {accuracy:.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=["simulate", "models"])
    parser.add_argument("pages", type=Path, nargs="?", metavar="PAGES", help="for models")
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--runs", type=int, default=200, help="for simulate")
    parser.add_argument("--agreement", type=float, default=0.95)
    parser.add_argument("--small", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--large", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--engine", default="transformers")
    args = parser.parse_args()
    if args.name == "models" and not args.pages:
        parser.error("models needs PAGES")
    is_real = args.name == "models"
    for line in real_models(args) if is_real else simulations(args.runs, args.rows, args.agreement):
        print(line, flush=True)
