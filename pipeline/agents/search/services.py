"""The wire format of each search service."""

import html
from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.agents.text import clip
from pipeline.records.values import as_list

_KEY = "Check the key."
_CREDIT = "The account has no credit left."
_MOST_RESULTS, _MOST_CHARS, _MOST_WORDS = 20, 400, 50  # Brave's limits; Tavily has the first two


class Service(NamedTuple):
    """How to call one search service, and how to read its replies."""

    url: str | None
    route: str  # added to a URL that has no path
    key_env: str | None
    request: Callable[[str, int, str | None], dict[str, Any]]  # arguments for aiohttp
    results: Callable[[Any], list[tuple[Any, Any, Any]]]  # each a name, a text and a URL
    refusals: dict[int, str]  # statuses that every search would get, with the remedy
    outage: Callable[[Any], str | None] = lambda answer: None  # why a 200 is no answer


def _short(query: str) -> str:
    return clip(" ".join(query.split()[:_MOST_WORDS]), _MOST_CHARS)


def _ask_tavily(query: str, count: int, key: str | None) -> dict[str, Any]:
    body = {"query": _short(query), "max_results": min(count, _MOST_RESULTS)}
    return {"method": "POST", "json": body, "headers": {"Authorization": f"Bearer {key}"}}


def _ask_bing(query: str, count: int, key: str | None) -> dict[str, Any]:
    params = {"q": _short(query), "count": min(count, 50)}
    return {"method": "GET", "params": params, "headers": {"Ocp-Apim-Subscription-Key": key}}


def _ask_brave(query: str, count: int, key: str | None) -> dict[str, Any]:
    params = {"q": _short(query), "count": min(count, _MOST_RESULTS), "text_decorations": "false"}
    return {"method": "GET", "params": params, "headers": {"X-Subscription-Token": key}}


def _ask_searxng(query: str, count: int, key: str | None) -> dict[str, Any]:
    # There a word that starts with one of these picks an engine, a language or a redirect.
    words = " ".join(word.lstrip("!:<") for word in query.split())
    headers = {"Authorization": f"Bearer {key}"} if key else {}  # for a proxy in front of it
    return {"method": "GET", "params": {"q": _short(words), "format": "json"}, "headers": headers}


def _read_plain(answer: Any) -> list[tuple[Any, Any, Any]]:
    return [(hit.get("title"), hit.get("content"), hit.get("url")) for hit in answer["results"]]


def _searxng_outage(answer: Any) -> str | None:
    """It does not list the engines that did answer, so no results with any down prove nothing."""
    if answer["results"] or not (down := answer.get("unresponsive_engines")):
        return None
    return ", ".join(": ".join(map(str, as_list(engine))) for engine in down)


def _read_bing(answer: Any) -> list[tuple[Any, Any, Any]]:
    return [
        (hit.get("siteName") or hit.get("name"), hit.get("snippet"), hit.get("url"))
        for hit in (answer.get("webPages") or {}).get("value", [])
    ]


def _read_brave(answer: Any) -> list[tuple[Any, Any, Any]]:
    return [
        (_unescaped(hit.get("title")), _unescaped(hit.get("description")), hit.get("url"))
        for hit in (answer.get("web") or {}).get("results", [])
    ]


def _unescaped(text: str | None) -> str:
    return html.unescape(text or "")


SERVICES = {
    "tavily": Service(
        "https://api.tavily.com",
        "/search",
        "TAVILY_API_KEY",
        _ask_tavily,
        _read_plain,
        {401: _KEY, 403: _KEY, 432: _CREDIT, 433: _CREDIT},
    ),
    "bing": Service(
        None,
        "/v7.0/search",
        "BING_API_KEY",
        _ask_bing,
        _read_bing,
        {401: _KEY, 403: "Check the key and its quota.", 410: "Check the gateway's URL."},
    ),
    "brave": Service(
        "https://api.search.brave.com",
        "/res/v1/web/search",
        "BRAVE_API_KEY",
        _ask_brave,
        _read_brave,
        {401: _KEY, 402: _CREDIT, 403: _KEY, 422: _KEY},  # a wrong key gets 422
    ),
    "searxng": Service(
        None,
        "/search",
        None,
        _ask_searxng,
        _read_plain,
        {401: _KEY, 403: "Add json to search.formats in its settings.yml."},
        _searxng_outage,
    ),
}
NO_URL = {
    "bing": "Microsoft closed the Bing Search API in August 2025. For a compatible gateway, give",
    "searxng": "SearXNG has no public address. For your own instance, give",
}
