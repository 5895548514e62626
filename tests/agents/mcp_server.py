"""An MCP server for the tests, over stdio or, with `http`, on a port of its own choice."""

import os
import socket
import subprocess
import sys
import time

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")


def note(name, text):
    with open(name, "a") as file:
        print(text, file=file)


@server.tool()
def price(item: str, count: int = 1) -> str:
    """The price of an item."""
    note("calls.txt", item)
    if item == "crash":
        os._exit(1)
    if item == "hang":
        note("pids.txt", subprocess.Popen(["sleep", "100"]).pid)
        time.sleep(100)
    if item == "yak":
        raise ToolError("it is sold out")
    return f"{len(item) * count} euros"


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    note("pids.txt", os.getpid())
    server.run()
