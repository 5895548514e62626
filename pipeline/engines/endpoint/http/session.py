"""What the client asks of an HTTP library."""

from typing import NamedTuple, Protocol

from yarl import URL

from pipeline.engines.endpoint.failures import FailureKind, TransientError
from pipeline.engines.endpoint.wire import Headers

MAX_REPLY_BYTES = 64 * 2**20
CONNECT_SECONDS = 30
KEEP_ALIVE_SECONDS = 4  # vLLM closes an idle connection after 5
HEADERS = {"content-type": "application/json", "user-agent": "stepmill"}
CHECK_PROXY = "Check the proxy and its password, or add the host to NO_PROXY."
CONNECT_TIMEOUT = TransientError(
    FailureKind.UNREACHABLE, f"no connection within {CONNECT_SECONDS} s"
)


class Response(NamedTuple):
    """A server's whole answer to a post."""

    url: URL
    status: int
    headers: Headers
    body: bytes


class Session(Protocol):
    """The connections to one server. It follows no redirect and keeps no cookie."""

    async def post(self, url: URL, data: bytes) -> Response | TransientError | None:
        """Return the response, or why there is none; None if it is over `MAX_REPLY_BYTES`.

        Cancelling closes the connection, which tells the server to stop its work.
        """

    async def close(self) -> None:
        """Close the connections."""


def no_connection(cause: str, to: str = "") -> TransientError:
    """Return the failure of an attempt that never reached the server."""
    return TransientError(FailureKind.UNREACHABLE, f"no connection{to} ({cause})")


def broken_connection(error: Exception) -> TransientError:
    """Return the failure of an attempt that broke off. The error's text may hold a URL's key."""
    cause = f"the connection broke ({type(error).__name__})"
    return TransientError(FailureKind.ERROR, cause, may_be_billed=True)
