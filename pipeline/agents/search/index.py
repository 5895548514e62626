"""The local index: one SQLite file, with FTS5 over the sections of each document.

Format 1 lacks the sections' headings and their vectors, and is searched in the same way.
"""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

from pipeline.agents.search import text, vectors
from pipeline.agents.search.ranking import PassageRanker, Weights, varied
from pipeline.agents.search.result import Result
from pipeline.agents.search.sections import Section, joined
from pipeline.errors import RunError, need_extras
from pipeline.records.stored import check_format

FORMAT = 2
DEFAULT_INDEX = "index.db"
APPLICATION_ID = 0x53544D51  # "STMQ"
SECTION_BITS = 20  # a section's rowid is its document's id, then its own number
BUSY_SECONDS = 30
_FEWEST_SCORED, _MOST_SCORED = 2000, 6000
_CANDIDATES = 100  # sections, whose passages are then compared
_IDENTIFIER = 1.4  # a name such as work_mem counts as this many words
_PAIR = 0.4  # added for two of the query's words standing close
_BM25, _COSINE = 0.3, 2.0  # what the whole section adds to each passage's score

SCHEMA = (
    "CREATE TABLE documents (id INTEGER PRIMARY KEY, digest BLOB UNIQUE, title TEXT, url TEXT)",
    f"CREATE VIRTUAL TABLE sections USING fts5(title, body, heading, {text.TOKENIZER})",
    "CREATE TABLE vectors (section INTEGER PRIMARY KEY, vector BLOB)",
    "CREATE TABLE state (version TEXT, embedder TEXT, update_id BLOB)",
    "INSERT INTO state VALUES ('', NULL, NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_COUNT = "SELECT count(*) FROM sections WHERE sections MATCH ?"
_NAME = "SELECT title, url FROM documents WHERE id = ?"
_RANKED = """
    SELECT rowid, -bm25(sections, 2, 1, 2) AS score FROM sections
    WHERE sections MATCH ? AND +rowid IN (SELECT rowid FROM sections WHERE sections MATCH ?)
    ORDER BY score DESC LIMIT ?
"""


def check_index_format(db: sqlite3.Connection, path: Path) -> None:
    """Raise an error unless the database is a Stepmill index in a format that can be read."""
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise sqlite3.DatabaseError("it is not an index of Stepmill's")
    check_format(path, db.execute("PRAGMA user_version").fetchone()[0], FORMAT)


class Index:
    """The local search backend.

    Each search opens the file again, so that it sees updates and can run in any thread.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        remedy = f"Build one with: stepmill query index SOURCE --out {self.path}"
        if not self.path.is_file():
            raise RunError(f"there is no index {self.path}. {remedy}")
        uri = f"{self.path.absolute().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(uri, BUSY_SECONDS, uri=True)) as db:
                db.execute("BEGIN")  # all queries see one state
                check_index_format(db, self.path)
                yield db
        except sqlite3.Error as error:
            raise RunError(f"{self.path} can't be searched: {error}. {remedy}") from None

    def version(self) -> str:
        """Return a hash of the indexed documents, which keys the journalled searches."""
        with self._open() as db:
            version, embedder = _state(db)
        if embedder:
            need_extras(f"{self.path}, which has embeddings,", "local")
        return version

    def search(self, query: str, count: int, size: int) -> list[Result]:
        """Return the best passages, of which a document may give several."""
        if not (words := text.query_terms(query)):
            return []
        most = min(_CANDIDATES + count, 2**31)
        with self._open() as db:
            counts = {term: db.execute(_COUNT, [term]).fetchone()[0] for term in words}
            (total,) = db.execute("SELECT count(*) FROM sections_docsize").fetchone()
            weights = _weights(counts, total)
            bm25 = dict(db.execute(_RANKED, [" OR ".join(weights), _rarest(counts), most]))
            _, embedder = _state(db)
            cosines = vectors.nearest(db, embedder, query, bm25, most) if embedder else {}
            found = {number: _located(db, number) for number in bm25 | cosines}
        ranker = PassageRanker([(title, part) for title, _, part in found.values()], weights, size)
        scored, best = list[tuple[float, Result]](), max(bm25.values(), default=1)
        for number, (title, url, section) in found.items():
            whole = _BM25 * bm25.get(number, 0) / best + _COSINE * cosines.get(number, 0)
            scored += [
                (whole + score, {"site_name": title, "text_content": passage, "url": url})
                for passage, score in ranker.passages(title, section)
            ]
        return varied(scored, count)

    def page(self, url: str) -> str:
        """Return the whole text of the document that has this URL."""
        with self._open() as db:
            numbers = db.execute("SELECT id FROM documents WHERE url = ?", [url]).fetchall()
            return joined(part for (n,) in numbers for part in _sections(db, *section_span(n)))


def section_span(document: int) -> tuple[int, int]:
    """Return the first and the last rowid that a document's sections may have."""
    return document << SECTION_BITS, ((document + 1) << SECTION_BITS) - 1


def _state(db: sqlite3.Connection) -> tuple[str, str | None]:
    version, embedder, *_ = db.execute("SELECT *, NULL FROM state").fetchone()
    return version, embedder


def _sections(db: sqlite3.Connection, first: int, last: int) -> Iterator[Section]:
    rows = db.execute("SELECT *, '' FROM sections WHERE rowid BETWEEN ? AND ?", [first, last])
    return (Section(text.original(row[2]), text.original(row[1])) for row in rows)


def _located(db: sqlite3.Connection, section: int) -> tuple[str, str, Section]:
    title, url = db.execute(_NAME, [section >> SECTION_BITS]).fetchone()
    return title, url, next(_sections(db, section, section))


def _weights(counts: dict[str, int], total: int) -> Weights:
    """Weigh the query's words by rarity, to 1 in all, and add their pairs at a lower weight.

    The square root keeps a word that is rare by chance, such as "often", from deciding alone.
    """
    rarity = {
        term: math.sqrt(math.log(1 + total / n)) * (_IDENTIFIER if "_" in term else 1) if n else 0
        for term, n in counts.items()
    }
    weights = {term: value / (sum(rarity.values()) or 1) for term, value in rarity.items()}
    return weights | {
        text.near(first, second): _PAIR * min(weights[first], weights[second])
        for first, second in pairwise(weights)
    }


def _rarest(counts: dict[str, int]) -> str:
    """Return a query of the rarest terms, which limits the sections that are scored.

    Scoring takes most of the time, and a section with only common words would seldom win.
    """
    rare, sections = [], 0
    for term in sorted(counts, key=counts.__getitem__):
        if sections >= _FEWEST_SCORED and sections + counts[term] > _MOST_SCORED:
            break
        rare.append(term)
        sections += counts[term]
    return " OR ".join(rare)
