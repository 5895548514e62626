"""`Row`: the user's data and each step's reply, as functions get them."""

import json
import os
import random
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pipeline.errors import Drop, RowError, TaskMistake, explain
from pipeline.records.codec import Text, joined, size_of, to_line
from pipeline.records.lineage import Position, Seed, Visit
from pipeline.records.remote import remote_places
from pipeline.records.values import as_list, clone, field_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MEDIA = ("images", "videos", "audios")
LISTS = ("query_items", *MEDIA)
# With several samples, these parts of a history entry are lists.
SAMPLED = frozenset(
    (
        *("response", "finish_reason", "reasoning", "logprobs", "parsed", "tool_calls"),
        *("score", "feedback", "answer"),
    )
)
UNANSWERED = "unanswered_prompt"  # in the record of a row that ended without its step's reply
_FIELDS = frozenset(("history", "user_data", *LISTS))

Record = dict[str, Any]
_NO_POSITION, _NO_SEED = Position(), Seed()
_NO_VECTORS: Mapping[str, bytes] = {}


class RowContext(NamedTuple):
    """What a row's methods need from the run, while a function has the row."""

    media_roots: list[Path]
    emitted: list[tuple[str, bytes]]  # the file names and lines given to `emit`
    known_names: frozenset[str] = frozenset()  # see `Task.known_names`
    on_drop: "Callable[[Row, Drop | RowError], None] | None" = None  # in a stream function
    number: int = -1  # the row's place among those that a stream function was given
    save_dir: Path = Path()  # for files that are made from the row's media
    # In a row function: unit vectors for other texts, from the model of an `AskedStep`.
    embed: "Callable[[str, Sequence[str]], NDArray[np.float32]] | None" = None
    own_steps: frozenset[str] = frozenset()  # the others in a row's history are an earlier task's


def is_record(value: Record) -> bool:
    """Whether this is a line of a step file, and not a plain row."""
    return isinstance(value.get("history"), dict) and isinstance(value.get("user_data"), dict)


def _latest_response(history: Record) -> Record:
    """A step that embeds or scores has no response, so it is passed over, but for its score."""
    kept: Record = {}
    for step, entry in reversed(history.items()):
        if not isinstance(entry, dict):
            return {step: entry, **kept}
        if "response" in entry or not entry.keys() & {"dimensions", "score"}:
            return {step: {"response": entry.get("response")}, **kept}
        if "score" in entry:
            kept = {step: {"score": entry["score"]}, **kept}
    return kept


