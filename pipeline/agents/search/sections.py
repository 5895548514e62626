"""Cut a document's Markdown into sections, along its headings, definition lists and tables."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest
from typing import NamedTuple

from pipeline.records.chunking import chunk_spans

BETWEEN_HEADINGS = " > "
_SECTION_CHARS, _HEADING_CHARS = 1500, 300
_PART = re.compile(
    r"^(?:(?P<fence>`{3,}|~{3,})[^\n`]*\n(?s:.*?)(?:^(?P=fence)|\Z)"
    rf"|(?P<marks>#{{1,6}}) (?P<heading>.{{1,{_HEADING_CHARS}}})$"
    rf"|(?P<underlined>\w.{{,{_HEADING_CHARS}}})\n(?P<line>[-=~^*])(?P=line){{2,}}$"
    rf"|(?P<term>\S.{{,{_HEADING_CHARS * 3}}})\n:   (?P<meaning>.*(?:\n+[: ]   .*)*)"
    r"|(?P<header>\|.*)\n\|[-:| ]+(?P<rows>(?:\n\|.*)+))",
    re.MULTILINE,
)
_INDENT = re.compile(r"(?<=\n)[: ]   ")
_CELL_END = re.compile(r"(?<!\\)\|")
_FENCE_LINE = re.compile(r"^ *`{3,}\w*$", re.MULTILINE)


class Section(NamedTuple):
    """A part of a document that is about one thing, and the headings above it, outermost first."""

    heading: str
    text: str


def sections(markdown: str) -> Iterator[Section]:
    """Yield the text under each heading, each definition and each table row; long ones in parts."""
    for headings, whole in _parts("\n".join(map(str.rstrip, markdown.splitlines())), ()):
        text = _FENCE_LINE.sub("", whole).strip()
        for start, end in chunk_spans(text, _SECTION_CHARS, 0) if text else [(0, 0)]:
            yield Section(BETWEEN_HEADINGS.join(headings), text[start:end].strip())


def joined(parts: Iterable[Section]) -> str:
    """Return sections as one text to read, with each heading above its own."""
    blocks = []
    for heading, group in groupby(parts, lambda part: part.heading):
        blocks += [heading and f"# {heading}", *(part.text for part in group)]
    return "\n\n".join(filter(None, blocks))


def _parts(text: str, outer: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    levels: dict[int, str] = {}
    headings, start, is_bare = outer, 0, False  # bare: nothing has stood under the last heading
    for found in _PART.finditer(text):
        if found["fence"]:
            continue
        heading = found["heading"] or found["underlined"]
        level = len(found["marks"] or "") or "=-~^*".find(found["line"] or "=") + 1
        before, start = text[start : found.start()].strip(), found.end()
        if before or (is_bare and heading and level <= max(levels)):
            yield headings, before
        is_bare = bool(heading)
        if heading:
            levels = {n: name for n, name in levels.items() if n < level} | {level: heading}
            headings = (*outer, *levels.values())
        elif found["term"]:
            yield from _parts(_INDENT.sub("", found["meaning"]), (*headings, found["term"]))
        else:
            for row in found["rows"].strip().split("\n"):
                yield headings, _row(_cells(found["header"]), _cells(row))
    if (rest := text[start:].strip()) or is_bare:
        yield headings, rest


def _cells(row: str) -> list[str]:
    return [cell.strip().replace("\\|", "|") for cell in _CELL_END.split(row.strip().strip("|"))]


def _row(header: list[str], cells: list[str]) -> str:
    if len(header) <= 2:  # the first row may be just another name and value
        return f"{' | '.join(header)}\n{' | '.join(cells)}"
    pairs = zip_longest(header, cells, fillvalue="")
    return " | ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell)
