"""`other_server` stands for the rest of the world."""

import socket

import pytest
from aiohttp import web

from pipeline.agents.browser.episode.origins import allowed_origins, is_allowed, origin_of
from pipeline.errors import RowError
from tests.support.browser import serve

# Each way to ask for something, awaited until it has worked or failed.
ASK = """async () => {
  const there = "THERE", socket = there.replace("http", "ws");
  const ended = o => new Promise(done => { o.onload = o.onerror = o.onopen = o.onmessage = done; });
  const tag = (name, src) => document.body.appendChild(Object.assign(document.createElement(name), {src}));
  const worker = `fetch("${there}/worker", {mode: "no-cors"}).finally(() => postMessage(1))`;
  await Promise.allSettled([
    fetch(`${there}/fetch`, {mode: "no-cors"}),
    fetch("/away", {mode: "no-cors"}),
    ended(tag("img", `${there}/image`)),
    ended(tag("script", `${there}/script`)),
    ended(new WebSocket(`${socket}/socket`)),
    ended(new Worker(URL.createObjectURL(new Blob([worker])))),
  ]);
}"""  # noqa: E501
ASKED = {"/fetch", "/redirected", "/image", "/script", "/socket", "/worker"}


@pytest.fixture
def home(server, other_server):
    async def away(request):
        raise web.HTTPFound(serve(other_server, "/redirected", "<h1>There</h1>"))

    server.files["/away"] = away
    there = other_server.root
    return serve(
        server,
        "/",
        f"""<input><iframe src={there}/frame></iframe><a href={there}/link>Link</a>
        <a href=away>Redirect</a><a href={there}/tab target=_blank>Tab</a>
        <button onclick="window.open('away')">Popup</button>
        <form action={there}/form><button>Form</button></form>""",
    )


def test_nothing_reaches_another_origin(browse, home, other_server):
    page = browse(home)
    page.evaluate(ASK.replace("THERE", other_server.root))
    page.do("fill", "textbox", value="typed")
    reason = f"it leads to {other_server.root}, which is outside the allowed origins"
    for way in ('link "Link"', 'link "Redirect"', 'link "Tab"', 'button "Popup"', 'button "Form"'):
        assert page.attempt("click", way)["error"] == reason, way
        assert page.url == home and "typed" in page.tree and "tabs" not in page.session.page
    assert "outside the allowed" in page.attempt("goto", url=other_server.root)["error"]
    assert page.attempt("goto", url="/away")["error"] == reason
    assert other_server.gets == []
    assert page.session.tabs.blocked == {other_server.root}


def test_an_allowed_origin_is_reached_in_the_same_ways(browse, home, other_server):
    page = browse(home, allow_origins=[other_server.root])
    page.evaluate(ASK.replace("THERE", other_server.root))
    page.do("click", 'button "Popup"')
    assert 'heading "There"' in page.tree
    assert set(other_server.gets) >= ASKED | {"/frame"}


def test_webrtc_sends_no_packet(browse, home):
    gather = """async port => {
      const peer = new RTCPeerConnection({iceServers: [{urls: `stun:127.0.0.1:${port}`}]});
      peer.createDataChannel("a");
      await peer.setLocalDescription();
      await new Promise(done => setTimeout(done, 500));
    }"""
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        browse(home).evaluate(f"({gather})({listener.getsockname()[1]})")
        with pytest.raises(BlockingIOError):
            listener.recv(1, socket.MSG_DONTWAIT)


def test_no_file_is_opened(browse, server, tmp_path):
    (file := tmp_path / "note.html").write_text("<h1>private</h1>")
    uri = file.as_uri()
    page = browse(home := serve(server, "/", f"<a href={uri}>File</a><iframe src={uri}></iframe>"))
    page.attempt("click", "link")
    for url in (uri, f"view-source:{uri}", "javascript:document.write(1)", "data:text/html,1"):
        assert "outside the allowed origins" in page.attempt("goto", url=url)["error"]
    assert page.url == home and "private" not in page.tree
    with pytest.raises(RowError, match="start_url must start with http"):
        browse(uri)


def test_a_start_url_that_does_not_load(browse, home, other_server):
    with pytest.raises(RowError, match=f"leads to {other_server.root}.*Add that to allow_origins"):
        browse(f"{home}away")
    other_server.stop()
    with pytest.raises(RowError, match="did not load: net::ERR_CONNECTION_REFUSED"):
        browse(other_server.root)


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        (" HTTPS://Shop.Example/a?b ", "https://shop.example:443"),
        ("http://a.example@b.example:81", "http://b.example:81"),
        ("http://[::1]:8000/", "http://[::1]:8000"),
        ("http://bücher.example", "http://xn--bcher-kva.example:80"),
        *[
            (url, None)
            for url in ("http://*", "http://a,b", "http://a;b", "http://a:x", "a.example")
        ],
    ],
)
def test_origin_of(url, origin):
    assert origin_of(url) == origin


def test_a_wildcard_takes_subdomains_and_nothing_else():
    origins = allowed_origins("*.Example.com", "it")
    assert origins == ["http://*.example.com:80", "https://*.example.com:443"]
    assert allowed_origins("https://*.example.com:8/", "it") == ["https://*.example.com:8"]
    assert is_allowed("https://a.b.example.com/x", origins)
    for host in ("example.com", "aexample.com", "a.example.com.example", "a.example.com:81"):
        assert not is_allowed(f"http://{host}/.example.com:80", origins)
    for entry in ("*", "*.com", "*.0.0.1", "*.*.example.com", "a*.example.com", "*.a.example,b"):
        with pytest.raises(RowError):
            allowed_origins(entry, "it")
