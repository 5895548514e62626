import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.agents.search.build import build_index
from pipeline.cli.query import serve as serve_command
from pipeline.errors import RunError
from tests.agents.search.support import KEY, Client, model
from tests.agents.search.test_step import TEA
from tests.support.project import wait_until
from tests.support.server import after, error, when


def test_llamaedge_clients_get_its_replies(indexed, server, services):
    flags = ["--temp=0.5", "--top-p=0.9", "--repeat-penalty=1.1", "-n", "99", "-r", "END"]
    flags += [f"--backend-url={name}={service.root}" for name, service in services.items()]
    client = Client(indexed, *flags, "--max-search-results=4", "--log-all", "--search-timeout=1")
    assert client.ask("decide", "tea?") == (200, {"decision": True, "query": "tea"})
    sent = server.calls[0].body
    names = "temperature", "top_p", "repetition_penalty", "max_tokens", "stop"
    assert [sent[name] for name in names] == [0.5, 0.9, 1.1, 99, ["END"]]
    assert client.ask("complete", "green tea") == (200, {"decision": True, "results": [TEA]})
    summary = {"decision": True, "results": "Scripted. [1]", "sources": [TEA]}
    assert client.ask("summarize", "green tea") == (200, summary)
    for mode in ("decide", "complete", "summarize"):
        assert client.ask(mode, "hello") == (200, {"decision": False, "query": None})
    assert [client.send(path)[0] for path in ("/echo", "/health", "/docs")] == [200] * 3
    route = client.send("/openapi.json")[1]["paths"]["/query/complete"]["post"]
    assert "max_search_results" in json.dumps(route["requestBody"])

    def remote(query, backend="tavily", **config):
        config = {"api_key": KEY, "url": server.root, "backend_url": server.root, **config}
        return client.ask("complete", query, backend=backend, search_config=config)

    for name in services:
        results = remote("x", name, max_search_results=99, size_limit_per_result=7)[1]["results"]
        assert [result["text_content"] for result in results] == [f"Text {n}." for n in range(4)]
    failures = [remote("slow"), remote("432"), remote("x", api_key=f"{KEY}x")]
    assert [status for status, _ in failures] == [504, 502, 502]
    assert not server.gets

    indexed.write("docs/new.txt", "rooibos")
    build_index(indexed.path / "docs", indexed.path / "index.db")
    assert client.ask("complete", "rooibos")[1]["results"][0]["url"] == "new.txt"
    log = client.stop()
    assert '"query": "rooibos"' in log and KEY not in log + str(failures)


def test_bad_requests_are_refused_with_their_cause(indexed, server):
    indexed.env |= {"TOKEN": KEY, "TAVILY_API_KEY": KEY}
    client = Client(indexed, "--server", "--token-env=TOKEN")
    for headers in ({}, {"Authorization": "Bearer wr\xf6ng"}):
        assert client.send("/query/decide", b'{"query": "a"}', **headers)[0] == 401
    assert client.send("/health")[0] == 200
    bad = [
        ("decide", b"query=a", 400, "Invalid JSON"),
        ("decide", b'{"query": "\xff"}', 400, "Invalid JSON"),
        ("decide", b"[]", 400, "object"),
        ("decide", {"query": " "}, 400, "query: "),
        ("decide", {"query": "a" * 70_000}, 413, "65536 bytes"),
        ("complete", {"query": "a", "backend": "google"}, 400, "'tavily'"),
        ("complete", {"query": "a", "backend": "tavily"}, 400, "search_config.api_key"),
        ("complete", {"query": "a", "backend": "bing"}, 400, "August 2025"),
        ("complete", {"query": "a", "search_config": {"api_key": f"{KEY}\nX: y"}}, 400, "no key"),
        ("complete", {"query": "a", "search_config": {"max_search_results": 0}}, 400, "greater"),
        ("summarize", {"query": "a"}, 400, "--server"),
        ("other", {"query": "a"}, 404, "Not Found"),
    ]
    for mode, body, expected, cause in bad:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        status, reply = client.send(f"/query/{mode}", data, Authorization=f"Bearer {KEY}")
        assert status == expected and cause in reply["error"] and KEY not in reply["error"]
    assert not server.calls
    assert KEY not in client.stop()


def test_requests_run_side_by_side_until_the_server_is_full(indexed, server):
    go, client = threading.Event(), Client(indexed, "--max-requests=20")
    server.script = lambda call: when(go, model(call))
    with ThreadPoolExecutor(20) as threads:
        replies = threads.map(lambda n: client.ask("decide", str(n)), range(20))
        wait_until(lambda: server.in_flight == 20)
        refused = client.ask("decide", "one more")[0]
        go.set()
        assert [reply["query"] for _, reply in replies] == list(map(str, range(20)))
    assert (refused, client.ask("decide", "one more")[0]) == (503, 200)


def _answers(call):
    return "Search results" in str(call.body)


def test_the_server_outlives_a_failing_model(indexed, server):
    client = Client(indexed, "--timeout=1.5", "--concurrency=1")
    for script, expected in (
        (lambda call: error(400), 502),
        (lambda call: error(401), 502),
        (lambda call: "no JSON", 502),
        (lambda call: '{"answer": "[7]", "sources": []}' if _answers(call) else model(call), 502),
        (lambda call: after(60, ""), 504),
        (model, 200),
    ):
        server.script = script
        assert client.ask("summarize", "tea")[0] == expected
    client.stop()


def test_bad_flags_are_explained(indexed, server):
    serve = "query", "serve", "--endpoint", server.url, "-m", "m"
    for flag, code, cause in (
        ("--top-p=7", 2, "--top-p: "),
        ("--index=none.db", 2, "there is no index none.db"),
        (f"--socket-addr=127.0.0.1:{server.port}", 1, "can't listen on"),
    ):
        assert cause in indexed.cli(*serve, flag, code=code)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(RunError, match=r'pip install "\.\[serve\]"'):
        serve_command.execute(None)


def test_a_model_that_refuses_the_default_temperature_is_served(indexed, server):
    refusal = "Unsupported value: 'temperature' does not support 0 with this model."
    server.script = lambda call: error(400, refusal) if "temperature" in call.body else model(call)
    client = Client(indexed)
    assert [client.send("/query/decide", b'{"query": "tea"}')[0] for _ in range(2)] == [200, 200]
    assert ["temperature" in call.body for call in server.calls] == [True, False, False]
