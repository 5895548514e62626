"""MCP servers as tools: what `{mcp: ...}` names, and the connections to it."""

import asyncio
import hashlib
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from pipeline.errors import RowError, nearest, need_extras
from pipeline.records.chat.tools import as_text
from pipeline.records.row import Record
from pipeline.records.values import as_list
from pipeline.sandbox import supervisor

if TYPE_CHECKING:
    from mcp import Client

START_SECONDS = 120  # a command such as npx may first install its server
_KEYS = ("mcp", "only", "env", "api_key_env")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


class McpServer(NamedTuple):
    """A server's command or URL, and the names of the environment variables that it gets."""

    target: str
    only: tuple[str, ...]  # of its tools, or all if this is empty
    env: tuple[str, ...]
    api_key_env: str | None

    @property
    def is_url(self) -> bool:
        """Whether it is reached over HTTP, and not started."""
        return self.target.lower().startswith(("http://", "https://"))

    def __str__(self) -> str:
        # A query or an argument may hold a key.
        name = self.target.partition("?")[0] if self.is_url else self.target.partition(" -")[0]
        return f'the MCP server "{name}"'


class McpTool(NamedTuple):
    """One tool of a server."""

    server: McpServer
    function: Record  # its name, description and parameters
    version: str  # the server's own, and a hash of each script that its command names


def is_mcp(entry: Any) -> bool:
    """Whether an entry of `tools` names a server."""
    return isinstance(entry, Mapping) and "mcp" in entry


def read_server(entry: Mapping[str, Any]) -> McpServer:
    """Return the server that an entry of `tools` names. Raises RowError for a mistake in it."""
    need_extras("An MCP server", "mcp")
    if unknown := [str(key) for key in entry if key not in _KEYS]:
        raise RowError(f'an MCP server has no key "{unknown[0]}".{nearest(unknown[0], _KEYS)}')
    target = entry["mcp"]
    target = shlex.join(map(str, target)) if isinstance(target, list) else target
    if not isinstance(target, str) or not target.strip():
        raise RowError("mcp takes a command or a URL, as in {mcp: python server.py}.")
    only, env = (tuple(map(str, as_list(entry.get(key)))) for key in ("only", "env"))
    server = McpServer(target.strip(), only, env, entry.get("api_key_env"))
    try:
        if server.is_url and "@" in urlsplit(server.target).netloc:
            raise RowError("an MCP server's URL takes no login. Name a token with api_key_env.")
        if not server.is_url and not shutil.which(program := shlex.split(server.target)[0]):
            raise RowError(f'{server} can\'t be started: there is no program "{program}".')
    except ValueError as error:
        raise RowError(f"mcp has neither a command nor a URL: {error}.") from None
    if server.env if server.is_url else server.api_key_env:
        raise RowError("env is for an MCP server's command, and api_key_env is for its URL.")
    if not all(str(name) in os.environ for name in (*env, *as_list(server.api_key_env))):
        raise RowError(f"{server}: env and api_key_env take the names of variables that are set.")
    return server


def list_tools(server: McpServer) -> list[McpTool]:
    """Ask a server for its tools, and leave it again."""

    async def ask() -> list[McpTool]:
        clients = McpClients()
        try:
            return await clients.tools(server)
        finally:
            await clients.close()

    with ThreadPoolExecutor(1) as thread:  # this one may be running an event loop
        return thread.submit(asyncio.run, ask()).result()


class _Connection(NamedTuple):
    client: "Client"
    tools: list[McpTool]


