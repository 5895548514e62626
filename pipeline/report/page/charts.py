"""The histograms, with the same bins for both runs of a comparison."""

from collections.abc import Iterator
from typing import Any

from pipeline.records.row import Record
from pipeline.report.page import values
from pipeline.report.page.scan import ChartKey, RunScan
from pipeline.report.page.series import bins_for, is_chartable

_MAX_SCORES = 48


class Charts:
    """The report's histograms of scores and reply lengths, for one run or two."""

    def __init__(self, scans: list[RunScan]) -> None:
        self._sides = [scan.chart_series() for scan in scans]
        keys = list(dict.fromkeys(key for side in self._sides for key in side))
        lengths = [key for key in keys if key.source == "length"]
        scores = [key for key in keys if key.source != "length"]
        self.left_out = max(0, len(scores) - _MAX_SCORES)
        self._bins = {
            key: (n, bins_for([side[key] for side in self._sides if key in side]))
            for n, key in enumerate(scores[:_MAX_SCORES] + lengths)
        }

    def describe(self) -> list[dict[str, Any]]:
        """Return each histogram's bins and counts, as the page's script takes them."""
        return [
            key._replace(name=key.name[:200])._asdict()
            | bins._asdict()
            | {"sides": [s[key].describe(bins) if key in s else None for s in self._sides]}
            for key, (_, bins) in self._bins.items()
        ]

    def bins_of(self, step: str, entry: Record, post: Record | None) -> Iterator[str]:
        """Name the bars in which a row counts, so that a click on a bar can find it."""
        found: list[tuple[str, str, float]] = [
            ("length", "", len(reply)) for reply, _ in values.replies(entry) if type(reply) is str
        ]
        found += [("parsed", *pair) for pair in values.entry_numbers(entry)]
        if post and "error" not in post:
            found += [("user_data", *pair) for pair in values.data_numbers(post, set())]
        for source, name, value in found:
            if (chart := self._bins.get(ChartKey(step, source, name))) and is_chartable(value):
                yield f"{chart[0]}:{chart[1].find(value)}"
