import json

import pytest
from aiohttp import web

from pipeline.agents.search.build import build_index
from pipeline.agents.search.citations import cited
from tests.support.documents import pdf, written
from tests.support.server import Server, completion

FILLER = "Nothing of note happened on that day. " * 20


def replies(**by_question):
    """A model that gives each question's replies in turn, going by the request alone."""

    def script(call):
        turns = call.body["messages"]
        reply = by_question[turns[1]["content"]][sum(t["role"] == "assistant" for t in turns)]
        if isinstance(reply, str):
            return reply
        function = {"name": reply[0], "arguments": json.dumps(reply[1])}
        return completion("", tool_calls=[{"id": "a", "type": "function", "function": function}])

    return script


def test_the_shipped_task_searches_reads_and_exports_what_the_model_saw(project, server):
    project.write(
        "docs/light.md", f"# Lighthouse\n\n{FILLER}\n\nIts keeper is Ada. {FILLER} The end."
    )
    project.write("docs/ada.txt", "Ada was born in Hull.")
    build_index(project.path / "docs", project.path / "index.db")
    server.script = replies(
        born=[
            ("search", {"query": "keeper"}),
            ("read", {"source": 9}),
            ("read", {"source": 1, "part": None}),
            'I need more.\n```json\n{"name": "search", "arguments": {"query": "born Hull"}}\n```',
            "Ada [2], in Hull [7].",
            "Ada [2], in Hull [3].",
        ],
        stubborn=['search("keeper")', "Ada [7].", "Ada [1, 7]."],
        lazy=["Ada.", 'search("zebra")', "Not found in the documents."],
        uncited=['search("keeper")', "Ada.", "Ada."],
    )
    project.rows(*({"question": name} for name in ("born", "stubborn", "lazy", "uncited")))
    command = "run", "research", "--input_file=in.jsonl", "--save_dir=out", "--endpoint", server.url
    sizes = {"max_search_results": 1, "size_limit_per_result": 60, "page_size": 900}
    command += tuple(f"research.agent_args.{name}={value}" for name, value in sizes.items())
    output = project.cli(*command)
    assert "cites [7], but the sources are [1] to [1]" in output and "cites no source" in output
    born, lazy = project.read("final_research")
    assert (born["answer"], born["citations"]) == ("Ada [2], in Hull [3].", [2, 3])
    assert born["queries"] == ["keeper", "born Hull"] and lazy["citations"] == []
    passage, page, other = born["sources"]
    assert page["text_content"] == f"Its keeper is Ada. {FILLER}The end."
    assert (passage["url"], page["url"], other["url"]) == ("light.md", "light.md", "ada.txt")

    last = max((call.body for call in server.calls), key=lambda body: len(body["messages"]))
    *seen, answer = project.read("final_research_chat")[0]["messages"]
    assert [m["content"] or "" for m in seen] == [m["content"] or "" for m in last["messages"]]
    assert "there is no source 9" in seen[5]["content"] and answer["content"] == born["answer"]
    said = [turn for turn in seen if turn["role"] == "assistant"]
    assert [turn.get("weight", 1) for turn in said] == [1, 0, 1, 1, 0]

    server.take_prompts()
    project.cli(*command)
    assert not server.calls and project.report()["steps"]["research"].get("tool_calls", 0) == 0


class Site(Server):
    """A search service whose results are its own pages."""

    async def _start(self):
        self.paths = []
        app = web.Application()
        app.router.add_get("/{name}", self._page)
        self._runner = web.AppRunner(app, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]

    async def _page(self, request):
        self.paths.append(request.path)
        hits = [{"title": name, "content": "Tea", "url": f"{self.root}/{name}"} for name in "abc"]
        pages = {
            "/search": json.dumps({"results": hits}).encode(),
            "/a": b"<nav>Menu</nav><p>Tea is hot.",
            "/b": pdf(written("Tea is green.")),
        }
        return web.Response(
            body=pages.get(request.path), status=200 if request.path in pages else 404
        )


def test_only_the_pages_that_a_service_returned_are_read_and_private_ones_if_allowed(
    project, server
):
    site = Site()
    reads = [f"read({number})" for number in (1, 2, 3, f'"{site.root}/other"')]
    server.script = replies(tea=['search("tea")', *reads, "Tea [1]."])
    arguments = f"{{backend: searxng, backend_url: '{site.root}', native_tools: false}}"
    project.task(
        f"ask: {{model_id_or_path: m, prompt: '{{q}}', agent: research, agent_args: {arguments}}}"
    )
    project.rows("tea")
    try:
        project.run()
        assert site.paths == ["/search"] and "private address" in str(server.calls[-1].body)
        project.run("ask.agent_args.allow_private_urls=true")
    finally:
        site.stop()
    assert site.paths == ["/search", "/a", "/b", "/c"] and "tools" not in server.calls[-1].body
    (results,) = project.column("ask_post", "results")
    assert [each["text_content"] for each in results[3:]] == [
        "Tea is hot.",
        "# Page 1\nTea is green.",
    ]
    assert "HTTP 404" in str(server.calls[-1].body)


@pytest.mark.parametrize(
    ("answer", "numbers"),
    [
        ("Hot[7], and green [1][2].", [1, 2, 7]),
        ("[1, 3-5] 【6】 [^8] [Source 9] [0]", [0, 1, 3, 4, 5, 6, 8, 9]),
        ("[ 1 ] [2 and 3] 【4†L9】 ［5，6］ [#7] [8, p. 12] [Source: 9]", [*range(1, 10)]),
        ("Use `b[7]` or pay[3], as of [2024].\n```\nx = [8]\n```", []),
    ],
)
def test_citations_are_told_from_other_brackets(answer, numbers):
    assert cited(answer, [{"site_name": "", "text_content": "pay[3]", "url": ""}]) == numbers
