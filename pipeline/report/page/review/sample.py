"""The review's stratified sample, and the order in which its rows are shown.

Each row draws a number from its content and the seed, and a stratum is sampled in the order of
those numbers. So an unchanged row keeps its place after a rerun, and any start of that order is a
simple random sample of its stratum.
"""

import hashlib
import heapq
import math
import random
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pipeline.report.page.files import RecordLocation
from pipeline.report.page.series import Series

MAX_ROWS = 2000  # of one stratum
_MAX_REASONS = 20


class Candidate(NamedTuple):
    """A row that may be shown for review."""

    draw: int
    key: str
    location: RecordLocation
    scores: dict[str, float]
    reason: str = ""  # the kind of reason for which it was dropped


def draw(seed: int, key: str, copy: int) -> int:
    """Return the random number of a row. `copy` counts the equal rows before it."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{key}:{copy}".encode()).digest()[:8])


@dataclass(eq=False)
class Stratum:
    """The rows that were kept, that one step dropped, or that passed an early filter.

    The last kind is shown only as far as that filter saw it, to hide the filter's rows among.
    """

    kind: Literal["kept", "dropped", "passed"]
    step: str = ""
    names: frozenset[str] | None = None  # the parts that are shown, if not all
    rows: int = 0
    scores: defaultdict[tuple[str, str], Series] = field(
        default_factory=lambda: defaultdict(Series)
    )
    _reasons: set[str] = field(default_factory=set)
    _heap: list[tuple[int, int, Candidate]] = field(default_factory=list)

    def offer(self, row: Candidate) -> None:
        """Count a row and its scores, by name and reason, and keep it if its number is low."""
        self.rows += 1
        if len(self._reasons) < _MAX_REASONS:
            self._reasons.add(row.reason)
        for name, value in row.scores.items() if row.reason in self._reasons else ():
            self.scores[name, row.reason].add(value, False)
        push = heapq.heappush if len(self._heap) < MAX_ROWS else heapq.heappushpop
        push(self._heap, (-row.draw, self.rows, row))

    def sample(self) -> list[Candidate]:
        """Return the sampled rows, in order."""
        return [row for *_, row in sorted(self._heap, reverse=True)]


def showing_order(strata: list[Stratum], seed: int) -> list[tuple[Stratum, Candidate]]:
    """Merge the strata's samples at random, so that a row's place says nothing of its stratum."""
    timed = []
    for stratum in strata:
        chance, time = random.Random(f"{seed}:{stratum.kind}:{stratum.step}"), 0.0
        rate = _rate(stratum, strata)
        for row in stratum.sample():
            time += chance.expovariate(rate)
            timed.append((time, stratum, row))
    return [(stratum, row) for _, stratum, row in sorted(timed, key=lambda entry: entry[0])]


def _rate(stratum: Stratum, strata: list[Stratum]) -> float:
    """Kept rows come as often as dropped ones, and a large filter more often than a small one."""
    if stratum.kind == "kept":
        return 1
    filters = [other for other in strata if other.kind == "dropped"]
    alike = [other for other in filters if other.names == stratum.names]
    own = [stratum] if stratum.kind == "dropped" else alike
    return sum(math.sqrt(one.rows) for one in own) / sum(math.sqrt(one.rows) for one in filters)
