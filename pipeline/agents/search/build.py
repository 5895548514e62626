"""Build a search index, or update it from its source, in one transaction."""

import hashlib
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.agents.search import text, vectors
from pipeline.agents.search.documents import Document, documents
from pipeline.agents.search.index import (
    BUSY_SECONDS,
    FORMAT,
    SCHEMA,
    check_index_format,
    section_span,
)
from pipeline.agents.search.sections import sections
from pipeline.agents.text import clean
from pipeline.errors import ConfigError, RunError


class Changes(NamedTuple):
    """How many documents an index holds, and how many an update added and removed."""

    documents: int
    added: int  # a changed document is removed and added
    removed: int


def build_index(source: Path, path: Path, embedder: str | None = None) -> Changes:
    """Make the index at `path` hold exactly the documents of `source`.

    With an `embedder`, or if the index has one, each section also gets a vector.
    """
    existed = path.exists()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, BUSY_SECONDS, isolation_level=None)) as db:
            return _build(db, source, path, embedder)
    except BaseException as error:
        if not existed:
            with suppress(OSError):
                path.unlink()
        if type(error) is sqlite3.DatabaseError:
            raise ConfigError(f"{path} was left as it is: {error}. Name another --out.") from None
        if isinstance(error, sqlite3.Error | OSError):
            raise RunError(f"the index {path} can't be written: {error}.") from None
        raise


def _build(db: sqlite3.Connection, source: Path, path: Path, embedder: str | None) -> Changes:
    new = not db.execute("SELECT 1 FROM sqlite_master").fetchone()
    if not new:
        check_index_format(db, path)
    db.execute("PRAGMA journal_mode = WAL")  # so that searches go on meanwhile
    try:
        with db:
            db.execute("BEGIN IMMEDIATE")
            if db.execute("PRAGMA user_version").fetchone()[0] != FORMAT or new:
                # Format 1 has lost the documents' structure, so they are read again.
                for table in ("documents", "sections", "state"):
                    db.execute(f"DROP TABLE IF EXISTS {table}")
                for statement in SCHEMA:
                    db.execute(statement)
            return _update(db, source, embedder)
    finally:
        # Back to one file, which may lie in a read-only place. If a search has it open, WAL stays.
        with suppress(sqlite3.OperationalError):
            db.execute("PRAGMA journal_mode = DELETE")


def _update(db: sqlite3.Connection, source: Path, embedder: str | None) -> Changes:
    (former,) = db.execute("SELECT embedder FROM state").fetchone()
    if (embedder := embedder or former) != former:
        vectors.load_embedder(embedder)  # a wrong name shows before the documents are read
        db.execute("DELETE FROM vectors")
    gone = dict(db.execute("SELECT digest, id FROM documents"))
    kept, added = set[bytes](), 0
    for document in documents(source):
        if document.digest in kept:
            continue
        if gone.pop(document.digest, None) is None:
            if not _add(db, document):
                continue
            added += 1
        kept.add(document.digest)
    if not kept:
        raise ConfigError(
            f"{source}: there is no text to index. Name a folder of HTML, Markdown, text, PDF or "
            'DOCX files, or a JSONL file whose rows have "text".'
        )
    for number in gone.values():
        for table in ("sections", "vectors"):
            db.execute(f"DELETE FROM {table} WHERE rowid BETWEEN ? AND ?", section_span(number))
        db.execute("DELETE FROM documents WHERE id = ?", [number])
    if added == len(kept):  # one segment is searched faster; after a small update it isn't worth it
        db.execute("INSERT INTO sections (sections) VALUES ('optimize')")
    if embedder:
        vectors.add_missing(db, embedder)
    version = hashlib.sha256(f"{FORMAT} {embedder}".encode() + b"".join(sorted(kept))).hexdigest()
    db.execute(
        "UPDATE state SET (version, embedder, update_id) = (?, ?, randomblob(16))",
        [version, embedder],
    )
    return Changes(len(kept), added, len(gone))


def _add(db: sqlite3.Connection, document: Document) -> bool:
    title, body = map(clean, document.read())
    if not body.strip():
        return False
    values = document.digest, title, clean(document.url)
    number = db.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?)", values).lastrowid or 0
    first, last = section_span(number)
    for rowid, part in enumerate(sections(body), first):
        if rowid > last:
            raise ConfigError(f"{document.url}: it has too many sections. Cut it into several.")
        db.execute(
            "INSERT INTO sections (rowid, title, body, heading) VALUES (?, ?, ?, ?)",
            [rowid, *map(text.indexed, (title, part.text, part.heading))],
        )
    return True
