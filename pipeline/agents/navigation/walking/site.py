"""A built site, and the restricted view of it that an agent gets."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import h5py

from pipeline.agents.navigation import files
from pipeline.agents.navigation.build.site import Progress
from pipeline.agents.navigation.build.writers import create
from pipeline.agents.navigation.readers import Wiki
from pipeline.agents.navigation.walking import terms
from pipeline.agents.navigation.walking.derived_files import (
    CACHED_PAGES,
    check_file_format,
    log,
    require_pages,
)
from pipeline.errors import ConfigError
from pipeline.records.stored import file_digest, replacing

TERMS_FILE = "wiki_terms.hdf5"
T = TypeVar("T")


class Site:
    """A built site's pages and term index, read from disk. The index is built on first use."""

    def __init__(self, folder: Path, progress: Progress = lambda *_: None) -> None:
        self._progress = progress
        self.folder, self.wiki = folder, Wiki(folder / files.WIKI)
        self.digest = file_digest(folder / files.WIKI)
        self.links = lru_cache(CACHED_PAGES)(self._links)
        self.title = lru_cache(CACHED_PAGES)(self.wiki.get_article_title)
        self.terms = terms.Terms(self.derived_file(TERMS_FILE, terms.FORMAT, self._count_words))

    def _count_words(self, file: h5py.File) -> None:
        log.info("Counting the words of %s pages", f"{len(self.wiki):,}")
        pages = zip(self.wiki.get_title_iter(), self.wiki.get_text_iter(), strict=True)
        terms.write_terms(self.with_progress("words", map("\n".join, pages), len(self.wiki)), file)

    def with_progress(self, name: str, items: Iterable[T], total: int) -> Iterator[T]:
        """Yield the items, and show the progress."""
        for done, item in enumerate(items, 1):
            yield item
            self._progress(name, done, total)

    def _links(self, page: int) -> list[int]:
        links = list(dict.fromkeys(self.wiki.get_article_links(page)))
        return require_pages(links, len(self.wiki), self.wiki.path)

    def page_contains(self, page: int, query: str) -> bool:
        """Return whether a page has the query's text. This scores walks; no agent chooses by it."""
        return " ".join(query.split()) in " ".join(self.wiki.get_article_text(page).split())

    def _is_current(self, name: str, version: int, **settings: Any) -> bool:
        if not (path := self.folder / name).exists():
            return False
        try:
            with h5py.File(path, locking=False) as file:
                facts = dict(file.attrs)
        except OSError:
            raise ConfigError(f"{path} is damaged. Delete it, and it will be rebuilt.") from None
        check_file_format(path, facts, version)
        return all(facts.get(k) == v for k, v in {"site": self.digest, **settings}.items())

    def derived_file(
        self, name: str, version: int, write: Callable[[h5py.File], None], **settings: Any
    ) -> Path:
        """Return a cached file's path, after writing it if the pages or the settings changed."""
        path = self.folder / name
        if not self._is_current(name, version, **settings):
            with replacing(path) as draft, create(draft) as file:
                file.attrs.update(format=version, site=self.digest, **settings)
                write(file)
        return path


def open_site(folder: Path) -> Site:
    """Return a cached `Site`, which the rows of a run share until its pages change."""
    folder = folder.expanduser()
    path = folder / files.WIKI
    return _opened(folder, (path.resolve(), path.is_file() and path.stat().st_ctime_ns))


@lru_cache(4)
def _opened(folder: Path, _state: object) -> Site:
    return Site(folder)


class SiteView:
    """What one walk may read: the root, and the pages that entered pages link to."""

    def __init__(self, site: Site, query: str, root: int) -> None:
        self.query, self.root = query, root
        self.looked_at = {root}
        self._site, self._query_terms, self._in_reach = site, site.terms.query_terms(query), {root}

    def enter(self, page: int) -> list[int]:
        """Visit a page, and return its links, which may then be looked at."""
        self.look([page])
        links = self._site.links(page)
        self._in_reach.update(links)
        return links

    def look(self, pages: list[int]) -> None:
        """Count the pages as looked at. Every method that reads a page calls this first."""
        assert self._in_reach.issuperset(pages), "an agent looked past the links that it has seen"
        self.looked_at.update(pages)

    def match(self, pages: list[int]) -> terms.Matches:
        """Return how well each page matches the query."""
        self.look(pages)
        return self._site.terms.match(self._query_terms, pages)

    def sizes(self, pages: list[int]) -> list[Any]:
        """Return the pages' numbers of words, and their numbers of links."""
        self.look(pages)
        return [self._site.terms.lengths[pages], [len(self._site.links(p)) for p in pages]]

    def title(self, page: int) -> str:
        """Return a page's title."""
        self.look([page])
        return self._site.title(page)
