"""Walks, whether they succeeded, and the table of that by hop count."""

from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

from pipeline.agents.navigation.walking.queries import Query
from pipeline.agents.navigation.walking.site import Site, SiteView
from pipeline.records.columns import aligned
from pipeline.records.intervals import wilson

Walker = Callable[[SiteView], list[int]]


class Outcome(NamedTuple):
    """The result of one query's walk."""

    query: str
    target: int
    hops: int  # of a shortest path
    path: list[int]
    looked_at: int | None  # None for a walk that failed to run
    found: bool


def score_walk(site: Site, query: Query, path: list[int], looked_at: int | None) -> Outcome:
    """Return a walk's outcome. It succeeds on the target, or on any page with the query's text."""
    found = bool(path) and (path[-1] == query.target or site.page_contains(path[-1], query.text))
    return Outcome(query.text, query.target, len(query.paths[0]) - 1, path, looked_at, found)


def walk_all(site: Site, queries: Iterable[Query], walker: Walker) -> list[Outcome]:
    """Run a walker on each query, and return the outcomes."""
    views = ((query, SiteView(site, query.text, query.root)) for query in queries)
    return [score_walk(site, query, walker(view), len(view.looked_at)) for query, view in views]


def success(outcomes: list[Outcome]) -> float:
    """Return the share of walks that found their page."""
    return fmean(outcome.found for outcome in outcomes)


def pages_looked_at(outcomes: list[Outcome]) -> float:
    """Return the mean number of pages that a walk looked at."""
    return fmean([o.looked_at for o in outcomes if o.looked_at is not None] or [0])


def interval(outcomes: list[Outcome]) -> tuple[float, float]:
    """Return the 95 % Wilson interval of the success rate.

    Queries from one page tend to fail together, which reduces the effective sample size.
    """
    share, errors = success(outcomes), dict.fromkeys((o.target for o in outcomes), 0.0)
    for outcome in outcomes:
        errors[outcome.target] += (outcome.found - share) / len(outcomes)
    spread, variance = share * (1 - share), sum(error**2 for error in errors.values())
    size = spread / max(variance, spread / len(outcomes)) if spread else len(errors)
    return wilson(share, size)


def score_table(outcomes: list[Outcome]) -> str:
    """Return a table of success and pages looked at, by the length of the shortest path."""
    groups = {
        str(hops): [outcome for outcome in outcomes if outcome.hops == hops]
        for hops in sorted({outcome.hops for outcome in outcomes})
    }
    lines = [["hops", "queries", "success", "95 % interval", "pages looked at"]]
    for name, own in (groups | {"all": outcomes}).items():
        span = "{:.1%} - {:.1%}".format(*interval(own))
        pages = pages_looked_at(own)
        lines.append([name, f"{len(own):,}", f"{success(own):.1%}", span, f"{pages:,.1f}"])
    return aligned(lines)
