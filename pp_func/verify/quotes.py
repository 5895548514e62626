"""The scorer for a quotation that a model says it took from a text."""

import re
import unicodedata
from typing import Annotated

from pydantic import Field

from pipeline import Row, Score, scorer
from pipeline.errors import RowError
from pipeline.records.overlap import words_of
from pipeline.task.markers import FieldName
from pipeline.task.names import read_field

# What a faithful copy may lack: Markdown, quotation marks, and a hyphen that breaks a word.
_DECORATION = re.compile(r"[*_`#|\"'“”‘’«»\u00ad]|(?<=[^\W\d])[-‐](?:[ \t]*\n\s*)?(?=[^\W\d])")
_DASHES = str.maketrans("‐–—−", "----")
_PIECE = re.compile(r"\d+(?:[.,]\d+)+|\w+|\S")


@scorer
def quote(
    text: str,
    row: Row,
    *,
    source: Annotated[str, FieldName] = "text",
    words: Annotated[int, Field(ge=1)] = 4,
) -> Score:
    """Score 1 if the text stands in a source text.

    Case, spacing, Markdown, quotation marks and a closing full stop are ignored. Numbers and signs
    must be the same.

    Args:
        source: The field with the source.
        words: The fewest words that count as a quotation.
    """
    whole = read_field(row, source)
    if not isinstance(whole, str):
        raise RowError(f"{source} is not text, so nothing can be quoted from it")
    if len(words_of(text)) < words:
        return Score(0, f"The quotation has fewer than {words} words.")
    if _comparable(text).removeprefix(" . . .").rstrip(" .。") + " " not in _comparable(whole):
        return Score(0, "The quotation is not in the text. Copy it word for word.")
    return Score(1, "")


def _comparable(text: str) -> str:
    """Return words, numbers and signs with one space around each."""
    plain = _DECORATION.sub("", unicodedata.normalize("NFKC", text)).translate(_DASHES)
    pieces = (
        piece if piece[0].isdigit() and piece.isascii() else " ".join(words_of(piece)) or piece
        for piece in _PIECE.findall(plain)
    )
    return f" {' '.join(pieces)} "
