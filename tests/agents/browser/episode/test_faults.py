"""A bad page costs its own episode, and no browser outlives a run."""

import asyncio
import json
import signal
import threading
from contextlib import suppress

import psutil
import pytest

from pipeline.agents.browser.episode.action_spec import PageError
from tests.support.browser import player, serve
from tests.support.project import wait_until
from tests.support.server import when

STEP = 'go: {model_id_or_path: m, prompt: "{q}", agent: browser}'
DONE = ("send_msg_to_user", {"text": "done"})
DONE_REPLY = json.dumps({"action": dict([DONE])})


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found


def test_bad_pages_fail_their_own_rows(project, server, other_server):
    click = ("click", {"bid": "1"})
    pages = {
        "text": ("<p>" + "A long page. " * 1_540_000, [DONE]),
        "elements": ("<div hidden>" + "<b>cell</b>" * 40_000, [DONE]),
        "id": ("<button>Go</button>", [("click", {"bid": "7"}), DONE]),
        "link": (f"<a href={other_server.root}>Go</a>", [click, DONE]),
    }
    server.script = player({name: plan for name, (_, plan) in pages.items()})
    project.task(STEP)
    rows = [{"q": q, "start_url": serve(server, f"/{q}", html)} for q, (html, _) in pages.items()]
    project.rows(*rows, {"q": "none"})
    project.run(code=3)
    assert [record["error"] for record in project.read("go_failed")] == [
        f"the first page did not load: {server.root}/text is too large: 20,020,003 bytes, "
        "of at most 10,000,000",
        f"{server.root}/elements is too large: 40,004 elements, of at most 30,000",
        'the row has no "start_url". Add that field, or agent_args.start_url.',
    ]
    assert [episode["steps"][0]["error"] for episode in project.column("go_post", "episode")] == [
        'there is no element with the id "7" on this page',
        f"it leads to {other_server.root}, which is outside the allowed origins",
    ]
    assert other_server.gets == []


@pytest.mark.parametrize(
    "page", ['<button onclick="for (;;);">Go</button>', "<a href=never>Go</a>"]
)
def test_a_hung_page_leaves_the_others_working(browse, server, page):
    server.files["/never"] = lambda request: asyncio.Future()
    hung, other = browse(serve(server, "/", page)), browse(serve(server, "/b", "<input>"))
    hung.session.settings = hung.session.settings._replace(page_timeout=1)
    with pytest.raises(PageError, match=rf"{server.root}/\w* did not respond for 1 s"):
        hung.attempt("click", bid="1")
    assert other.do("fill", bid="1", value="fine")["changed"]


@pytest.mark.parametrize("what", ["tab", "browser"])
def test_a_crash_costs_one_episode(browse, server, run, what):
    page = browse(url := serve(server, "/", "<input>"))
    tabs = page.session.tabs
    devtools = run(tabs.context.browser.new_browser_cdp_session())
    for process in run(devtools.send("SystemInfo.getProcessInfo"))["processInfo"]:
        if process["type"] == {"tab": "renderer"}.get(what, what):
            psutil.Process(process["id"]).kill()
    with pytest.raises(PageError, match=f"the {what} crashed on {url}"):
        page.attempt("fill", bid="1", value="lost")
    assert browse(url).do("fill", bid="1", value="fine")["changed"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, None])
def test_no_browser_outlives_the_run(project, server, number):
    go_on = threading.Event()
    server.script = lambda call: when(go_on, DONE_REPLY)
    project.task(STEP)
    project.rows({"q": "a", "start_url": "demo"})
    process = project.start()
    wait_until(lambda: server.calls)
    started = psutil.Process(process.pid).children(recursive=True)
    assert any("chrom" in child.name().lower() for child in started)
    if number:
        process.send_signal(number)
    if number != signal.SIGKILL:
        go_on.set()
    project.finish(process, {signal.SIGKILL: -9, signal.SIGINT: 130, None: 0}[number])
    wait_until(lambda: not alive(started))


@pytest.mark.parametrize("url", ["/" + "a" * 300, "/?" + "a" * 9000], ids=["path", "query"])
def test_a_url_too_long_for_the_gate_prints_no_traceback(browse, caplog, url):
    page = browse("http://demo.test/")
    assert page.evaluate(f"fetch('{url}').then(reply => reply.status)") >= 400
    assert not caplog.records
