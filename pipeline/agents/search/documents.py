"""Read what is to be indexed, as Markdown: a folder of documents, or a file of rows."""

import hashlib
import json
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from pipeline.agents.search.page import PageCleaner
from pipeline.errors import ConfigError
from pipeline.records.readers import BadLine, is_document, numbered_rows, read_rows
from pipeline.records.readers.document_rows import read_html
from pipeline.records.readers.html_markdown import to_markdown
from pipeline.records.readers.text_file import file_ending

_NAMED = 5  # documents, in a warning about many
_markdown = MarkdownIt("commonmark").enable("table")

log = logging.getLogger("stepmill")


class Document(NamedTuple):
    """A document to index. Its digest tells whether it changed, without parsing it."""

    url: str
    digest: bytes
    read: Callable[[], tuple[str, str]]  # the title and the text; not called for a known digest


def documents(source: Path) -> Iterator[Document]:
    """Yield the documents of a folder, of one document's file, or of a file of rows."""
    if not source.exists():
        raise ConfigError(f"{source}: there is no such folder or file.")
    shortened = list[str]()  # filled as the caller reads the documents
    if source.is_dir():
        yield from _folder(source, shortened)
    elif is_document(source):
        yield _file(source, source.name, shortened)
    else:
        yield from _rows(source)
    if shortened:
        log.warning(
            "%s: lists that are mostly links were taken for tables of contents, and left out of "
            "%s of the documents read, as in %s. To index such a list, put a sentence before it.",
            source,
            f"{len(shortened):,}",
            ", ".join(shortened[:_NAMED]),
        )


def _folder(source: Path, shortened: list[str]) -> Iterator[Document]:
    left = Counter[str]()
    for folder, inner, names in os.walk(source, onerror=_unreadable):
        for path in (Path(folder, name) for name in sorted(inner + names)):
            if path.name.startswith((".", "~$")):  # the latter is Word's lock
                left["hidden"] += 1
            elif path.is_file() and is_document(path):
                yield _file(path, path.relative_to(source).as_posix(), shortened)
            elif not path.is_dir():
                left[path.suffix.lower() or "with no ending"] += 1
            elif path.is_symlink():
                left["linked folder"] += 1
        inner[:] = sorted(name for name in inner if not name.startswith("."))
    if left:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in left.most_common())
        log.warning("%s: only its documents are indexed, and not: %s.", source, kinds)


def _unreadable(error: OSError) -> None:
    raise ConfigError(f"{error.filename}: it can't be read: {error.strerror}.")


def _file(path: Path, url: str, shortened: list[str]) -> Document:
    try:
        data = path.read_bytes()
    except OSError as error:
        _unreadable(error)
    digest = hashlib.sha256(os.fsencode(url) + b"\0" + data).digest()

    def read() -> tuple[str, str]:
        title, text = read_document(path, cleaner := PageCleaner())
        if text and cleaner.dropped_links:
            shortened.append(url)
        return title, text

    return Document(url, digest, read)


def read_document(path: Path, cleaner: PageCleaner) -> tuple[str, str]:
    """Return a file's title and its text as Markdown, and warn of what can't be read."""
    ending, texts = file_ending(path), []
    for line, row in read_html(path, cleaner) if "htm" in ending else read_rows(path):
        if isinstance(row, BadLine):
            log.warning("%s:%d: left out: %s", path, line, cleaner.refusal or row.error)
        elif row.get("source") != str(path):  # JSON rows, under a document's ending
            texts.append(json.dumps(row, ensure_ascii=False))
        elif ending in ("md", "markdown"):
            try:
                texts.append(to_markdown(_markdown.render(row["text"]), cleaner))
            except RecursionError:  # its HTML is nested too deeply
                texts.append(row["text"])
            if not texts[-1]:
                log.warning("%s: left out: %s", path, cleaner.refusal or "it shows no text.")
        elif row["text"]:
            texts.append(f"# Page {line}\n{row['text']}" if "page" in row else row["text"])
    return cleaner.title or path.stem, "\n\n".join(texts)


def _rows(path: Path) -> Iterator[Document]:
    for line, row in numbered_rows(path):
        if not isinstance(text := row.get("text"), str):
            raise ConfigError(
                f'{path}:{line}: the row has no "text". Write it as {{"title": "...", '
                f'"text": "...", "url": "..."}}. Its fields are: {", ".join(list(row)[:20])}.'
            )
        names = (row.get(key) for key in ("url", "path", "id", "title"))
        url = str(next((name for name in names if name not in (None, "")), f"{path.name}:{line}"))
        title = str(row.get("title") or url)
        digest = hashlib.sha256(json.dumps([url, title, text]).encode()).digest()
        yield Document(url, digest, partial(_as_given, title, text))


def _as_given(title: str, text: str) -> tuple[str, str]:
    return title, text
