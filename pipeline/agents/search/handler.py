"""Answer the query server's requests, with the search agent and without a journal."""

import asyncio
import json
import logging
from typing import Annotated

from pydantic import BeforeValidator, Field
from starlette.exceptions import HTTPException

from pipeline.agent_api.context import AgentContext
from pipeline.agent_api.host import Host
from pipeline.agent_api.tools import Tool
from pipeline.agents.search.agent import Mode, search_and_answer
from pipeline.agents.search.backends import Name, key_for, search_tool
from pipeline.agents.search.bodies import Decision, Results, SearchConfig, SearchQuestion, Summary
from pipeline.agents.search.index import DEFAULT_INDEX
from pipeline.agents.search.remote import service_url
from pipeline.agents.search.result import SearchTimeout
from pipeline.agents.search.services import SERVICES
from pipeline.errors import ConfigError, Drop, RowError, RunError, StepmillError
from pipeline.records.row import Row
from pipeline.task.agent import Count
from pipeline.task.keys import is_key
from pipeline.task.options import Flags
from pipeline.task.task import Step

log = logging.getLogger("stepmill")


def _by_backend(values: list[str]) -> dict[str, str]:
    urls = {name: url for name, _, url in (value.partition("=") for value in values)}
    if not urls.keys() <= SERVICES.keys():
        raise ConfigError(f"--backend-url takes NAME=URL, with one of: {', '.join(SERVICES)}.")
    return {name: str(service_url(name, url)) for name, url in urls.items()}


class Settings(Flags):
    """The flags of `stepmill query serve` that are not the model's."""

    socket_addr: str = "127.0.0.1:8081"
    index: str = DEFAULT_INDEX
    backend: Name | None = None
    backend_url: Annotated[dict[str, str], BeforeValidator(_by_backend)] = Field(default={})
    max_search_results: Count = 5
    size_per_search_result: Count = 400
    ctx_size: Count = 4096
    always_search: bool = False
    server: bool = False
    max_requests: Count = 256
    timeout: float = Field(default=300, gt=0)
    search_timeout: float = Field(default=30, gt=0)
    token_env: str | None = None
    log_all: bool = False


class QueryHandler:
    """Runs the search agent for each request, within the server's limits."""

    host: Host  # set once the model has started

    def __init__(self, settings: Settings, step: Step) -> None:
        self._settings, self._step = settings, step
        self._default = settings.backend or "local"
        self._key = key_for(self._default, None)
        self.in_progress = 0
        try:
            self._tool(SearchQuestion(query="check"), SearchConfig())
        except StepmillError as error:
            if settings.model_fields_set & {"backend", "index"}:
                raise ConfigError(str(error)) from None
            log.warning("Searches must name a backend, since %s", error)

    async def answer(self, mode: Mode, question: SearchQuestion) -> Decision | Results | Summary:
        """Return the reply to one request, or raise HTTPException with a fitting status."""
        settings = self._settings
        if mode == "summarize" and settings.server:
            raise HTTPException(400, "this server does not summarize: it runs with --server.")
        if self.in_progress >= settings.max_requests:
            raise HTTPException(503, "the server is busy. Try again.", {"Retry-After": "1"})
        context = AgentContext(self._step, Row({}), self.host)
        self.in_progress += 1
        try:
            async with asyncio.timeout(settings.timeout):
                text = await self._run_agent(mode, question, context)
        except TimeoutError:
            raise HTTPException(504, f"no answer within {settings.timeout:g} s.") from None
        except ConfigError as error:
            raise HTTPException(400, str(error)) from None
        except (Drop, RowError, RunError) as error:
            cause = str(error).partition("\n")[0]  # an engine's remedy is about a task file
            log.warning("/query/%s failed: %s", mode, cause)
            status = 504 if isinstance(error, SearchTimeout) else 502
            raise HTTPException(status, cause) from None
        finally:
            self.in_progress -= 1
            if settings.log_all:
                log.info("%s %s", mode, json.dumps(context.trace, ensure_ascii=False))
        data = context.row.user_data
        if mode == "decide" or not data["decision"]:
            return Decision(decision=data["decision"], query=data["query"])
        if mode == "complete":
            return Results(decision=True, results=data["results"])
        return Summary(decision=True, results=text, sources=data["results"])

    async def _run_agent(self, mode: Mode, question: SearchQuestion, context: AgentContext) -> str:
        settings, config = self._settings, question.search_config or SearchConfig()
        count, size = settings.max_search_results, settings.size_per_search_result
        arguments = {
            "mode": mode,
            "tool": None if mode == "decide" else self._tool(question, config),
            "count": min(count, config.max_search_results or count),
            "size": min(size, config.size_limit_per_result or size),
            "ctx_size": settings.ctx_size,
            "always_search": settings.always_search,
        }
        return await context.run(search_and_answer, question.query, arguments)

    def _tool(self, question: SearchQuestion, config: SearchConfig) -> Tool:
        settings, name = self._settings, question.backend or self._default
        # The operator's key pays only for the backend that the operator chose.
        key = config.api_key or (self._key if name == self._default else None)
        if key and not is_key(key):
            raise ConfigError("search_config.api_key holds characters that no key has.")
        url = settings.backend_url.get(name)
        tool = search_tool(name, settings.index, url, key, settings.search_timeout)
        if not key and name in SERVICES and SERVICES[name].key_env:
            raise ConfigError(f"{name} needs search_config.api_key.")
        return tool
