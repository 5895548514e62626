"""One run of many tasks in Chromium, played by a script that sees only the request.

It keeps no state: each reply is a function of the prompt. So it shows that the harness gives a
model what the task needs, and says nothing of any model. The pages report success to the server.
"""

import json
import math
import re
import secrets

from aiohttp import web

from tests.support.browser import serve
from tests.support.server import completion

WIN = "<meta charset=utf-8><script>win = () => fetch('/won/TASK', {mode: 'no-cors'})</script>"
LINES = [f"entry {n}: nothing" for n in range(10_000)]
LINES[7321] = "entry 7321: the code is heron"
CHECK = "<input aria-label=Code oninput=\"value == 'heron' && win()\">"
ROWS = "<p style='height: 40px'>filler</p>" * 30
AT_END = 'onscroll="scrollTop + clientHeight > scrollHeight - 2 && win()"'
PAGES = {
    "sum": "<p>Kettle: 17 euros</p><a href=/toaster>Toaster</a>",
    "canvas": """<p>Click the canvas at 30, 40.</p><canvas style='margin: 50px' onclick="
        Math.hypot(event.offsetX - 30, event.offsetY - 40) < 2 && win()"></canvas>""",
    "drag": """<div draggable=true>Card</div>
        <div style='height: 90px' ondragover=event.preventDefault() ondrop=win()></div>""",
    "draw": """<canvas onmousedown="from = event.offsetX" onmousemove="moves++"
        onmouseup="event.offsetX - from == 100 && moves > 5 && win()"></canvas>
        <script>moves = 0</script>""",
    "keys": """<input onkeydown="(keys += event.key) == 'abcEscape' && win()">
        <script>keys = ''</script>""",
    "prompt": """<button onclick="prompt('What is 6 times 7?') == 42 && win()">Ask</button>""",
    "upload": """<input type=file onchange="files[0].text().then(t => t == 'my CV' && win())">""",
    "frame": "<iframe src=/inner></iframe>",
    "pane": f"<nav style='width: 99px; height: 200px; overflow: auto' {AT_END}>{ROWS}</nav>{ROWS}",
    "date": """<input type=date onchange="value == '2026-03-14' && win()">""",
    "icon": """<a href=/cart><svg width=16 height=16></svg></a>
        <a href=/won/icon?settings><svg width=16 height=16></svg></a>""",
    "pre": f"<pre>if a:\n    robin\nelse:\n        heron\n</pre>{CHECK}",
    "select": """<select onchange="selectedIndex == 200 && win()">"""
    + "".join(f"<option>Region {n} ({n * 37})" for n in range(201)),
    "editable": """<div contenteditable oninput="innerText == 'Dear Ann,\\nthanks' && win()"
        style='white-space: pre'>Dear Ann,</div>""",
    "long": "<pre>" + "\n".join(LINES) + f"</pre>{CHECK}",
    "many": "".join(f"<p>{line}" for line in LINES[5000:7400]) + CHECK,
    "wildcard": "<a href=http://shop.localhost:PORT/won/wildcard>Shop</a>",
}


class View:
    """What a request shows."""

    def __init__(self, call):
        self.system = call.body["messages"][0]["content"]
        self.history, _, self.page = call.prompt.partition("\nPage: ")
        self.task = re.match(r"Goal: (\w+)", self.history)[1]
        self.done = re.findall(r"^\d+\. (.*)", self.history, re.MULTILINE)

    def bid(self, pattern):
        return re.search(rf"\[(\d+)\] {pattern}", self.page)[1]

    def corner(self, role):
        return map(int, re.search(rf"{role} x=(\d+) y=(\d+)", self.page).groups())


def moves(view):
    """Yield a task's replies, in the forms that models write. Only the next one is computed."""
    page, bid = view.page, view.bid
    match view.task:
        case "sum":
            yield lambda: json.dumps(
                {"thought": re.search(r"Kettle: \d+", page)[0], "action": {"click": bid("link")}}
            )
            prices = re.findall(r"(?:Kettle|Toaster): (\d+)", view.history + page)
            yield lambda: f'send_msg_to_user("{sum(map(int, prices))}")'
        case "canvas":
            x, y = view.corner("canvas")
            yield lambda: f"mouse_click({x + 200}, {y})"  # it misses, and has no effect
            yield lambda: f"mouse_click({x + 30}, {y + 40})"
        case "drag":
            yield lambda: f"drag_and_drop({bid('.*draggable')!r}, {bid('.*droppable')!r})"
        case "draw":
            x, y = view.corner("canvas")
            yield lambda: f"mouse_drag_and_drop({x + 5}, {y + 5}, {x + 105}, {y + 5})"
        case "keys":
            yield lambda: f"focus('{bid('textbox')}')\nkeyboard_type('abc')"
            yield None  # the reply before held two actions
            yield lambda: json.dumps([{"action": "keyboard_press", "key": "Escape"}])
        case "prompt":
            yield lambda: f"I will ask.\n```python\nclick(bid={bid('button')})\n```"
            factors = map(int, re.findall(r"(?:What is|times) (\d)", page))
            yield lambda: f'answer_dialog("{math.prod(factors)}")'
        case "upload":
            [name] = json.loads(re.search("can upload: (.*)", view.system)[1])
            yield lambda: f"upload_file('{bid('button')}', 'task.yaml')"  # it is not the row's
            yield lambda: f"upload_file('{bid('button')}', '{name}')"
        case "frame":
            yield lambda: "scroll(0, 5000)"
        case "pane":
            yield lambda: f"scroll(0, 5000, bid='{bid('.*scrolled=')}')"
        case "date":
            yield lambda: f"fill('{bid('textbox')}', '03/14/2026')"
            form = view.history.partition("takes a value as ")[2][:10]
            date = form.replace("YYYY", "2026").replace("MM", "03").replace("DD", "14")
            yield lambda: f"fill('{bid('textbox')}', '{date}')"
        case "icon":
            call = {"name": "click", "arguments": {"bid": None, "button": None}}
            yield lambda: native(call["name"], call["arguments"] | {"bid": bid("link.*settings")})
        case "pre":
            deepest = re.search(r'" {8}(\w+)"', page)[1]
            yield lambda: f"fill('{bid('textbox')}', '{deepest}')"
        case "select":
            label = re.search(r"Region 200 \(\d+\)", page)[0]
            yield lambda: f"select_option('{bid('combobox')}', '{label}')"
        case "editable":
            text = json.loads(re.search(r'textbox value=(".*")', page)[1]) + "\nthanks"
            yield lambda: f"fill('{bid('textbox')}', {text!r})"
        case "long" | "many":
            yield lambda: "find_in_page('the code is')"
            code = '(?m)^.*"entry 7321: the code is (\\w+)'
            yield lambda: f"It is {re.search(code, page)[1]}.\nscroll(0, 999999)"
            word = "It is (\\w+)"
            yield lambda: f"fill('{bid('textbox')}', '{re.search(word, view.history)[1]}')"
        case "wildcard" | "login":
            yield lambda: f"click('{bid('link')}')"