class McpClients:
    """One process's connections. Each is made when it is first needed, and again if it breaks."""

    def __init__(self) -> None:
        self._held: dict[McpServer, tuple[asyncio.Future[Any], asyncio.Event]] = {}
        self._holders: list[asyncio.Task[None]] = []

    async def tools(self, server: McpServer) -> list[McpTool]:
        """Return the tools that the server offers, or those that `only` names."""
        return (await self._connection(server)).tools

    async def call(self, tool: McpTool, arguments: Record) -> Record:
        """Return `{text, failed}`. A server that doesn't answer raises RowError."""
        from mcp import MCPError, types

        server, name = tool.server, tool.function["name"]
        client = (await self._connection(server)).client
        _, leave = self._held[server]
        try:
            result = await client.call_tool(name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                return {"text": str(error), "failed": True}
            if _is_disconnection(error):
                leave.set()
            raise RowError(f'{server} did not answer "{name}": {_cause(error)}') from None
        texts = [
            getattr(getattr(part, "resource", part), "text", None)
            or str(getattr(part, "uri", "" if part.type == "text" else f"({part.type} left out)"))
            for part in result.content
        ]
        if not texts and result.structured_content is not None:
            texts = [as_text(result.structured_content)]
        return {"text": "\n".join(texts), "failed": bool(result.is_error)}

    async def close(self) -> None:
        """Leave every server, and end those that were started."""
        for holder in self._holders:
            holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _connection(self, server: McpServer) -> _Connection:
        if server not in self._held or self._held[server][1].is_set():
            held = self._held[server] = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._holders.append(asyncio.create_task(_hold(server, *held)))
        outcome: _Connection | str = await asyncio.shield(self._held[server][0])
        if isinstance(outcome, str):
            raise RowError(outcome)
        return outcome


async def _hold(server: McpServer, ready: "asyncio.Future[Any]", leave: asyncio.Event) -> None:
    """Keep a connection open. The SDK needs one task to both open and close it."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            async with asyncio.timeout(START_SECONDS) as limit, _client(server, log) as client:
                tools = await _listed(server, client)
                limit.reschedule(None)
                ready.set_result(_Connection(client, tools))
                await leave.wait()
        except Exception as error:
            if not ready.done():
                log.seek(0)
                said = "".join(f" It said: {x[:300]}" for x in log.read().strip().splitlines()[-1:])
                ready.set_result(f"{server} can't be used: {_cause(error).rstrip('.')}.{said}")
        finally:
            leave.set()


@asynccontextmanager
async def _client(server: McpServer, log: Any) -> AsyncIterator["Client"]:
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.oauth import BearerAuth

    if server.is_url:
        auth = BearerAuth(os.environ[server.api_key_env].strip()) if server.api_key_env else None
        client = Client(server.target, auth=auth)
    else:
        args = ["-I", supervisor.__file__, str(os.getpid()), *shlex.split(server.target)]
        env = {name: os.environ[name] for name in server.env}
        command = StdioServerParameters(command=sys.executable, args=args, env=env)
        client = Client(stdio_client(command, log))
    async with client:
        yield client


async def _listed(server: McpServer, client: "Client") -> list[McpTool]:
    page = await client.list_tools()
    listed = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        listed += page.tools
    names = [tool.name for tool in listed]
    if missing := [name for name in server.only if name not in names]:
        raise RowError(f'it has no tool "{missing[0]}". It has: {", ".join(names)}')
    if not listed:
        raise RowError("it has no tools")
    version = client.server_info.version if client.server_info else ""
    version += _script_hashes(server)
    functions = (
        {"name": tool.name, "description": tool.description or "", "parameters": tool.input_schema}
        for tool in sorted(listed, key=lambda tool: tool.name)  # the order is in every request
        if tool.name in (server.only or names)
    )
    return [McpTool(server, function, version) for function in functions]


def _script_hashes(server: McpServer) -> str:
    """Few authors change a server's version with its code. Other files may be ones it writes."""
    paths = [] if server.is_url else map(Path, shlex.split(server.target))
    scripts = (path for path in paths if path.suffix in _SCRIPTS and os.path.isfile(path))
    return "".join(f" {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in scripts)


def _is_disconnection(error: Exception) -> bool:
    from mcp import ConnectionClosedError, MCPError, SessionNotFoundError

    is_lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
    return is_lost or not isinstance(error, MCPError)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (
        f"no answer in {START_SECONDS} s"
        if type(error) is TimeoutError
        else str(error) or repr(error)
    )
