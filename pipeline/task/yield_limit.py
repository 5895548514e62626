"""Bound the rows, and the memory, that a function which yields without end can make."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.errors import RowError

MAX_YIELDS = 100_000  # for one call of a row or group function
_MANY_YIELDS, _WAIT_SECONDS = 5_000, 5


class _Turn:
    """Large fan-outs take turns, since endless ones in all threads would fill the memory."""

    def __init__(self) -> None:
        self.lock, self.yields = threading.Lock(), 0

    def take(self) -> bool:
        """Wait for the turn. False if the call that has it is slow, and not worth waiting for."""
        before = self.yields
        while not self.lock.acquire(timeout=_WAIT_SECONDS):
            if self.yields - before < _MANY_YIELDS / 10:
                return False
            before = self.yields
        return True


_turn = _Turn()


def limit_yields(rows: Iterable[Any], function: str) -> Iterator[Any]:
    """Pass on what a function yields, and raise RowError past `MAX_YIELDS`."""
    has_turn = False
    try:
        for count, row in enumerate(rows):
            if count == MAX_YIELDS:
                raise RowError(
                    f"{function} yielded more than {MAX_YIELDS:,} rows in one call. "
                    "If that is meant, return them as a list."
                )
            if has_turn:
                _turn.yields += 1
            elif count == _MANY_YIELDS:
                has_turn = _turn.take()
            yield row
    finally:
        if has_turn:
            _turn.lock.release()
