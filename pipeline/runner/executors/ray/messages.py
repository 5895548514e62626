"""The messages between the driver and a Ray worker. They travel in batches, one Ray call each."""

from typing import Any, NamedTuple

from pipeline.records.reply import Reply
from pipeline.runner.cache.replies import RequestKey, Result
from pipeline.runner.cost.tracker import Charge


class RunWork(NamedTuple):
    """Run a row tree or a part, and answer with `WorkDone`."""

    work_id: int
    work: Any


class EnterPhase(NamedTuple):
    """Change to the models of this phase of the plan."""

    number: int


class Pause(NamedTuple):
    """The run is stopping: finish the requests in flight, and send no more."""


class Answer(NamedTuple):
    """The value that a worker's message with this `query` number asked for."""

    query: int
    value: Any


class WorkDone(NamedTuple):
    """A tree's lines and counts, or a part's `run.json`. Those of lost work never count."""

    work_id: int
    result: Any


class Progress(NamedTuple):
    """The `run.json` of unfinished parts, by name."""

    reports: dict[str, dict[str, Any]]


class GetReply(NamedTuple):
    """Look a request up. The answer is a `Result`, and whether it came from the journal."""

    query: int
    key: RequestKey
    use_stored: bool


class PutReply(NamedTuple):
    """The result of a request that `GetReply` did not find."""

    key: RequestKey
    result: Result


class FindReplies(NamedTuple):
    """Look up what is stored under these keys."""

    query: int
    keys: list[RequestKey]


class AddReply(NamedTuple):
    """Store a reply that no equal request waits for."""

    key: RequestKey
    reply: Reply


class FindMedia(NamedTuple):
    """Look up a media file's stamp and digest."""

    query: int
    path: bytes


class AddMedia(NamedTuple):
    """Remember a media file's stamp and digest."""

    path: bytes
    stamp: str
    digest: str


class StoreMedia(NamedTuple):
    """Write media to the run folder. The answer is its path."""

    query: int
    data_url: str


class Reserve(NamedTuple):
    """Set money aside for a request, until its `Charge`. The answer is whether that was done."""

    query: int
    step: str
    amount: float
    wait: bool


class Log(NamedTuple):
    """Show a log message to the user."""

    level: int
    text: str


class Stop(NamedTuple):
    """Stop the run for this cause."""

    cause: str
    is_own: bool = False  # only this worker's GPUs may be at fault, so the others can go on


ToWorker = RunWork | EnterPhase | Pause | Answer
ToDriver = (
    WorkDone
    | Progress
    | GetReply
    | PutReply
    | FindReplies
    | AddReply
    | FindMedia
    | AddMedia
    | StoreMedia
    | Reserve
    | Charge
    | Log
    | Stop
)


class WorkerUpdate(NamedTuple):
    """What a worker returns from one exchange."""

    messages: list[ToDriver]
    window_size: int
    is_busy: bool  # False once it has stopped, and has no request in flight
