"""Parse the origins that a browser may reach."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from yarl import URL

from pipeline.errors import RowError

_HOST = re.compile(r"[\w.-]+|\[[0-9a-f:.]+\]")  # nothing that Chromium's rules read as a pattern
_WILDCARD = re.compile(r"(?:(https?)://)?\*\.([^@]*)", re.IGNORECASE)
# Neither a whole top-level domain nor the end of an IP address.
_DOMAIN = re.compile(r"https?://x\.(?:(?:[\w-]+\.)+[a-z][\w-]*|localhost):\d+")


def origin_of(url: str) -> str | None:
    """Return an http(s) URL's origin with its port, as in `https://host:443`, or else None."""
    try:
        parsed = URL(url.strip())
        host, port = parsed.host_subcomponent or "", parsed.port
    except ValueError:
        return None
    if parsed.scheme not in ("http", "https") or not _HOST.fullmatch(host):
        return None
    return f"{parsed.scheme}://{host}:{port}"


def required_origin(url: str, what: str) -> str:
    """Return a URL's origin, or raise a RowError that calls the setting `what`."""
    if origin := origin_of(url):
        return origin
    raise RowError(f'{what} must start with http:// or https:// and name one host, not "{url}".')


def allowed_origins(entry: str, what: str) -> list[str]:
    """Return the origins of an entry of `allow_origins`, where `*.` stands for any subdomain.

    A wildcard with no scheme means http and https. Raises a RowError that calls the setting `what`.
    """
    if not (wild := _WILDCARD.fullmatch(entry.strip())):
        return [required_origin(entry, what)]
    schemes = [wild[1]] if wild[1] else ["http", "https"]
    origins = [origin_of(f"{scheme}://x.{wild[2]}") or "" for scheme in schemes]
    if not all(map(_DOMAIN.fullmatch, origins)):
        raise RowError(f'{what} must name a domain after *., as in *.example.com, not "{entry}".')
    return [origin.replace("//x.", "//*.", 1) for origin in origins]


def is_allowed(url: str, origins: Iterable[str]) -> bool:
    """Return whether a URL belongs to one of these origins, which may have wildcards."""
    origin = origin_of(url) or ""
    return any(origin == one or ("*" in one and fnmatchcase(origin, one)) for one in origins)


def display_origin(origin: str) -> str:
    """Return an origin without its default port, for messages."""
    return str(URL(origin))


def direct_rules(origins: Iterable[str]) -> str:
    """Return Chromium's proxy bypass list for these origins. The default has all of loopback."""
    return ",".join(["<-loopback>", *(f"{o},ws{o.removeprefix('http')}" for o in origins)])
