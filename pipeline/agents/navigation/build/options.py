"""The options of `stepmill nav build`."""

from pathlib import Path
from typing import NamedTuple

CRAWLED_PAGES = 10_000  # a server can make up pages without end
MAX_DELAY = 3600


class Options(NamedTuple):
    """A build's source, output folder and settings, named as its flags are."""

    source: str
    root: str
    out: Path
    hops: tuple[int, ...] = (2, 4, 8)
    sentences: int = 4
    seed: int = 0
    parser: str | None = None
    max_pages: int | None = None
    delay: float = 0.25
    fresh: bool = False
    served_at: str | None = None

    @property
    def crawls(self) -> bool:
        """Whether the source is a URL to crawl."""
        return not self.parser and self.source.lower().startswith(("http://", "https://"))

    @property
    def page_limit(self) -> int | None:
        """The most pages to keep, or None for all."""
        return self.max_pages or (CRAWLED_PAGES if self.crawls else None)
