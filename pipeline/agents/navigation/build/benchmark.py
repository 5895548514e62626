"""Build a benchmark from a site."""

import random
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from yarl import URL

from pipeline.agents.navigation import files
from pipeline.agents.navigation.build import writers
from pipeline.agents.navigation.build.html_page import resolve
from pipeline.agents.navigation.build.options import Options
from pipeline.agents.navigation.build.queries import (
    MAX_WORDS_A_SENTENCE,
    MIN_WORDS,
    QueryChooser,
    Span,
)
from pipeline.agents.navigation.build.site import Progress, Site
from pipeline.agents.navigation.build.sources import open_site
from pipeline.agents.navigation.build.staging import staging
from pipeline.agents.navigation.build.walk import BreadthFirstWalk
from pipeline.agents.navigation.build.web_tasks import write_tasks
from pipeline.agents.navigation.readers import Wiki
from pipeline.errors import ConfigError

_SPLIT_CYCLE = ("train", "test", "valid", *["train"] * 7)  # so three pages give each split one


class BuildSummary(NamedTuple):
    """How many pages and queries a build wrote, and why link targets were left out."""

    pages: int
    left_out: Counter[str]
    queries: dict[int, dict[str, int]]  # by hop limit and split
    depth: int = 0  # the hops to the deepest page with a query
    tasks: int = 0  # for the browser agent


def build(options: Options, progress: Progress = lambda *_: None) -> BuildSummary:
    """Read a site, and write its pages, queries and shortest paths to `options.out`."""
    base = _base_url(options)
    with staging(options.out) as scratch, open_site(options, scratch, progress) as site:
        return _write(site, options, base, scratch, progress)


def _base_url(options: Options) -> str | None:
    """Return what goes before a page's key in its address, if the pages have addresses."""
    if not options.served_at:
        url = resolve(URL(), options.source) if options.crawls else None
        return str(url.origin()) if url else None
    if options.parser or not Path(options.source).is_dir():
        raise ConfigError("--served-at is for a folder of HTML. Leave it out.")
    url = resolve(URL(), options.served_at)
    if not url or url.scheme not in ("http", "https") or url.user or url.query or url.fragment:
        raise ConfigError("--served-at takes the folder's address, as in http://localhost:8000.")
    return str(url).rstrip("/")


def _write(
    site: Site, options: Options, base: str | None, folder: Path, progress: Progress
) -> BuildSummary:
    walk = BreadthFirstWalk(site, options.page_limit, folder, progress)
    queries = QueryChooser(options.sentences, folder)

    def pages() -> Iterator[tuple[str, str, str]]:
        for row, (page, links) in enumerate(walk.pages(options.root)):
            near = 0 < walk.depths[row] <= max(options.hops)
            queries.add(page.text, wanted=near and not page.category)
            yield page.title, page.text, writers.joined(links)

    with writers.create(folder / files.WIKI) as file:
        total = writers.write_table(file, ("title", "text", "links"), pages())
    with Wiki(folder / files.WIKI) as wiki:
        chosen = queries.choose(lru_cache(16)(wiki.get_article_text), progress)
        if not chosen:
            raise ConfigError(_no_queries(options, total))
        splits = _split(list(chosen), walk.depths, options.seed)

        def within(hops: int, split: str) -> Iterator[writers.Query]:
            for row in (row for row in splits[split] if walk.depths[row] <= hops):
                yield from _queries(wiki, chosen[row], walk.paths(row))

        counts = {}
        for done, hops in enumerate(options.hops, 1):
            parts = {split: within(hops, split) for split in files.SPLITS}
            counts[hops] = writers.write_queries(folder, hops, parts)
            progress("files", done, len(options.hops))
        tasks, keys = 0, walk.keys() if base else {}
        for split in files.SPLITS if base else ():
            deepest = within(max(options.hops), split)
            tasks += write_tasks(files.tasks_file(folder, split), deepest, base or "", keys)
    depth = max(walk.depths[row] for row in chosen if chosen[row])
    return BuildSummary(total, walk.left_out(), counts, depth, tasks)


def _split(rows: list[int], depths: list[int], seed: int) -> dict[str, list[int]]:
    """Assign the targets to splits, depth by depth. A page has one split for every hop limit."""
    rng = random.Random(str(seed))
    splits: dict[str, list[int]] = {name: [] for name in files.SPLITS}
    rows = sorted(rows, key=lambda row: (depths[row], rng.random()))
    for row, name in zip(rows, cycle(_SPLIT_CYCLE)):
        splits[name].append(row)
    # Shuffled again, so that the first rows of a file are a fair sample.
    return {name: sorted(rows, key=lambda _: rng.random()) for name, rows in splits.items()}


def _queries(wiki: Wiki, spans: list[Span], paths: list[list[int]]) -> Iterator[writers.Query]:
    row = spans[0].row
    title, text = wiki.get_article_title(row), wiki.get_article_text(row)
    for rank, (_, start, end) in enumerate(spans):
        yield writers.Query(f"{row}-{rank}", text[start:end].strip(), title, paths)


def _no_queries(options: Options, pages: int) -> str:
    if pages == 1:
        return f'the root "{options.root}" links to no page of {options.source}. Name another.'
    return (
        f"none of the {pages:,} pages gives a query: a run of {options.sentences} sentences within "
        f"{max(options.hops)} hops that is on no other page, with at least {MIN_WORDS} words "
        f"and at most {MAX_WORDS_A_SENTENCE} a sentence. Lower --sentences or raise --hops."
    )
