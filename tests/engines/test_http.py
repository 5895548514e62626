"""Both HTTP libraries give the same result for the same bytes from a server."""

import asyncio
import gzip
import socket
import subprocess
import sys

import pytest

from pipeline.engines.endpoint.failures import FailureKind
from pipeline.engines.endpoint.http.direct import DirectSession
from pipeline.engines.endpoint.http.general import GeneralSession
from pipeline.engines.endpoint.replica import Replica

both = pytest.mark.parametrize(
    "session", [lambda _, headers: DirectSession(headers), GeneralSession], ids=["wreq", "aiohttp"]
)
OK, LONG, ZIPPED = b"HTTP/1.1 200 OK\r\n", b"x" * 300_000, gzip.compress(b"hi", mtime=0)


def sized(body, head=OK, missing=0):
    return b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body) + missing, body)


def post(session, answer, headers=None, user=""):
    """Return the outcome and the requests. With no `answer`, the post is cancelled."""

    async def serve(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n{}"))
        if answer is None:
            sending.cancel()
            await reader.read()
        writer.write(answer or b"")
        writer.close()
        closed.set()

    async def main():
        nonlocal sending
        async with asyncio.timeout(15), await asyncio.start_server(serve, "127.0.0.1") as server:
            port = server.sockets[0].getsockname()[1]
            replica = Replica(f"http://{user}127.0.0.1:{port}/v1?a=b%26c", None)
            client = session(replica, headers or {})
            sending = asyncio.create_task(client.post(replica.url, b"{}"))
            await closed.wait()
            (outcome,) = await asyncio.gather(sending, return_exceptions=True)
            await client.close()
            return outcome

    requests, sending, closed = [], None, asyncio.Event()
    return asyncio.run(main()), requests


@both
def test_bodies_are_read_whole(session):
    for answer, body in {
        sized(b""): b"",
        sized(LONG): LONG,
        OK + b"\r\n" + LONG: LONG,
        OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n": b"hi",
        sized(ZIPPED, OK + b"Content-Encoding: gzip\r\n"): b"hi",
        sized(b"hi", OK + b"X-Name: caf\xe9\r\n"): b"hi",
    }.items():
        assert post(session, answer)[0].body == body
    assert post(session, sized(b"", missing=2**26 + 1) + LONG)[0] is None
    bomb = gzip.compress(bytes(2**26 + 1), 1)
    assert post(session, sized(bomb, OK + b"Content-Encoding: gzip\r\n"))[0] is None


@both
def test_a_reply_that_breaks_off_may_be_billed_and_is_not_sent_again(session):
    chunked = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n"
    for answer in (b"", b"no HTTP\r\n", sized(b"hi", missing=1), sized(LONG, missing=1), chunked):
        failure, requests = post(session, answer)
        assert failure.kind is FailureKind.ERROR and failure.may_be_billed
        assert failure.cause.startswith("the connection broke") and len(requests) == 1


@both
def test_what_is_sent_and_that_no_redirect_is_followed(session):
    moved = sized(b"", b"HTTP/1.1 307 Moved\r\nLocation: /v2\r\nretry-after: 3\r\n")
    response, (request,) = post(session, moved, {"User-Agent": "mine"}, user="me:p%40ss@")
    assert (response.status, response.headers.get("Retry-After")) == (307, "3")
    assert request.startswith(b"POST /v1/chat/completions?a=b%26c HTTP/1.1\r\n")
    for line in (b"User-Agent: mine", b"Authorization: Basic bWU6cEBzcw==", b"application/json"):
        assert line.lower() + b"\r\n" in request.lower()
    assert b"stepmill" not in request and b"gzip" not in request


@both
def test_cancelling_closes_the_connection(session):
    assert isinstance(post(session, None)[0], asyncio.CancelledError)


@both
def test_a_closed_port_is_unreachable(session):
    async def attempt(replica):
        client = session(replica, {})
        try:
            return await client.post(replica.url, b"{}")
        finally:
            await client.close()

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        replica = Replica(f"http://127.0.0.1:{unused.getsockname()[1]}", None)
    failure = asyncio.run(attempt(replica))
    assert failure == (FailureKind.UNREACHABLE, "no connection (Connection refused)", 0, False)


FORKING = """
import os, sys, stepmill
stepmill.run("task.yaml", endpoint=sys.argv[1])
assert "aiohttp" not in sys.modules
if os.fork():
    sys.exit(os.wait()[1] != 0)
stepmill.run("task.yaml", endpoint=sys.argv[1], fresh=True)
"""


def test_a_program_can_run_again_in_a_fork_and_needs_no_certificates(project, server):
    env = project.env | {"SSL_CERT_FILE": "/dev/null", "SSL_CERT_DIR": str(project.out)}
    command = [sys.executable, "-c", FORKING, server.url]
    subprocess.run(command, cwd=project.out.parent, env=env, check=True, timeout=120)
    assert len(server.calls) == 6
