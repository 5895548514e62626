"""Fetch media URLs. They come from the data, so they are held to limits."""

import asyncio
import errno
import ipaddress
import socket

import aiohttp

from pipeline.media.bodies import read_chunks
from pipeline.media.item import MAX_BYTES, TOO_LARGE, Unusable

_ATTEMPTS = 3


def is_public(host: str) -> bool:
    """Whether an IP address is on the public internet, also behind IPv6's forms of IPv4."""
    address = ipaddress.ip_address(host)
    if isinstance(address, ipaddress.IPv6Address):
        nat64 = address in ipaddress.IPv6Network("64:ff9b::/96")
        inner = ipaddress.IPv4Address(address.packed[-4:]) if nat64 else None
        address = address.ipv4_mapped or address.sixtofour or inner or address
    return address.is_global and not address.is_multicast


def _public_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    # Checked at the socket, this holds for redirects and for any name or spelling of an address.
    family, kind, protocol, _, (host, *_) = address
    if not is_public(str(host)):
        raise OSError(errno.EACCES, "private address")
    return socket.socket(family, kind, protocol)


class Downloader:
    """Fetches URLs with limits on time and size, and refuses private addresses by default."""

    def __init__(self, timeout: float, *, allow_private: bool) -> None:
        self._timeout, self._allow_private = timeout, allow_private
        self._session: aiohttp.ClientSession | None = None

    async def fetch(self, url: str) -> bytes:
        """Return a URL's content, trying again after passing errors, or raise Unusable."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                return await self._get(url)
            except TimeoutError:
                raise Unusable(f"the download took more than {self._timeout:g} s") from None
            except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError, ValueError):
                raise Unusable("it is, or redirects to, no valid HTTP URL") from None
            except aiohttp.TooManyRedirects:
                raise Unusable("it redirects too often") from None
            except aiohttp.ClientResponseError as error:
                cause = f"HTTP {error.status}"
                if error.status < 500 and error.status not in (408, 429):
                    break
            except aiohttp.ClientError as error:
                if getattr(error, "errno", None) == errno.EACCES and not self._allow_private:
                    raise Unusable(
                        "it leads to a private address. "
                        "If the data is trusted, set base_config.allow_private_urls=true"
                    ) from None
                cause = getattr(error, "strerror", None) or type(error).__name__
            if attempt < _ATTEMPTS:
                await asyncio.sleep(attempt / 2)
        raise Unusable(f"the download failed ({cause})")

    async def _get(self, url: str) -> bytes:
        if self._session is None:
            guard = None if self._allow_private else _public_socket
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, socket_factory=guard),
                timeout=aiohttp.ClientTimeout(total=self._timeout),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "stepmill"},
            )
        async with self._session.get(url, raise_for_status=True) as response:
            data = await read_limited(response, MAX_BYTES)
        if data is None:
            raise Unusable(TOO_LARGE)
        return data

    async def close(self) -> None:
        """Close the connections."""
        if self._session is not None:
            await self._session.close()


async def read_limited(response: aiohttp.ClientResponse, limit: int) -> bytes | None:
    """Return the body, or None as soon as it is known to be over the limit."""
    if (response.content_length or 0) > limit:
        return None
    if response.content.is_eof():  # a short body comes with its headers
        body = response.content.read_nowait()
        return body if len(body) <= limit else None
    return await read_chunks(response.content.readany, limit)
