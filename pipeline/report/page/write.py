"""Make the report of one run, or of two side by side."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.errors import ConfigError
from pipeline.records.stored import replacing
from pipeline.report.page.charts import Charts
from pipeline.report.page.compare import Comparison
from pipeline.report.page.document import document
from pipeline.report.page.files import RunFiles
from pipeline.report.page.overview import overview
from pipeline.report.page.prices import read_prices
from pipeline.report.page.rows import build_rows
from pipeline.report.page.sample import sample_ends
from pipeline.report.page.scan import RunScan

NAME = "report.html"
MAX_BYTES = 19_000_000


class WrittenReport(NamedTuple):
    """The report's path and size in bytes, and how many of the rows it shows."""

    path: Path
    size: int
    rows_shown: int
    rows: int


def write_report(
    folder: Path, other: Path | None = None, prices: Iterable[str] = ()
) -> WrittenReport:
    """Write `report.html` into a run folder. `other` is a run to compare it with."""
    with ExitStack() as stack:
        runs = [RunFiles(path, stack) for path in (folder, other) if path]
        if other and other.samefile(folder):
            raise ConfigError(f"--compare {other}: that is the same folder. Name another run's.")
        models = {step.get("model") for files in runs for step in files.run["steps"].values()}
        priced = read_prices(prices, models - {None})
        scans = [RunScan(files) for files in runs]
        comparison = Comparison(scans) if other else None
        sampled_rows, total = comparison.sampled_rows() if comparison else sample_ends(scans[0])
        charts = Charts(scans)
        data: dict[str, Any] = {
            "runs": [overview(scan, priced) for scan in scans],
            "comparison": comparison and comparison.describe(),
            "charts": charts.describe(),
            "charts_left_out": charts.left_out,
            "total": total,
        }
        budget = MAX_BYTES - len(document(data))
        data |= build_rows(scans, charts, sampled_rows, budget)
    page = document(data)
    with replacing(folder / NAME, ConfigError) as draft:  # an open page is never half a file
        draft.write_bytes(page)
    return WrittenReport(folder / NAME, len(page), len(data["rows"]), total)
