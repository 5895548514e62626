"""Find how many of the small model's most confident labels may stand, from a random sample.

The method follows BARGAIN (Zeighami et al. 2025). The rows are ranked by confidence. For ever
larger k, a sequential test asks whether the first k hold no more wrong labels than the whole may.
The search ends at the first k that does not pass. So it errs only if the first k with too many
wrong labels passes, and the tests need not share the risk.

Each test bets on draws without replacement (Waudby-Smith and Ramdas 2020). If the k rows hold too
many wrong labels, the bets are fair at best, and by Ville's inequality they ever multiply the stake
by 1 / risk with probability `risk` at most. That holds whenever the test is given up, so the rules
for that, like the size of the bets, change only what the cascade saves.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

RISK = 0.05
MOST_DRAWS = 200_000  # the rows that may be sampled, which bounds the memory
_CANDIDATES = 100  # for k, evenly spaced
_ROUNDS = 4  # in which the planned sample is drawn
_MOST_WRONG = 1 / 3  # of the labels that stand. Else a share of guesses would pass for a saving


class ThresholdSearch:
    """Call `next_sample` and `record` in turn until the sample is empty. Then read `accepted`."""

    def __init__(
        self, rows: int, ranked: int, draws: NDArray[np.int64], agreement: float, risk: float = RISK
    ) -> None:
        """Of all `rows`, `ranked` have a confidence. `draws` has their ranks in a random order.

        Rank 0 is the most confident. The draws may be only the start of that order.
        """
        self.accepted = 0  # the labels of lower rank than this may stand
        self._ranked, self._draws, self._goal = ranked, draws, math.log(1 / risk)
        self._wrong = np.zeros(0, np.bool_)  # for the draws so far
        self._budget = math.floor(round((1 - agreement) * rows, 6))
        self._most_wrong = max(_MOST_WRONG, 1 - agreement)
        # A draw costs a call, and the margin that it buys shrinks with the root of their number.
        planned = 0.5 * (ranked**2 * self._goal / (1 - agreement)) ** (1 / 3)
        self._planned = min(planned, MOST_DRAWS / 2)
        first = max(1, min(ranked // 5, int(self._budget / self._most_wrong)))
        sizes = {math.ceil(ranked * n / _CANDIDATES) for n in range(1, _CANDIDATES + 1)}
        self._candidates = sorted((k for k in sizes if k >= first), reverse=True)

    def next_sample(self) -> range:
        """Return the places in `draws` of the rows that the large model should answer next."""
        while self._candidates and (verdict := self._test(self._candidates[-1])) is not None:
            if verdict:
                self.accepted = self._candidates.pop()
            else:
                self._candidates.clear()
        drawn = len(self._wrong)
        more = math.ceil(max(self._planned, drawn) / _ROUNDS)
        # Only a draw among the accepted rows is a call more: the others go to the large model.
        share = self.accepted / max(self._ranked, 1)
        is_enough = (drawn + more / 2) * share > self._planned * 0.7
        if not self._candidates or is_enough or more * share > self._ranked - self.accepted:
            return range(0)
        return range(drawn, min(drawn + more, len(self._draws)))

    def record(self, agrees: Sequence[bool]) -> None:
        """Note for each row of that sample whether both models gave it the same label."""
        self._wrong = np.concatenate([self._wrong, np.logical_not(agrees)])

    def _test(self, size: int) -> bool | None:
        """Return whether the first `size` ranks may stand, or None if the draws don't yet tell."""
        allowed = min(self._budget, math.floor(size * self._most_wrong))
        seen = self._wrong[self._draws[: len(self._wrong)] < size]
        wrong, count = int(seen.sum()), len(seen)
        if wrong > allowed:
            return False
        if wrong + size - count <= allowed:
            return True
        # The hypothesis to reject: `allowed + 1` are wrong, or more. Before each draw, that makes
        # a wrong one at least this likely. The bet is that it is less likely by the share `edge`.
        null = (allowed + 1 - (np.cumsum(seen) - seen)) / (size - np.arange(count))
        expected = (allowed + 1) * self._planned / self._ranked
        edge = min(0.9, math.sqrt(1.3 * self._goal / expected))
        gains = np.full(count, math.log(1 - edge))
        gains[~seen] = np.log1p(edge * null[~seen] / (1 - null[~seen]))
        if np.cumsum(gains).max(initial=0) >= self._goal:
            return True
        return False if gains.sum() < -3 * self._goal else None
