"""A tool of an MCP server as a tool of the loop."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from pipeline.agent_api.loop import ToolResult, ToolSpec
from pipeline.records.row import Record
from pipeline.task.mcp import McpClients, McpTool


def mcp_spec(tool: McpTool, clients: McpClients, call: Callable[..., Awaitable[Any]]) -> ToolSpec:
    """Return the tool, with its calls made through `call`, which journals them."""

    async def remote(**arguments: Any) -> Record:
        return await clients.call(tool, arguments)

    # These are the tool's part of the journal's key, so they must not change.
    remote.__module__ = "mcp"
    remote.__name__ = remote.__qualname__ = tool.function["name"]
    identity = [tool.server.target, tool.version, tool.function]
    remote.version = json.dumps(identity, sort_keys=True)  # type: ignore[attr-defined]

    async def run(**arguments: Any) -> ToolResult:
        result = await call(remote, **arguments)
        return ToolResult.error(result["text"]) if result["failed"] else ToolResult(result["text"])

    return ToolSpec(**tool.function, run=run)
