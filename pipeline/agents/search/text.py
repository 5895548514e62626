"""Text as the index holds it, and queries as FTS5 takes them."""

import re

from pipeline.agents.text import LETTER, UNSPACED

TOKENIZER = "tokenize = 'porter unicode61 remove_diacritics 2'"
_GAP = "\x1f"  # FTS5 takes it for a space, and we take it out again
_MAX_TERMS = 32

_RUN = re.compile(f"[{UNSPACED}]+")
_WORD = re.compile(f"[{UNSPACED}]+|(?:(?![{UNSPACED}]){LETTER})+")
# They match nearly every section, which costs time and tells nothing.
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a about after also an and any are as at be been but by can could did do does for from had "
        "has have he her his how i if in into is it its many me more most much my no not of on one "
        "or other s she so some such than that the their them then there these they this those to "
        "was we were what when where which while who whom whose why will with would you your",
    )
)


def indexed(text: str) -> str:
    """Return text as the index stores it, with each CJK character as a token of its own."""
    return _RUN.sub(lambda run: f"{_GAP}{_GAP.join(run[0])}{_GAP}", text)


def original(text: str) -> str:
    """Undo `indexed`."""
    return text.replace(_GAP, "")


def query_terms(query: str) -> list[str]:
    """Return a query's informative words.

    Each is quoted, so that FTS5 reads no text as an operator. A common word counts if it is in
    capitals, as in NOT NULL.
    """
    words = []
    for word in _WORD.findall(query):
        if _RUN.match(word):
            words += [" ".join(word[at : at + 2]) for at in range(max(1, len(word) - 1))]
        else:
            words.append(word)
    kept = [w for w in words if w.lower() not in _COMMON or (w.isupper() and len(w) > 1)] or words
    return list(dict.fromkeys(f'"{word.lower()}"' for word in kept))[:_MAX_TERMS]


def near(first: str, second: str) -> str:
    """Return a term that matches where two others stand at most two words apart."""
    return f"NEAR({first} {second}, 2)"