def native(name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return completion(None, tool_calls=[{"id": "a", "type": "function", "function": function}])


def script(call):
    if call.prompt.startswith("An agent"):  # the judge can check the sum only from the thoughts
        goal = re.search(r"Goal: (\w+)", call.prompt)[1]
        prices = re.findall(r"(?:Kettle|Toaster): (\d+)", call.prompt)
        is_right = goal != "sum" or call.prompt.endswith(f"answered: {sum(map(int, prices))}")
        return json.dumps({"reason": "", "success": is_right and len(call.media()) == 1})
    view = View(call)
    for number, reply in enumerate(moves(view)):
        if number == len(view.done):
            return reply()
    return 'send_msg_to_user("done")'


def test_a_task_for_each_ability(project, server, other_server):
    cookie, token = secrets.token_hex(12), f"1{secrets.token_hex(12)}"

    async def account(request):
        if request.cookies.get("session") != cookie:
            return web.Response(text="Log in first.")
        body = f"<p>Session {cookie}</p><a href=/won/login>Go</a>"
        body += "<script>document.write(localStorage.token)</script>"
        return web.Response(text=body, content_type="text/html")

    server.script, server.files["/login"] = script, account
    for name, body in PAGES.items():
        body = WIN.replace("TASK", name) + body.replace("PORT", str(other_server.port))
        serve(server, f"/{name}", body)
    serve(server, "/toaster", "<p>Toaster: 25 euros</p>")
    serve(server, "/inner", f"{ROWS}<script>onscroll = () => scrollY > 999 && top.win()</script>")
    cookies = [{"name": "session", "value": cookie, "domain": "127.0.0.1", "path": "/"}]
    origins = [{"origin": server.root, "localStorage": [{"name": "token", "value": token}]}]
    project.write("login.json", json.dumps({"cookies": cookies, "origins": origins}))
    project.write("data/cv.txt", "my CV")
    more = {"upload": {"uploads": ["cv.txt"]}, "login": {"storage_state": "login.json"}}
    names = [*PAGES, "login"]
    project.rows(*({"goal": n, "start_url": f"{server.root}/{n}"} | more.get(n, {}) for n in names))
    (project.path / "in.jsonl").rename(project.path / "data/in.jsonl")
    settings = {"vision": True, "allow_origins": [f"*.localhost:{other_server.port}"]}
    settings |= {"page_timeout": 120, "at_once": 2}
    command = ["run", "web_episodes", "--input_file=data/in.jsonl", "--save_dir=out"]
    project.cli(*command, "--endpoint", server.url, f"browse.agent_args={json.dumps(settings)}")

    won = {path[5:] for path in server.gets + other_server.gets if path.startswith("/won/")}
    assert won == set(names) - {"sum"}
    assert project.column("judge_post", "goal") == names
    assert project.responses("browse")[0] == "42"
    episodes = dict(zip(names, project.column("browse_post", "episode"), strict=True))
    failed = {n: s["error"] for n, e in episodes.items() for s in e["steps"] if s["error"]}
    assert failed == {
        "date": "this field takes a value as YYYY-MM-DD",
        "upload": '"task.yaml" can\'t be uploaded. Files: cv.txt',
    }
    assert episodes["sum"]["page"]["url"] == f"{server.root}/toaster"

    # The page printed the login's secrets, and no file or request has them.
    assert episodes["login"]["steps"][0]["page"]["tree"].count("[hidden]") == 2
    written = b"".join(path.read_bytes() for path in project.out.rglob("*") if path.is_file())
    sent = json.dumps([call.body for call in server.calls])
    assert not any(s.encode() in written or s in sent for s in (cookie, token))

    # Each line is a request and its reply. The two failed steps and the miss are left out.
    asked = {call.prompt: call for call in server.calls if call.prompt.startswith("Goal: ")}
    lines = project.read("final_web_episodes")
    assert len(lines) == len(asked) - 3
    for line in lines:
        system, user, reply = line["messages"]
        call = asked["".join(part.get("text") or "" for part in user["content"])]
        assert system["content"][0]["text"] == call.body["messages"][0]["content"]
        [image] = line["images"]
        assert (project.out / image).read_bytes() == call.media()[0][1]
        assert reply.get("tool_calls") or reply["content"][0]["text"] == script(call)
