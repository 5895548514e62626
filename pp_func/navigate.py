"""The functions of config/navigate.yaml and config/web_tasks.yaml."""

import tempfile
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal

from pipeline import ConfigError, Drop, Row, RowError, RunError, cached, per_row
from pipeline.agents.navigation import files
from pipeline.agents.navigation.build.options import Options
from pipeline.errors import need_extras
from pipeline.records.readers import read_good_rows
from pipeline.records.row import Record
from pipeline.records.values import field_of
from pipeline.task.agent import Count
from pipeline.task.markers import adds_fields, checked_by


@adds_fields()
@per_row
def keep_found(row: Row) -> None:
    """Drop a walk that did not stop on the query's page."""
    if not row.user_data.get("stopped", True):
        raise Drop("the walk did not stop within max_steps")
    if not row.user_data["found"]:
        raise Drop("the walk ended on a page without the query")


@per_row
def successful_steps(row: Row) -> Iterator[Row]:
    """With `mode: ranked`, yield a row for each choice on a path that ended on the query's page."""
    if not row.user_data["found"]:
        raise Drop("the walk ended on a page without the query")
    for step in row.user_data.pop("steps"):
        child = row.copy()
        child.user_data |= {"instruction": step["prompt"], "action": step["response"]}
        yield child


@adds_fields("start_url", "goal", "target", "also_at", "hops")
@checked_by(lambda **_: need_extras("Making web tasks", "nav"))
@per_row
def web_tasks(
    row: Row,
    *,
    count: Count = 100,
    split: Literal["train", "valid", "test"] = "train",
    sentences: Count = 1,
    max_pages: Count = 100,
    delay: float = 0.25,
) -> Iterator[Row]:
    """Yield up to `count` browser tasks for the row's `site`: a URL to crawl, or a built folder."""
    site = field_of(row.user_data, "site")
    if not isinstance(site, str):
        raise RowError('the row has no "site": a URL, or the folder of a `stepmill nav build`.')
    try:
        if Options(site := site.strip(), "", Path()).crawls:
            tasks = _crawled(site, sentences, max_pages, delay)[split]
        else:
            tasks = _read(Path(site).expanduser(), split)
    except (ConfigError, RunError) as error:  # one site's fault, not the run's
        raise RowError(str(error)) from None
    for task in islice(tasks, count):
        child = row.copy()
        child.user_data |= {name: value for name, value in task.items() if name != "id"}
        yield child


@cached
@lru_cache(16)  # `check` tries its rows several times, each with an empty journal
def _crawled(url: str, sentences: int, max_pages: int, delay: float) -> dict[str, list[Record]]:
    from pipeline.agents.navigation.build.benchmark import build

    with tempfile.TemporaryDirectory() as name:
        options = Options(url, url, Path(name), (8,), sentences, max_pages=max_pages, delay=delay)
        build(options)
        return {split: _read(options.out, split) for split in files.SPLITS}


def _read(folder: Path, split: str) -> list[Record]:
    if not (path := files.tasks_file(folder, split)).is_file():
        raise RowError(
            f"there is no {path}. `stepmill nav build` writes it for a URL, or with --served-at."
        )
    return list(read_good_rows(path)) if path.stat().st_size else []


@adds_fields()
@per_row
def keep_reached(row: Row) -> None:
    """Drop a browser episode unless the agent finished, by itself, on the row's `target`."""
    from pipeline.agents.navigation.build.web_tasks import is_reached

    episode = row.user_data["episode"]
    if episode["ending"] != "answered":
        raise Drop(f"the episode ended as {episode['ending']}")
    if not is_reached(row.user_data, episode["page"]["url"]):
        raise Drop("the episode ended on another page than the target")
