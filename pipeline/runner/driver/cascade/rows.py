"""The rows that wait for a cascade's threshold: on disk, with a rank and a seeded order."""

import hashlib
import pickle
import struct
import threading
from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.records.row import PackedRow, Row
from pipeline.records.scratch import scratch_database

Place = tuple[float, int, int]  # what the ranking sorts by: minus the confidence, `tie`, `number`
_RANKING, _RANKED = "doubt, tie, number", "FROM rows WHERE doubt NOT NULL"


class WaitingRows:
    """Numbers the rows from 1, and gives them back in their trees."""

    def __init__(self, scratch: Path, seed: str) -> None:
        self._database, self._seed, self._trees = scratch_database(scratch), seed, 0
        self._sorting = threading.Lock()  # held by the slow queries, which are for a thread
        self._database.execute(
            "CREATE TABLE rows (number INTEGER PRIMARY KEY, tree, doubt, tie, draw, row BLOB)"
        )

    def add_tree(self, rows: list[Row], confidences: list[float | None]) -> None:
        """Add the rows from one input row. Those without a confidence are not ranked."""
        self._trees += 1
        for row, confidence in zip(rows, confidences, strict=True):
            # By content, so that the sample knows nothing of the input's order and outlasts an
            # edit. Ties are broken by another number, or the ranks would depend on the draws.
            name = ascii((self._seed, row.seed.content, row.position.key[1:]))
            tie, draw = struct.unpack_from("<qq", hashlib.sha256(name.encode()).digest())
            doubt = None if confidence is None else -confidence
            values = self._trees, doubt, tie, draw, pickle.dumps(row.pack())
            self._database.execute("INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?)", values)

    def draw(self, most: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the numbers and the ranks of up to `most` ranked rows, in a random order."""
        ranks = (
            f"SELECT number, draw, row_number() OVER (ORDER BY {_RANKING}) - 1 AS rank {_RANKED}"
        )
        query = f"SELECT number, rank FROM ({ranks}) ORDER BY draw, number LIMIT ?"
        with self._sorting:
            found = self._database.execute(query, [most])
            pairs = np.fromiter(chain.from_iterable(found), np.int64)
        return pairs[::2], pairs[1::2]

    def place_of(self, rank: int) -> Place:
        """Return where the row of this rank stands."""
        query = f"SELECT {_RANKING} {_RANKED} ORDER BY {_RANKING} LIMIT 1 OFFSET ?"
        with self._sorting:
            place: Place = self._database.execute(query, [rank]).fetchone()
        return place

    def get(self, number: int) -> Row:
        """Return a row."""
        [stored] = self._database.execute("SELECT row FROM rows WHERE number = ?", [number])
        return _unpacked(stored[0])

    def replace(self, number: int, row: PackedRow) -> None:
        """Store a row in the place of another."""
        self._database.execute(
            "UPDATE rows SET row = ? WHERE number = ?", [pickle.dumps(row), number]
        )

    def trees(self, last: Place | None) -> Iterator[list[tuple[Row, bool]]]:
        """Yield the trees in order, each row with whether it ranks no lower than `last`."""
        found = self._database.execute(f"SELECT tree, row, {_RANKING} FROM rows ORDER BY number")
        for _, tree in groupby(found, itemgetter(0)):
            yield [
                (_unpacked(row), bool(last and place[0] is not None and tuple(place) <= last))
                for _, row, *place in tree
            ]

    def close(self) -> None:
        """Close the file, and end a query that another thread is in."""
        self._database.interrupt()
        with self._sorting:
            self._database.close()


def _unpacked(stored: bytes) -> Row:
    row: PackedRow = pickle.loads(stored)
    return row.unpack()
