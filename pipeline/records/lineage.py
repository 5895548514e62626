"""What the runner knows about a row besides its data: its position, its seed and its open steps.

Ids may repeat or be changed by a function, so rows are never followed by their id.
"""

from typing import NamedTuple

Key = tuple[int, ...]
COUNTED = -1  # the `split_id` of a row made from rows that the step has counted already


class Position(NamedTuple):
    """Where a row stands in the output order, and which rows a group function gets with it."""

    key: Key = (0,)  # the input position, then the row's place in each fan-out
    fanouts: tuple[int, ...] = ()  # for each fan-out still open, the length of its parent's key

    @property
    def group(self) -> Key:
        """The key of the row whose fan-out made this one."""
        return self.key[: self.fanouts[-1] if self.fanouts else 1]

    def child(self, *index: int) -> "Position":
        """Return the position of a row in this one's fan-out. An only child needs no index."""
        return Position((*self.key, *index), (*self.fanouts, len(self.key)))


class Seed(NamedTuple):
    """What decides a row's samples and its `rng`, so that a rerun finds the same replies."""

    content: str = ""  # "HASH:N": the input row's content, and which of several equal rows it is
    rounds: tuple[int, ...] = ()  # the current round of each enclosing loop, from 1
    salt: int = 0  # continues `rng` after a row is replaced, or stored for a later segment

    @property
    def later_rounds(self) -> tuple[int, ...]:
        """The rounds without first ones at the end, so adding a loop keeps the stored replies."""
        return _without_trailing(self.rounds, 1)


class Visit(NamedTuple):
    """A row's stay in one step or block, which is counted once however the row splits in it."""

    step: str
    split_id: int | None = None  # shared by the parts of a row that has split during this visit
    skipped: bool = False  # the step's `when` was false
    measures: frozenset[str] = frozenset()  # those of the step that have counted the row


def sample_id(seed: Seed, position: Position) -> str:
    """Return what tells this row's samples from other rows'. It is part of the journal's format.

    A first child keeps the samples of its parent.
    """
    path = list(_without_trailing(position.key[1:], 0))
    return f"{seed.content}{path}{seed.later_rounds or ''}"


def _without_trailing(numbers: tuple[int, ...], value: int) -> tuple[int, ...]:
    while numbers and numbers[-1] == value:
        numbers = numbers[:-1]
    return numbers
