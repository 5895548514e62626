"""From a backend's name and settings to the tool that searches it."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from pipeline.agent_api.tools import Tool, invoke
from pipeline.agents.search.index import Index
from pipeline.agents.search.remote import RemoteBackend, service_url
from pipeline.agents.search.result import Result
from pipeline.agents.search.services import NO_URL, SERVICES
from pipeline.errors import ConfigError, RunError
from pipeline.task.agent import Agent
from pipeline.task.keys import read_key

Name = Literal["local", "tavily", "bing", "brave", "searxng"]
Seconds = Annotated[float, Field(gt=0, strict=True)]


def key_for(name: str, variable: str | None) -> str | None:
    """Return a backend's API key from `variable` or its default one, or None if it needs none."""
    variable = variable or (SERVICES[name].key_env if name in SERVICES else None)
    return read_key(variable) if variable else None


def search_tool(name: str, index: str, url: str | None, key: str | None, timeout: float) -> Tool:
    """Return the tool that searches this backend.

    The key is not an argument of the tool, so it reaches neither a trace nor the journal.
    """
    backend: Index | RemoteBackend
    if name == "local":
        backend = Index(Path(index).expanduser())
    elif url := url or SERVICES[name].url:
        backend = RemoteBackend(name, service_url(name, url), key, timeout)
    else:
        raise ConfigError(
            f"{NO_URL[name]} its URL: backend_url in a task, --backend-url {name}=URL to a server."
        )

    # Its module and name are in the journal's key.
    async def search(query: str, count: int, size: int) -> list[Result]:
        arguments = {"query": query, "count": count, "size": size}
        results: list[Result] = await invoke(backend.search, arguments)
        return results

    search.version = backend.version()  # type: ignore[attr-defined]
    return search


def check_backend(agent: Agent, /, **given: Any) -> None:
    """Report the missing index or key of an agent with these arguments, before any step runs."""
    args = {name: p.default for name, p in inspect.signature(agent).parameters.items()} | given
    if args.get("mode") != "decide":
        try:
            key = key_for(args["backend"], args["api_key_env"])
            search_tool(args["backend"], args["index"], args["backend_url"], key, args["timeout"])
        except RunError as error:
            raise ConfigError(str(error)) from None
