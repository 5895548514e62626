"""A step's `measures` in `run.json`: an accuracy or a mean, from sums that can be added up.

Rows made from one input row tend to be right or wrong together. So the sums are over input rows,
and the interval is that of a cluster sample.
"""

import math
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, NamedTuple

from pipeline.records.intervals import Interval, Z, hall, t_quantile, wilson

MAX_LABELS = 50  # with more, there is no confusion table
_COUNTS = ("rows", "unmeasured", "dropped", "failed")
_DIGITS = 10
# An input row has n values that add up to s. These powers of both are summed, as exact fractions,
# so that neither the order of the rows nor their division into shards changes a digit.
_POWERS = {"n" * n + "s" * s or "inputs": (n, s) for n in range(4) for s in range(4 - n)}


class Measurement(NamedTuple):
    """What one row adds to a measure."""

    values: list[float]  # one for each sample; none if the row can't be measured
    labels: tuple[str, str] | None = None  # the gold label and the row's own


class Measure:
    """The running totals of one measure."""

    def __init__(self, field: str | None, gold: str | None) -> None:
        self._field, self._gold = field, gold
        self.counts: Counter[str] = Counter()
        self._sums: dict[str, int | Fraction] = dict.fromkeys([*_POWERS, "not_binary"], 0)
        self._confusion: Counter[tuple[str, str]] | None = Counter() if gold else None

    def add(self, measurements: list[Measurement]) -> None:
        """Count the rows that came of one input row."""
        values = [value for one in measurements for value in one.values]
        for one in measurements:
            self.counts["rows" if one.values else "unmeasured"] += 1
            if one.labels:
                self._confuse(one.labels, 1)
        if n := len(values):
            s = sum(map(_exact, values))
            for name, (of_n, of_s) in _POWERS.items():
                self._sums[name] += n**of_n * s**of_s
            self._sums["not_binary"] += sum(value not in (0, 1) for value in values)

    def _confuse(self, labels: tuple[str, str], rows: int) -> None:
        if (table := self._confusion) is not None:
            table[labels] += rows
            if (
                table[labels] == rows
                and len({name for pair in table for name in pair}) > MAX_LABELS
            ):
                self._confusion = None

    def absorb(self, entry: dict[str, Any]) -> None:
        """Add the totals of another run's entry."""
        self.counts.update({name: entry[name] for name in _COUNTS})
        for name in self._sums:
            self._sums[name] += Fraction(entry["sums"][name])
        if entry.get("confusion") is None:
            self._confusion = None
        for gold, row in (entry.get("confusion") or {}).items():
            for label, rows in row.items():
                self._confuse((gold, label), rows)

    def report(self) -> dict[str, Any]:
        """Return the entry in `run.json`."""
        sums = self._sums
        interval = self._interval() if sums["n"] else None
        entry: dict[str, Any] = {
            "field": self._field,
            "gold": self._gold,
            "accuracy" if self._gold else "mean": _rounded(self._mean()) if sums["n"] else None,
            "interval": interval and list(map(_rounded, interval)),
            **{name: self.counts[name] for name in _COUNTS},
            "sums": {name: int(x) if x.denominator == 1 else str(x) for name, x in sums.items()},
        }
        if self._gold:
            table: dict[str, dict[str, int]] = {}
            for (gold, label), rows in sorted((self._confusion or {}).items()):
                table.setdefault(gold, {})[label] = rows
            entry["confusion"] = None if self._confusion is None else table
        return entry

    def _mean(self) -> Fraction:
        return Fraction(self._sums["s"], self._sums["n"])

    def _interval(self) -> Interval | None:
        inputs, n, nn, ns, ss = (self._sums[name] for name in ("inputs", "n", "nn", "ns", "ss"))
        mean, freedom = self._mean(), int(inputs) - 1
        variance = float((ss - 2 * mean * ns + mean * mean * nn) / n**2)
        if not self._sums["not_binary"]:
            # The number of independent rows that would tell as much.
            size = min(n, mean * (1 - mean) / variance) if variance else n * n / nn
            z = t_quantile(freedom) if nn > n and freedom else Z
            return wilson(float(mean), float(size), z)
        if not freedom:
            return None
        sss, nss, nns, nnn = (self._sums[name] for name in ("sss", "nss", "nns", "nnn"))
        third = float((sss - 3 * mean * nss + 3 * mean**2 * nns - mean**3 * nnn) / n**3)
        error = math.sqrt(variance * inputs / freedom)
        return hall(float(mean), error, third / error**3 if error**3 else 0, freedom)


def add_up_measures(steps: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Return the `measures` of a whole, from the `measures` of the same step in its pieces."""
    whole: dict[str, Measure] = {}
    for measures in steps:
        for name, entry in measures.items():
            whole.setdefault(name, Measure(entry["field"], entry["gold"])).absorb(entry)
    return {name: measure.report() for name, measure in whole.items()}


def _exact(value: float) -> int | Fraction:
    return int(value) if value % 1 == 0 else Fraction(value)


def _rounded(value: float | Fraction) -> float:
    return float(f"{float(value):.{_DIGITS}g}")
