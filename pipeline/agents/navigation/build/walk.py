"""Number a site's pages breadth first, and record the shortest paths to each."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from pipeline.agents.navigation.build.site import (
    ABSENT,
    Gone,
    Moved,
    Page,
    PageResult,
    Progress,
    Site,
)
from pipeline.agents.text import clean
from pipeline.errors import ConfigError, nearest
from pipeline.records.scratch import SpillDict

MAX_LINKS, MAX_PATHS, MAX_REDIRECTS = 300, 5, 10
MAX_DEPTH = 64  # ends the chains that a site makes up as it goes, such as a calendar's


class BreadthFirstWalk:
    """Traverses a site from its root. The queue of unvisited pages spills to disk."""

    def __init__(
        self, site: Site, max_pages: int | None, scratch: Path, progress: Progress
    ) -> None:
        self._site, self._max_pages, self._progress = site, max_pages, progress
        self._waiting = SpillDict[Page](scratch)
        self._known: dict[str, int | Gone] = {}
        self._titles: set[str] = set()
        self._parents: list[list[int]] = []
        self.depths: list[int] = []

    def pages(self, root: str) -> Iterator[tuple[Page, list[int]]]:
        """Yield each page with the rows that it links to, in the order of their rows."""
        with closing(self._waiting):
            if isinstance(found := self._row(start := self._site.start(root), 0), Gone):
                hint = nearest(start, self._site.some_keys()) if found == ABSENT else ""
                raise ConfigError(f'the root "{root}" can\'t be used: {found.why}.{hint}')
            for row, depth in enumerate(self.depths):  # it grows meanwhile
                page = self._waiting.take(row)
                assert page
                yield page, self._links(row, page, depth + 1)

    def _links(self, row: int, page: Page, depth: int) -> list[int]:
        links: dict[int, None] = {}
        for key in page.links:
            link = self._row(key, depth)
            self._progress("pages", row, len(self.depths))
            if isinstance(link, int) and link != row and link not in links:
                links[link] = None
                if self.depths[link] == depth and len(self._parents[link]) < MAX_PATHS:
                    self._parents[link].append(row)
                if len(links) == MAX_LINKS:
                    break
        return list(links)

    def _row(self, link: str, depth: int) -> int | Gone:
        key = link
        for _ in range(MAX_REDIRECTS + 1):
            if key not in self._known:
                found = self._get(key, depth)
                if isinstance(found, Moved):
                    key = found.to
                    continue
                self._known[key] = (
                    found if isinstance(found, Gone) else self._add(key, found, depth)
                )
            if isinstance(row := self._known[key], int):
                self._known[link] = row
            return row
        return self._known.setdefault(link, Gone("its redirects don't end"))

    def _get(self, key: str, depth: int) -> PageResult:
        if len(self.depths) == self._max_pages:
            return Gone(f"--max-pages {self._max_pages} was reached")
        if depth > MAX_DEPTH:
            return Gone(f"it is more than {MAX_DEPTH} hops from the root")
        return self._site.get(key)

    def _add(self, key: str, page: Page, depth: int) -> int:
        row, title = len(self.depths), clean(page.title)
        while title in self._titles:  # `get_titles_pos` finds a page by its title
            title = f"{title} ({clean(key)})"
        self._titles.add(title)
        page = page._replace(title=title, text=clean(page.text))
        self._waiting.put(row, page, len(page.text) + 80 * len(page.links))
        self._parents.append([])
        self.depths.append(depth)
        return row

    def paths(self, row: int) -> list[list[int]]:
        """Return up to `MAX_PATHS` shortest paths from the root to a page."""
        return list(islice(self._paths(row), MAX_PATHS))

    def _paths(self, row: int) -> Iterator[list[int]]:
        if row == 0:
            yield [0]
        for parent in self._parents[row]:
            yield from ([*path, row] for path in self._paths(parent))

    def keys(self) -> dict[int, list[str]]:
        """Return the keys that lead to each row, its own first."""
        keys: dict[int, list[str]] = {}
        for key, row in self._known.items():
            if isinstance(row, int):
                keys.setdefault(row, []).append(key)
        return keys

    def left_out(self) -> Counter[str]:
        """Count the link targets that were not kept, by cause."""
        return Counter(found.why for found in self._known.values() if isinstance(found, Gone))
