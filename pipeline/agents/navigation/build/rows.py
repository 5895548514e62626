"""A site given as rows of `{title, text, links}`."""

from pathlib import Path

from pipeline.agents.navigation.build.site import ABSENT, Page, PageResult, Progress, is_category
from pipeline.agents.navigation.build.store import PageStore
from pipeline.errors import ConfigError
from pipeline.records.readers import numbered_rows
from pipeline.records.row import Record

_SHAPE = 'Write it as {"title": "...", "text": "...", "links": ["another title"]}.'


class RowsSite:
    """A `Site` in a file of rows. A key is a page's title."""

    def __init__(self, path: Path, store: PageStore, progress: Progress) -> None:
        self._store, line = store, 0
        for line, row in numbered_rows(path):
            page = _page(row, f"{path}:{line}")
            if not store.add(page.title, page) and store.get(page.title) != page:
                raise ConfigError(
                    f'{path}:{line}: an earlier row has the title "{page.title}" too. '
                    "Links name pages by title, so give each its own."
                )
            progress("read", line, line)
        if not line:
            raise ConfigError(f"{path}: it has no rows.")

    def start(self, root: str) -> str:
        """Return the root's title as it is."""
        return root

    def get(self, key: str) -> PageResult:
        """Return the page with this title."""
        return self._store.get(key) or ABSENT

    def some_keys(self) -> list[str]:
        """Return some of the titles."""
        return self._store.some_keys()


def _page(row: Record, place: str) -> Page:
    title, text, links = row.get("title"), row.get("text"), row.get("links")
    links = [] if links is None else links
    if not isinstance(title, str) or not isinstance(text, str):
        field = "text" if isinstance(title, str) else "title"
        raise ConfigError(f'{place}: the row has no string "{field}". {_SHAPE}')
    if not isinstance(links, list) or not all(isinstance(link, str) for link in links):
        raise ConfigError(f'{place}: "links" is not a list of titles. {_SHAPE}')
    return Page(title, text, links, is_category(title))