class Row:
    """A record: the user's data, each step's reply, and what the next prompt is given."""

    __slots__ = (
        "_rng",
        "audios",
        "context",
        "extra",
        "history",
        "images",
        "position",
        "query_items",
        "seed",
        "shared",
        "step",
        "unanswered",
        "user_data",
        "vectors",
        "videos",
        "visits",
    )

    def __init__(self, user_data: Record, history: Record | None = None) -> None:
        self.user_data = user_data
        self.history: Record = history or {}
        self.query_items: list[Any] = []
        self.images: list[Any] = []
        self.videos: list[Any] = []
        self.audios: list[Any] = []
        self.extra: Record = {}  # keys that a file function added to the record
        self.vectors = _NO_VECTORS  # by embed step, as float32. Copies share it, so it is replaced
        self.step = ""
        self.unanswered: Record | None = None  # this step's prompt, until it has a reply
        self.position, self.seed = _NO_POSITION, _NO_SEED
        self.visits: tuple[Visit, ...] = ()  # the blocks that it is in, then its step
        self._rng: random.Random | None = None
        self.context: RowContext | None = None
        self.shared: Sequence[tuple[Any, Any]] = ()  # holders and keys; see `SharedValues`

    def __repr__(self) -> str:
        return f"Row({self.user_data!r})"

    @property
    def response(self) -> Any:
        """This step's reply: a list with `n` > 1, and None in a step with no model."""
        return self._reply("response")

    @response.setter
    def response(self, value: Any) -> None:
        self.history.setdefault(self.step, {})["response"] = value

    @property
    def reasoning(self) -> Any:
        """The thinking that came before this step's reply, if any."""
        return self._reply("reasoning")

    @property
    def finish_reason(self) -> Any:
        """Why this step's reply ended: `stop`, or `length` if it was cut."""
        return self._reply("finish_reason")

    @property
    def parsed(self) -> Any:
        """The reply's JSON value, in a step with a schema."""
        return self._reply("parsed")

    @property
    def tool_calls(self) -> Any:
        """The tools that this step's reply calls, if any."""
        return self._reply("tool_calls")

    def vector(self, step: str | None = None) -> "NDArray[np.float32]":
        """Return the vector that a step with `kind: embed` gave this row; by default this step."""
        import numpy as np

        if (packed := self.vectors.get(step := step or self.step)) is not None:
            return np.frombuffer(packed, "<f4").copy()
        raise RowError(
            f'the row has no vector from step "{step}". Only a step of this task with kind: embed '
            "gives one, to the rows that it does not skip and to their copies."
        )

    def _reply(self, field: str) -> Any:
        entry = self.history.get(self.step)
        return entry.get(field) if isinstance(entry, dict) else None

    @property
    def rng(self) -> random.Random:
        """A random generator seeded from the row, step and round, so reruns hit the cache."""
        if self._rng is None:
            seed = self.seed
            parts = (seed.content, self.position.key[1:], self.step, seed.salt, *seed.later_rounds)
            self._rng = random.Random(ascii(parts))
        return self._rng

    @property
    def input_images(self) -> list[Any]:
        """The row's `images` field, or its `image`, as a new list."""
        data = self.user_data
        return list(
            as_list(
                data.get("images") or field_of(data, "image") or field_of(data, "images") or None
            )
        )

    def require_images(self) -> list[Any]:
        """As `input_images`, but a row with none fails."""
        if images := self.input_images:
            return images
        fields = ", ".join(map(str, self.user_data))
        raise RowError(f'the row has no "image" or "images". Its fields are: {fields}')

    def copy(self) -> Self:
        """Return a row that can be changed without changing this one."""
        twin = type(self)(clone(self.user_data), clone(self.history))
        for name in (*LISTS, "extra"):
            setattr(twin, name, clone(getattr(self, name)))
        twin.step, twin.position = self.step, self.position
        twin.seed, twin.visits, twin.vectors = self.seed, self.visits, self.vectors
        twin._rng, twin.context = self.rng, self.context
        return twin

    def emit(self, name: str, value: Any) -> None:
        """Add `value` as a JSON line to the file `name` in `save_dir`, in input order."""
        if not name or name.startswith(".") or "/" in name or not name.isprintable():
            raise TaskMistake(f'row.emit takes a plain file name such as "a.jsonl", not {name!r}')
        if self.context is None:
            raise TaskMistake("only a row that the function was given, or a copy of one, can emit")
        self.context.emitted.append((name, to_line(value)))

    def media_path(self, path: str) -> str:
        """Return where a relative media path leads, as the runner finds it. A URL is unchanged."""
        if "://" in path or path.startswith("data:"):
            return path
        roots = self.context.media_roots if self.context else [Path.cwd()]
        local = (root for root in roots if isinstance(root, Path))
        places = [os.path.abspath(root / os.path.expanduser(path)) for root in local]
        if found := next(filter(os.path.exists, places), None):
            return found
        if not (urls := remote_places(path, roots)):
            return places[0]
        # The last one costs no request.
        return str(next((url for url in urls[:-1] if url.is_file()), urls[-1]))

    def drop(self, reason: str | Exception) -> None:
        """In a stream function, say why this row won't be yielded. An exception fails it."""
        why = RowError(explain(reason)) if isinstance(reason, Exception) else Drop(reason)
        if self.context is None or self.context.on_drop is None:
            raise why
        self.context.on_drop(self, why)

    # The rest is for the runner and for operations.

    def unshare(self) -> None:
        """Give the row its own copy of each value that it shares, before anything may change it."""
        for holder, key in self.shared:
            holder[key] = clone(holder[key])
        self.shared = ()

    def add_history(self, entry: Record) -> None:
        """Store this step's entry as the latest, and clear what was set for its prompt."""
        last = self.history.pop(self.step, None)
        if self.seed.rounds:
            earlier = []
            if self.seed.later_rounds and isinstance(last, dict):
                earlier = [*last.pop("earlier", ()), last]
            entry |= {"round": self.seed.rounds[-1], "earlier": earlier}
        self.history[self.step], self.unanswered = entry, None
        self.query_items, self.images, self.videos, self.audios = [], [], [], []

    def begin_step(self, step: str, rounds: tuple[int, ...]) -> None:
        """Make this the current step, with an `rng` of its own for these rounds."""
        self.step, self._rng, self.unanswered = step, None, None
        if self.seed.salt or self.seed.rounds != rounds:
            self.seed = Seed(self.seed.content, rounds)

    def derive_from(
        self, parent: "Row", position: Position, seed: Seed, visits: tuple[Visit, ...]
    ) -> None:
        """Take the place of the row that a function made this one from."""
        self.step, self._rng = parent.step, None
        self.position, self.seed, self.visits = position, seed, visits
        if "id" in parent.user_data:
            self.user_data.setdefault("id", parent.user_data["id"])

    def next_seed(self) -> Seed:
        """Return the seed for this row's successor, whose `rng` must not repeat its draws."""
        return self.seed._replace(salt=self._rng.getrandbits(64)) if self._rng else self.seed

    def tidy(self) -> None:
        """After a function: turn a single value, or None, into a list where one belongs."""
        if not isinstance(self.user_data, dict) or not isinstance(self.history, dict):
            self.user_data, self.history = {"user_data": self.user_data}, {}
            raise RowError("row.user_data and row.history must stay dicts")
        self.query_items = as_list(self.query_items)
        self.images, self.videos = as_list(self.images or None), as_list(self.videos or None)
        self.audios = as_list(self.audios or None)

    def to_record(self, *, history: bool = True) -> Record:
        """Return the row as a step file holds it. Without `history`, only its last response."""
        return {
            "history": self.history if history else _latest_response(self.history),
            "user_data": self.user_data,
            "query_items": self.query_items,
            "images": self.images,
            "videos": self.videos,
            "audios": self.audios,
            **self.extra,
        }

    @classmethod
    def from_value(cls, value: Record) -> Self:
        """Read a record, or wrap a plain row as `user_data`."""
        if not is_record(value):
            return cls(value)
        row = cls(value["user_data"], value["history"])
        for name in LISTS:
            setattr(row, name, value.get(name))
        row.extra = {key: item for key, item in value.items() if key not in _FIELDS}
        row.tidy()
        return row

    def pack(self, encode: Callable[[Record], Text] = to_line) -> "PackedRow":
        """Return the row in the form that waits, in memory or on disk, for a later segment."""
        line = encode(self.to_record())
        return PackedRow(self.position, self.next_seed(), self.visits, line, self.vectors)


class PackedRow(NamedTuple):
    """A row as a JSON line, with what the runner knows about it."""

    position: Position
    seed: Seed
    visits: tuple[Visit, ...]
    line: Text
    vectors: Mapping[str, bytes] = _NO_VECTORS

    @property
    def size(self) -> int:
        """The bytes that it takes in memory, roughly."""
        return size_of(self.line) + sum(map(len, self.vectors.values())) + 384

    def unpack(self) -> Row:
        """Return the row, in the step where it was packed."""
        row = Row.from_value(json.loads(joined(self.line)))
        row.position, row.seed, row.visits = self.position, self.seed, self.visits
        row.vectors = self.vectors
        row.step = self.visits[-1].step if self.visits else ""
        return row
