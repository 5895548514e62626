"""Blocks: the labelled pieces of text or media from which the page draws a row."""

import json
import re
from typing import Any

# label, style and text; then perhaps `turn` (of a trace), `chat` (the field that holds it),
# `thumb`, and `more` (characters left out)
Block = dict[str, Any]

_DATA_URL = re.compile(r"(data:[\w/+.-]{0,60};base64,)[A-Za-z0-9+/=]{200,}")
_ONE_LINE = 80


def block(label: str, value: Any, style: str = "data") -> Block:
    """Return a block that shows a value as text.

    The styles are data, set, prompt, reply, call, code, error, note, folded, shares and media.
    """
    return {"label": label[:200], "text": text_of(value), "style": style}


def text_of(value: Any) -> str:
    """Return a value as display text. JavaScript would round long integers and refuse NaN."""
    if not isinstance(value, str):
        line = json.dumps(value, ensure_ascii=False)
        value = line if len(line) <= _ONE_LINE else json.dumps(value, ensure_ascii=False, indent=2)
    text = _DATA_URL.sub(r"\1…", value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def media_blocks(kind: str, references: list[Any]) -> list[Block]:
    """Return a block for each media reference. `source` waits there for a thumbnail."""
    return [
        block(kind, reference, "media")
        | ({"source": reference} if kind == "images" and isinstance(reference, str) else {})
        for reference in references
    ]


def shortened(blocks: list[Block], characters: int, count: int) -> list[Block]:
    """Limit the number of blocks and the length of each, by cutting out the middle.

    The end is kept because it shows how a reply broke off.
    """
    if (extra := len(blocks) - count) > 0:
        gap = block("", f"{extra:,} more parts are left out of this page.", "note")
        blocks = [*blocks[: count - count // 4], gap, *blocks[len(blocks) - count // 4 :]]
    return [_shortened(one, characters) for one in blocks]


def _shortened(one: Block, characters: int) -> Block:
    text, tail = one["text"], characters // 4
    if len(text) <= characters:
        return dict(one)
    kept = {"text": text[: characters - tail], "tail": text[len(text) - tail :]}
    return one | kept | {"more": len(text) - characters}
