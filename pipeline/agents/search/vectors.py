"""The embeddings of an index's sections."""

import functools
import logging
import sqlite3
import threading
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pipeline.agents.embedder import Embedder, Vectors
from pipeline.agents.search.text import original

_BATCH = 2048
_KEPT_INDEXES = 4

load_embedder = functools.cache(Embedder)
_loaded: dict[bytes, tuple[NDArray[np.int64], Vectors]] = {}  # by the index's last update
_loading = threading.Lock()
log = logging.getLogger("stepmill")


def add_missing(db: sqlite3.Connection, embedder: str) -> None:
    """Store a vector for each section that has none."""
    missing = "FROM sections WHERE rowid NOT IN (SELECT section FROM vectors)"
    numbers = [number for (number,) in db.execute(f"SELECT rowid {missing}")]
    for start in range(0, len(numbers), _BATCH):
        log.info("Embedding sections: %s of %s are done.", f"{start:,}", f"{len(numbers):,}")
        batch = numbers[start : start + _BATCH]
        read = "SELECT title, heading, body FROM sections WHERE rowid = ?"
        texts = [original("\n".join(db.execute(read, [number]).fetchone())) for number in batch]
        rows = load_embedder(embedder).encode(texts).astype("<f2")
        db.executemany(
            "INSERT INTO vectors VALUES (?, ?)", zip(batch, map(bytes, rows), strict=True)
        )


def nearest(
    db: sqlite3.Connection, embedder: str, query: str, also: Iterable[int], count: int
) -> dict[int, float]:
    """Return the query's cosine with the `count` nearest sections, and with those in `also`.

    The vectors stay in memory until the index changes.
    """
    (key,) = db.execute("SELECT update_id FROM state").fetchone()
    with _loading:
        model = load_embedder(embedder)
        if key not in _loaded:
            if len(_loaded) == _KEPT_INDEXES:
                del _loaded[next(iter(_loaded))]
            rows = dict(db.execute("SELECT section, vector FROM vectors ORDER BY section"))
            flat = np.frombuffer(b"".join(rows.values()), "<f2").astype(np.float32)
            _loaded[key] = np.array(list(rows)), flat.reshape(len(rows), -1)
        numbers, matrix = _loaded[key]
    cosines = matrix @ model.encode([query])[0]
    chosen = [*np.argsort(-cosines, kind="stable")[:count], *np.searchsorted(numbers, list(also))]
    return {int(numbers[at]): float(cosines[at]) for at in chosen}
