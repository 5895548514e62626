"""wreq, which takes half of aiohttp's CPU, for plain HTTP with no proxy."""

import os
import re
from datetime import timedelta
from functools import cache, partial

import wreq
from wreq import exceptions
from wreq.runtime import Runtime
from yarl import URL

from pipeline.engines.endpoint.failures import TransientError
from pipeline.engines.endpoint.http import session
from pipeline.engines.endpoint.http.session import Response
from pipeline.media.bodies import SHORT_BYTES, read_chunks

# They have no common base, and are not the built-in errors of the same names.
_ERRORS = (
    *(exceptions.ConnectionError, exceptions.ConnectionResetError, exceptions.TimeoutError),
    *(exceptions.RequestError, exceptions.BodyError, exceptions.DecodingError),
)
_OS_CAUSE = re.compile(r'(?:message|error): "(?:failed to lookup address information: )?([^"]+)"')


@cache
def _runtime(process: int) -> Runtime:
    """The thread that works the sockets. A forked process needs one of its own."""
    return Runtime(workers=1, work_steal=False)


class DirectSession:
    """The `Session` for a replica with an http:// URL and no proxy."""

    def __init__(self, headers: dict[str, str]) -> None:
        given = {name.lower(): value for name, value in headers.items()}
        self._client = wreq.Client(
            runtime=_runtime(os.getpid()),
            headers=session.HEADERS | {"accept-encoding": "identity"} | given,
            no_proxy=True,
            redirect=wreq.redirect.Policy.none(),
            dns_options=wreq.DnsOptions(system_dns=True),
            connect_timeout=timedelta(seconds=session.CONNECT_SECONDS),
            pool_idle_timeout=timedelta(seconds=session.KEEP_ALIVE_SECONDS),
            tcp_user_timeout=timedelta(0),  # a busy server may leave a large request unread
        )

    async def post(self, url: URL, data: bytes) -> Response | TransientError | None:
        """See `Session.post`."""
        try:
            response = await self._client.post(str(url), body=data)
            size = response.content_length
            if size is not None and size <= SHORT_BYTES:
                body: bytes | None = bytes(await response.bytes())
            else:
                body = await _read_long(response)
        except _ERRORS as error:
            return _failure(error)
        if body is None:
            return None
        return Response(url, response.status.as_int(), _Headers(response), body)

    async def close(self) -> None:
        """See `Session.close`."""
        self._client.close()


async def _read_long(response: wreq.Response) -> bytes | None:
    async with response.stream() as stream:
        if (response.content_length or 0) > session.MAX_REPLY_BYTES:
            return None
        chunks = (chunk async for chunk in stream if isinstance(chunk, memoryview) and chunk)
        return await read_chunks(partial(anext, chunks, None), session.MAX_REPLY_BYTES)


class _Headers:
    """A response's headers, which are decoded only if they are asked for."""

    def __init__(self, response: wreq.Response) -> None:
        self._response = response

    def get(self, name: str, /) -> str | None:
        value = self._response.headers.get(name)
        return None if value is None else bytes(value).decode(errors="replace")


def _failure(error: Exception) -> TransientError:
    """Classify an attempt that got no response. The error's own text holds the URL."""
    text = str(error)
    if not isinstance(error, exceptions.ConnectionError) and "kind: Connect," not in text:
        return session.broken_connection(error)
    if "TimedOut" in text:
        return session.CONNECT_TIMEOUT
    return session.no_connection((_OS_CAUSE.findall(text) or ["no cause given"])[-1])
