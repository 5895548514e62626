"""How often the 95 % intervals of `std.measure` and of `stepmill review` hold the true value.

    python -m benchmarks.intervals [--trials 1000]

The rows and their labels are simulated; the sampling and the estimates are the product's own.
"""

import argparse
import math
import random
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from pipeline.records.intervals import wilson
from pipeline.records.measures import Measure, Measurement
from pipeline.report.page.files import RecordLocation
from pipeline.report.page.review.estimates import estimates
from pipeline.report.page.review.sample import Candidate, Stratum, draw, showing_order

Hits = defaultdict[str, list[bool]]
NOWHERE = RecordLocation("", "", 0, 0)
GOOD_AT_SCORE = {1: 0.1, 2: 0.35, 3: 0.65, 4: 0.85, 5: 0.95}


def _cluster(chance: random.Random) -> list[float]:
    ease = chance.betavariate(0.7, 0.3)
    return [chance.random() < ease for _ in range(chance.randint(1, 8))]


# Each gives the values that one input row makes, and has its true mean.
MEASURES: dict[str, tuple[Callable[[random.Random], list[float]], float]] = {
    "accuracy 0.6": (lambda chance: [chance.random() < 0.6], 0.6),
    "accuracy 0.95": (lambda chance: [chance.random() < 0.95], 0.95),
    "accuracy 0.7, 1 to 8 alike rows from each input": (_cluster, 0.7),
    "mean of scores 1 to 5": (lambda chance: chance.choices(range(1, 6), (1, 1, 2, 3, 3)), 3.6),
    "mean of log-normal lengths": (lambda chance: [chance.lognormvariate(0, 1)], math.exp(0.5)),
}


def measure_trial(chance: random.Random, hits: Hits, sizes: tuple[int, ...] = (50, 500)) -> None:
    """Measure random rows, and note whether each interval holds the mean that they come from."""
    for name, (values, truth) in MEASURES.items():
        measure = Measure(None, None)
        for count in range(1, max(sizes) + 1):
            measure.add([Measurement([value]) for value in values(chance)])
            if count in sizes:
                low, high = measure.report()["interval"]
                hits[f"{name}; {count} inputs"].append(low <= truth <= high)


class Item(NamedTuple):
    key: str
    score: int
    is_good: bool
    is_odd: bool  # a second, small filter drops these


def _item(chance: random.Random, quality: float = 1) -> Item:
    score, is_odd = chance.randint(1, 5), chance.random() < 0.04
    good = GOOD_AT_SCORE[score] * (0.3 if is_odd else quality)
    return Item(f"{chance.getrandbits(64):x}", score, chance.random() < good, is_odd)


def _strata(items: list[Item], least: int, drops_odd: bool) -> dict[Stratum, list[Item]]:
    low, odd, kept = Stratum("dropped", "judge"), Stratum("dropped", "odd"), Stratum("kept")
    members = defaultdict(list)
    for item in items:
        stratum = low if item.score < least else odd if item.is_odd and drops_odd else kept
        stratum.offer(Candidate(draw(0, item.key, 0), item.key, NOWHERE, {"score": item.score}))
        members[stratum].append(item)
    return dict(members)


def _label(order: list[str], items: list[Item], labels: dict[str, str], count: int) -> None:
    truth = {item.key: item.is_good for item in items}
    for key in list(islice((key for key in order if key not in labels), count)):
        labels[key] = "good" if truth[key] else "bad"


def _check(
    name: str, members: dict[Stratum, list[Item]], labels: dict[str, str], hits: Hits
) -> None:
    def note(what: str, low: float, high: float, items: list[Item]) -> None:
        truth = sum(item.is_good for item in items) / len(items)
        hits[f"{name}: {what}"].append(low - 1e-9 <= truth <= high + 1e-9)

    found = estimates(list(members), lambda _, row: labels.get(row.key))
    for one, items in zip(found["strata"], members.values(), strict=True):
        note(f"lost by {one['step']}" if one["step"] else "kept", one["low"], one["high"], items)
        if not one["step"] and "edit" in name:
            given = [labels[item.key] == "good" for item in items if item.key in labels]
            interval = wilson(sum(given) / len(given), len(given))
            note("kept, if every earlier label counted", *interval, items)
    reached = [item for stratum in members if stratum.step != "odd" for item in members[stratum]]
    for line in found["thresholds"][0]["lines"]:
        items = [item for item in reached if item.score >= line["value"]]
        assert len(items) == line["rows"]
        note("thresholds", line["low"], line["high"], items)


def review_trial(chance: random.Random, hits: Hits, rows: int = 2000) -> None:
    """Label rows in the page's order. Then edit the task, and label some more."""
    before = [_item(chance) for _ in range(rows)]
    # The edit rewrites a third of the rows for the worse, lowers the threshold and ends a filter.
    after = [_item(chance, 0.5) if chance.random() < 1 / 3 else item for item in before]
    first, second = _strata(before, 3, True), _strata(after, 2, False)
    orders = [[row.key for _, row in showing_order(list(one), 0)] for one in (first, second)]
    for count in (50, 200):
        labels: dict[str, str] = {}
        _label(orders[0], before, labels, count)
        _check(f"{count} labels", first, labels, hits)
        _check(f"{count} labels, an edit, no more", second, labels, hits)
        _label(orders[1], after, labels, count // 5)
        _check(f"{count} labels, an edit, {count // 5} more", second, labels, hits)


def coverage(trial: Callable[[random.Random, Hits], None], trials: int) -> dict[str, float]:
    """Return for each kind of interval the share of seeded trials in which it held the truth."""
    hits: Hits = defaultdict(list)
    for seed in range(trials):
        trial(random.Random(seed), hits)
    return {name: sum(found) / len(found) for name, found in sorted(hits.items())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    for trial in (measure_trial, review_trial):
        for name, share in coverage(trial, trials).items():
            print(f"{share:6.1%}  {name}", flush=True)


if __name__ == "__main__":
    main()
