"""Choose a section's best passages for a query, and score what the reader would be shown."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from pipeline.agents.search.result import Result
from pipeline.agents.search.sections import BETWEEN_HEADINGS, Section
from pipeline.agents.search.text import TOKENIZER, indexed
from pipeline.agents.text import clip, words

Weights = dict[str, float]  # by a query's term
_SENTENCE = re.compile(r"(?<=[.!?] )|(?<=[。！？])|(?<=[^:]\n)")  # a colon leads on
# A query's words weigh 1 in all. The rest are shares of a term's weight, or of a score.
_OTHER_FORM = 0.6  # for a word with another ending, or inside an identifier
_OTHER_NAME = 0.3  # for work_mem in maintenance_work_mem
_IN_SENTENCE = 0.5  # added for the terms that meet in one sentence
_IN_HEADING = 0.45  # added for those in the section's own heading
_LATE = 0.3  # lost by a sentence at a passage's end, since what follows it is cut off
_AT_START = 0.05  # added for a section's opening
_OWN = 0.3  # of a later passage's score. The rest is from the one before, which it may answer
_REPEATED = 0.5  # lost by a passage that has the same words as a better one
_CONSIDERED = 8  # passages for each result


class PassageRanker:
    """Scores runs of sentences by the weights of the query's terms that they hold."""

    def __init__(self, found: list[tuple[str, Section]], weights: Weights, size: int) -> None:
        self._size = size
        self._sentences = {section: _sentences(section.text, size * 3 // 4) for _, section in found}
        texts = {part for parts in self._sentences.values() for part in parts}
        for title, section in found:
            texts |= {title, section.heading, _own_heading(title, section)}
        self._held = _terms_in(list(texts), weights)

    def passages(self, title: str, section: Section) -> Iterator[tuple[str, float]]:
        """Yield the section's best passage, then those that follow it, with their scores."""
        parts, heading, held = self._sentences[section], _own_heading(title, section), self._held
        label = f"{clip(heading, self._size // 4)}\n" if heading else ""
        room = max(1, self._size - len(label))
        named = _merged(held[title], held[section.heading])

        def end_of(start: int) -> int:
            end, length = start + 1, len(parts[start])
            while end < len(parts) and (length := length + len(parts[end])) <= room:
                end += 1
            return end

        def score(start: int) -> float:
            seen, best, length = named, 0.0, 0
            for part in parts[start : end_of(start)]:
                seen = _merged(seen, held[part])
                together = sum(_merged(named, held[part]).values())
                best = max(best, together * (1 - _LATE * length / room))
                length += len(part)
            return sum(seen.values()) + _IN_SENTENCE * best + _AT_START * (start == 0)

        scores = [score(start) for start in range(len(parts))]
        best, bonus = max(scores), _IN_HEADING * sum(held[heading].values())
        start = scores.index(best)
        while start and end_of(start - 1) == len(parts):  # fill the room that is left
            start -= 1
        value = best
        while start < len(parts):
            yield clip((label + "".join(parts[start:])).strip(), self._size), value + bonus
            if (start := end_of(start)) < len(parts):
                value = (1 - _OWN) * value + _OWN * scores[start]


def varied(scored: list[tuple[float, Result]], count: int) -> list[Result]:
    """Return the best results, after marking down those that repeat a better one."""
    left = sorted(scored, key=lambda pair: -pair[0])[: count * _CONSIDERED]
    said = [set(words(result["text_content"])) for _, result in left]
    alike, chosen = dict.fromkeys(range(len(left)), 0.0), list[Result]()
    while alike and len(chosen) < count:
        best = max(alike, key=lambda at: left[at][0] * (1 - _REPEATED * alike[at] ** 2))
        chosen.append(left[best][1])
        del alike[best]
        for at, value in alike.items():
            alike[at] = max(value, len(said[at] & said[best]) / (len(said[at] | said[best]) or 1))
    return chosen


def _merged(first: Weights, second: Weights) -> Weights:
    return first | {term: max(weight, first.get(term, 0)) for term, weight in second.items()}


def _own_heading(title: str, section: Section) -> str:
    """Return the innermost heading, unless it only repeats the title."""
    heading = " ".join(section.heading.rpartition(BETWEEN_HEADINGS)[2].split())
    return "" if heading == title else heading


def _sentences(text: str, longest: int) -> list[str]:
    lines = (" ".join(line.split()) for line in text.splitlines())
    parts = _SENTENCE.split("\n".join(filter(None, lines)))
    most = min(max(1, longest), 2**16)
    piece = re.compile(rf".{{1,{most}}}(?:\s|\Z)|.{{1,{most}}}", re.DOTALL)
    return [short for part in parts for short in piece.findall(part)] or [""]


def _terms_in(texts: list[str], weights: Weights) -> dict[str, Weights]:
    """Find the terms in each text with FTS5, which stems them as the index does."""
    held: dict[str, Weights] = {text: {} for text in texts}
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE texts USING fts5(text, content = '', {TOKENIZER})")
        rows = enumerate(map(indexed, texts))
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", rows)
        for term, weight in weights.items():
            other = _OTHER_NAME if "_" in term else _OTHER_FORM
            word = re.escape(term.strip('"').removesuffix("s"))
            exact = re.compile(rf"\b{word}(?:e?s)?\b", re.IGNORECASE)
            for (at,) in db.execute("SELECT rowid FROM texts WHERE texts MATCH ?", [term]):
                is_exact = " " in term or exact.search(texts[at])  # a pair has no other form
                held[texts[at]][term] = weight if is_exact else weight * other
    return held
