"""The tool that reads the page of a search result, one part at a time."""

import asyncio
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pipeline.agent_api.tools import Tool
from pipeline.agents.search.documents import read_document
from pipeline.agents.search.index import Index
from pipeline.agents.search.page import PageCleaner
from pipeline.agents.text import clean, words
from pipeline.media.download import Downloader
from pipeline.records.chunking import chunk_spans
from pipeline.records.readers import is_document


def page_tool(index: Index | None, timeout: float, *, allow_private: bool) -> Tool:
    """Return the tool that reads pages from the index, or without one from the web."""

    async def read_page(url: str, passage: str, part: int | None, size: int) -> dict[str, Any]:
        if index:
            text = await asyncio.to_thread(index.page, url)
        else:
            downloader = Downloader(timeout, allow_private=allow_private)
            try:
                data = await downloader.fetch(url)
            finally:
                await downloader.close()
            text = await asyncio.to_thread(_text_of, url, data)
        return await asyncio.to_thread(_part_of, text, passage, part, size)

    read_page.version = index.version() if index else "web"  # type: ignore[attr-defined]
    return read_page


def _text_of(url: str, data: bytes) -> str:
    ending = Path(urlsplit(url).path).suffix
    if data.startswith(b"%PDF"):
        ending = ".pdf"
    elif b"<html" in data[:2048].lower() or not is_document(Path(f"page{ending}")):
        ending = ".html"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"page{ending}")).write_bytes(data)
        return clean(read_document(path, PageCleaner())[1])


def _part_of(text: str, passage: str, part: int | None, size: int) -> dict[str, Any]:
    """Return a part of a page by its number from 1, or else the one that is most like `passage`."""
    parts = [text[start:end].strip() for start, end in chunk_spans(text, size, 0)]
    if part is None:
        sought = _word_pairs(passage)
        shared = [len(sought & _word_pairs(each)) for each in parts]
        part = shared.index(max(shared)) + 1 if parts else 1
    found = parts[part - 1] if 1 <= part <= len(parts) else ""
    return {"part": part, "parts": len(parts), "text": found}


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(words(text)))
