"""The interface between the runner and an engine."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Any, NamedTuple, Protocol

from pipeline.media.item import Media
from pipeline.media.messages import Message
from pipeline.records.reply import Reply


class Request(NamedTuple):
    """One call to a model."""

    messages: list[Message]
    sampling: dict[str, Any]  # by vLLM's names. A temperature of None is left to the engine
    open_turn: bool = False
    step: str = ""  # the step that asks, which the runner fills in. It is not in the hash
    # For a priced step. An engine awaits it after each call that may be billed but does not answer
    # this request, with that call's reply if it got one. It raises if no retry can be paid for.
    on_billed: Callable[[Reply | None], Awaitable[None]] | None = None

    @property
    def media(self) -> list[Media]:
        """The images, videos and sounds in the messages, in order."""
        media: list[Media] = []
        for message in self.messages:
            if isinstance(content := message["content"], list):
                media += [part for part in content if isinstance(part, Media)]
        return media

    def without_temperature(self) -> "Request":
        """Return the request with its temperature left to the engine."""
        return self._replace(sampling=self.sampling | {"temperature": None})


def allowed_replies(sampling: dict[str, Any]) -> list[str] | None:
    """Return the texts that a request holds its reply to, as one with `labels` does."""
    held = sampling.get("structured_outputs")
    return held.get("choice") if isinstance(held, dict) and held.keys() == {"choice"} else None


PROBE = Request([{"role": "user", "content": "Hi"}], {"max_tokens": 1, "temperature": None})
"""The cheapest request, to see whether a model answers."""


class Engine(Protocol):
    """Answers the requests for one model."""

    async def complete(self, request: Request, affinity: Hashable = None) -> Reply:
        """Return the model's reply.

        Raise RowError if this request can't be answered, and RunError if none can.
        `affinity` is equal for requests that are likely to share a prefix.
        """

    @property
    def capacity(self) -> int:
        """How many requests it takes at once, for now."""

    @property
    def in_flight(self) -> int:
        """How many requests a model is working on."""

    def pause(self) -> None:
        """Finish what is in flight, and start nothing more."""

    async def close(self) -> None:
        """Free the model and the connections."""
