"""Build the page's rows from the sample, up to a size limit."""

import itertools
from typing import Any

from pipeline.report.page.blocks import shortened
from pipeline.report.page.charts import Charts
from pipeline.report.page.document import encode
from pipeline.report.page.lineage import find_lineage
from pipeline.report.page.sample import SampledRow
from pipeline.report.page.scan import RunScan
from pipeline.report.page.thumbnails import Thumbnails
from pipeline.report.page.timeline import Timeline, timeline

_LEAST_ROWS = 400  # long rows are shortened so that about this many fit
_MAX_ROW_BYTES = 1_000_000
_MAX_READ = 2**29  # of very large rows, fewer are picked
_FOR_LARGE = 1_000_000  # bytes that rows leave for the links to images, and for large copies
_FEW_ROWS, _LARGE_THUMB, _SMALL_THUMB = 200, 448, 256


def build_rows(
    scans: list[RunScan], charts: Charts, sampled_rows: list[SampledRow], budget: int
) -> dict[str, Any]:
    """Return the rows with their images, in at most `budget` bytes."""
    budget -= _FOR_LARGE
    sizes = (
        sum(end.location.size for ends in sampled.sides for end in ends) for sampled in sampled_rows
    )
    sampled_rows = sampled_rows[
        : 1 + sum(total < _MAX_READ for total in itertools.accumulate(sizes))
    ]
    lineages = [
        find_lineage(scan.files, [end for sampled in sampled_rows for end in sampled.sides[side]])
        for side, scan in enumerate(scans)
    ]
    count = sum(map(len, lineages))
    share = min(budget // max(1, min(count, _LEAST_ROWS)), _MAX_ROW_BYTES)
    thumbnails = Thumbnails(_LARGE_THUMB if len(sampled_rows) <= _FEW_ROWS else _SMALL_THUMB)
    rows: list[dict[str, Any]] = []
    kept = 0  # thumbnails
    for sampled in sampled_rows:
        sides = []
        for scan, lineage, ends in zip(scans, lineages, sampled.sides, strict=True):
            whole = (timeline(scan, charts, end, lineage[end]) for end in ends)
            sides.append([_fitted(one, share) for one in whole if one])
            for one in sides[-1]:
                blocks = [block for stage in one["stages"] for block in stage["blocks"]]
                thumbnails.add_to(blocks, scan.files)
        row = {"sides": sides, "totals": sampled.totals, "change": sampled.change}
        if thumbnails.size + (size := len(encode(row)) + 1) > budget:
            break
        budget, kept = budget - size, len(thumbnails.urls)
        if any(sides):
            rows.append(row)
    thumbs = thumbnails.urls[:kept]
    large = thumbnails.enlarged(kept, budget + _FOR_LARGE - sum(len(url) + 3 for url in thumbs))
    return {"rows": rows, "thumbs": thumbs, "large": large}


def _fitted(whole: Timeline, limit: int) -> Timeline:
    characters = limit
    while True:
        count = max(8, characters // 8)
        stages = [
            stage | {"blocks": shortened(stage["blocks"], characters, count)}
            for stage in whole["stages"]
        ]
        texts = [
            [block | {"source": ""} if "source" in block else block for block in stage["blocks"]]
            for stage in stages
        ]
        if characters <= 64 or len(encode(texts)) <= limit:
            return whole | {"stages": stages}
        characters //= 2
