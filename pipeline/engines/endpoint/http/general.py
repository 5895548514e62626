"""aiohttp, which reaches any server: through a proxy too, and with OpenSSL's trust settings."""

import os

import aiohttp
from yarl import URL

from pipeline.engines.endpoint.failures import FailureKind, TransientError
from pipeline.engines.endpoint.http import session
from pipeline.engines.endpoint.http.session import Response
from pipeline.engines.endpoint.replica import Replica
from pipeline.errors import RunError
from pipeline.media.download import read_limited


class GeneralSession:
    """The `Session` for any replica."""

    def __init__(self, replica: Replica, headers: dict[str, str]) -> None:
        # These go with each request, since aiohttp shows a session's own headers to a proxy.
        self._replica, self._headers = replica, headers or None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=session.KEEP_ALIVE_SECONDS),
            headers=session.HEADERS,
            skip_auto_headers=("Accept-Encoding",),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=session.CONNECT_SECONDS),
        )

    async def post(self, url: URL, data: bytes) -> Response | TransientError | None:
        """See `Session.post`."""
        try:
            async with self._session.post(
                url,
                data=data,
                headers=self._headers,
                proxy=self._replica.proxy,
                allow_redirects=False,
            ) as response:
                body = await read_limited(response, session.MAX_REPLY_BYTES)
        except (aiohttp.ClientError, OSError) as error:
            return _failure(self._replica, error)
        return None if body is None else Response(url, response.status, response.headers, body)

    async def close(self) -> None:
        """See `Session.close`."""
        await self._session.close()


def _failure(replica: Replica, error: Exception) -> TransientError:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        raise RunError(
            f"{replica.name}: {error.certificate_error}. Name its authority in SSL_CERT_FILE."
        ) from None
    if isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"the proxy answered HTTP {error.status}"
        if error.status < 500 and error.status not in (408, 429):
            raise RunError(f"{replica.name}: {cause}. {session.CHECK_PROXY}") from None
        return TransientError(FailureKind.UNREACHABLE, cause)
    if isinstance(error, aiohttp.ClientConnectorError):
        known = not isinstance(error, aiohttp.ClientSSLError) and (error.errno or 0) > 0
        cause = os.strerror(error.errno or 0) if known else str(error.strerror)
        to = " to the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
        return session.no_connection(cause, to)
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return session.CONNECT_TIMEOUT
    return session.broken_connection(error)
