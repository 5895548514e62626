"""Count many numbers in little memory, and sort them into bins."""

import bisect
import decimal
import itertools
import math
from collections import Counter
from typing import Any, NamedTuple

_MAX_DISTINCT = 10_000
_MAX_BINS = 20
_LARGEST = 1e200  # sums and spans of such values still fit a float
_TAIL = 0.01


def is_chartable(value: float) -> bool:
    """Return False for NaN, infinities and huge integers."""
    return -_LARGEST < value < _LARGEST


class Series:
    """The values of one histogram, in bounded memory.

    Marked values (a dropped row's, or a cut reply's) are counted apart from the others.
    """

    def __init__(self) -> None:
        self.counts: tuple[Counter[float], Counter[float]] = Counter(), Counter()
        self.odd, self.sum, self.low, self.high = 0, 0.0, math.inf, -math.inf
        self.checksum = 0  # equal for series that give each row the same value
        self._digits = 15

    def add(self, value: float, marked: bool, row_id: str = "") -> None:
        """Count a value. One that can't be charted counts as `odd`."""
        if not -_LARGEST < value < _LARGEST:
            self.odd += 1
            return
        self.sum += value
        self.checksum += hash(f"{row_id} {float(value)}")
        counts = self.counts[marked]
        if value in counts:
            counts[value] += 1
            return
        counts[value] = 1
        self.low, self.high = min(self.low, value), max(self.high, value)
        if len(counts) > _MAX_DISTINCT:
            self._coarsen(counts)

    def _coarsen(self, counts: Counter[float]) -> None:
        """Keep fewer digits. Rounding down leaves each value on its side of a round bin edge."""
        while True:
            context = decimal.Context(self._digits, decimal.ROUND_FLOOR)
            rounded: Counter[float] = Counter()
            for value, count in counts.items():
                rounded[float(context.create_decimal(repr(value)))] += count
            counts.clear()
            counts.update(rounded)
            if len(counts) <= _MAX_DISTINCT // 2 or self._digits == 1:
                return
            self._digits -= 1

    def merged(self) -> Counter[float]:
        """Return the counts of marked and unmarked values together."""
        return self.counts[0] + self.counts[1]

    def describe(self, bins: "Bins") -> dict[str, Any]:
        """Return the bar heights in these bins, with the range, mean and median."""
        bars = [[0, 0] for _ in bins.edges[1:]]
        for part, counts in enumerate(self.counts):
            for value, count in counts.items():
                bars[bins.find(value)][part] += count
        facts: dict[str, Any] = {"bars": bars, "odd": self.odd, "count": sum(map(sum, bars))}
        if facts["count"]:
            facts |= {"low": float(self.low), "high": float(self.high)}
            facts |= {"mean": self.sum / facts["count"], "median": _quantile(self.merged(), 0.5)}
        return facts


class Bins(NamedTuple):
    """The bin edges of a histogram."""

    edges: list[float]
    whole: bool  # every value is an integer
    open_low: bool  # the first bin also takes the outliers below it
    open_high: bool

    def find(self, value: float) -> int:
        """Return the index of a value's bin. An outlier goes to the first or the last."""
        return min(max(bisect.bisect_right(self.edges, value) - 1, 0), len(self.edges) - 2)


def bins_for(series: list[Series]) -> Bins:
    """Choose round bin edges that suit all these series, and that outliers don't stretch."""
    counts = sum((one.merged() for one in series), Counter[float]()) or Counter({0.0: 1})
    low, high = float(min(counts)), float(max(counts))
    start, stop = _quantile(counts, _TAIL), _quantile(counts, 1 - _TAIL)
    if start == stop or high - low <= 3 * (stop - start):
        start, stop = low, high
    whole = all(value % 1 == 0 for value in counts)
    least = max((stop - start) / _MAX_BINS, abs(stop) * 1e-9, 1 if whole else 1e-12)
    if start == stop and not whole:
        least = max(least, abs(stop) / 10)
    power = 10.0 ** math.floor(math.log10(least))
    width = next(power * n for n in (1, 2, 5, 10) if power * n >= least)
    first, last = (math.floor(value / width + 1e-9) for value in (start, stop))
    edges = [float(f"{n * width:.12g}") for n in range(first, last + 2)]
    return Bins(edges, whole, low < edges[0], high >= edges[-1])


def _quantile(counts: Counter[float], share: float) -> float:
    values = sorted(counts)
    totals = list(itertools.accumulate(counts[value] for value in values))
    return float(values[bisect.bisect_left(totals, share * totals[-1])])
