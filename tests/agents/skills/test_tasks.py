"""Reading tasks, and WebArena's checks. Its sites are not run: small pages stand in for them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiohttp import web

from pipeline.agents.skills.tasks import webarena
from pipeline.agents.skills.tasks.criteria import Answers, url_matches
from pipeline.agents.skills.tasks.read import read_tasks
from pipeline.errors import ConfigError
from tests.agents.skills.scripted import act, task_record
from tests.support.browser import need_chromium, serve

ROW = {"task_id": 1, "intent": "Do it", "start_url": "http://127.0.0.1:9/"}


@pytest.fixture
def read(tmp_path):
    def read(*rows, ids=None, website="site"):
        (tmp_path / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return read_tasks(website, str(tmp_path / "t.jsonl"), ids, tmp_path / "out")

    return read


def test_all_of_webarena_loads(monkeypatch, tmp_path):
    with pytest.raises(ConfigError, match="WA_SHOPPING_ADMIN is not set"):
        monkeypatch.delenv("WA_SHOPPING_ADMIN", raising=False)
        read_tasks("admin", None, "0", tmp_path)
    for site in webarena.SITES:
        monkeypatch.setenv(f"WA_{site.upper()}", f"http://{site}.test/")
    sites = ("shopping", "admin", "reddit", "gitlab", "map")
    tasks = {t.task_id: t for site in sites for t in read_tasks(site, None, None, tmp_path)}
    assert sorted(map(int, tasks)) == list(range(812))
    assert all(task.eval and task.family for task in tasks.values())
    assert not any(
        "__SHOP" in t.model_dump_json() or "|AND|" in t.start_url for t in tasks.values()
    )
    assert tasks["0"].start_url == "http://shopping_admin.test"
    chosen = read_tasks("shopping", None, "21-30,47", tmp_path)
    assert [task.task_id for task in chosen] == ["21", "22", "23", "24", "25", "26", "47"]


def test_ids_are_taken_in_the_order_given(read):
    rows = [ROW | {"task_id": name} for name in (1, 2.0, 3, 10, "2024-01", "a09", "a10")]
    chosen = read(*rows, ids="10, 1 - 3,2,2024-01,a09-10,")
    assert [task.task_id for task in chosen] == ["10", "1", "2", "3", "2024-01", "a09", "a10"]


def arena(**criteria):
    return ROW | {"sites": ["reddit"], "eval": criteria}


def page_check(**check):
    content = {"required_contents": {"must_include": ["x"]}}
    return arena(eval_types=["program_html"], program_html=[check | content])


@pytest.mark.parametrize(
    ("rows", "ids", "message"),
    [
        ([ROW, ROW | {"intent": "Other"}], None, "t.jsonl:2: the task_id 1 is also at"),
        ([{"task_id": 1, "Intent": "x", "start_url": "demo"}], None, 'Should "Intent" be "intent"'),
        ([ROW | {"resett": "x"}], None, 't.jsonl:1: Should "resett" be "reset"'),
        ([ROW | {"start_url": "file:///notes"}], None, "t.jsonl:1: start_url must start with http"),
        ([ROW], "2", 'no task "2". It has: 1'),
        ([ROW], "", 'no task ""'),
        ([ROW], "1-999999999999", "100,000 at most"),
        ([], None, "has no task"),
        ([arena(eval_types=["url_match"])], None, "url_match needs a value in reference_url"),
        ([page_check(url="func:open('made')")], None, "func: takes a plain call of one of"),
        ([page_check(locator="func:reddit_get_post_url(exit())")], None, "takes a plain call"),
    ],
)
def test_mistakes_are_named(read, monkeypatch, rows, ids, message):
    monkeypatch.setenv("WA_REDDIT", "http://reddit.test")
    with pytest.raises(ConfigError, match=message):
        read(*rows, ids=ids, website="reddit")


@pytest.mark.parametrize(
    ("wanted", "right", "wrong"),
    [
        ({"exact_match": "Blue Mug"}, " 'blue mug' ", "the Blue Mug"),
        ({"must_include": ["mug", "12"]}, "112 Mugs", "a mug"),
        ({"must_include": ["3"]}, "There are 3.", "13, or 3.5"),
    ],
)
def test_answers(wanted, right, wrong):
    assert Answers(**wanted).is_met_by(right) and not Answers(**wanted).is_met_by(wrong)


def test_urls():
    reference = "http://a/find/?q=tea |OR| http://a/search?q=green+tea"
    assert url_matches(reference, "http://a/search/more?page=2&q=tea")
    assert not url_matches(reference, "http://a/search?q=coffee")
    assert not url_matches(reference, "http://a/other?q=tea")


class Shop(BaseHTTPRequestHandler):
    """The three routes of Magento's API that checks use, and an order's page."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.reply("a-token")

    def do_GET(self):
        if not self.path.startswith("/rest"):
            self.reply(f"Order at {self.path}")
        elif self.headers["Authorization"] != "Bearer a-token":
            self.send_error(401)
        elif "/orders?" in self.path:
            self.reply({"items": [{"increment_id": "000000190"}]})
        else:
            self.reply([{}, {"nickname": "Bo", "ratings": [{"percent": 80}]}])

    def reply(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


@pytest.fixture
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_checks_and_a_login_in_a_real_browser(project, server, shop):
    need_chromium()

    async def account(request):
        text = f"<p id=who>{request.cookies.get('user')} &amp; co</p>"
        return web.Response(text=text, content_type="text/html")

    server.files["/f/tea/7/a-post"] = account
    serve(server, "/f/tea/7/", "<h1>The whole post</h1>")
    member = '<td data-label=Account><span class="gl-avatar-labeled-sublabel">@{}</span>'
    row = f"<tr>{member}<td class=col-max-role><span>{{}}</span>"
    serve(server, "/members", f"<table>{row.format('a', 'Owner')}{row.format('b', 'Guest')}")
    checks = [
        ("func:reddit_get_post_url('__last_url__')", "", {"must_include": ["x |OR| whole post"]}),
        ("last", "document.querySelector('#who').innerHTML", {"exact_match": "ada & co"}),
        (
            "__REDDIT__/members",
            "func:gitlab_get_project_memeber_role(__page__, 'b')",
            {"exact_match": "Guest"},
        ),
        ("func:shopping_get_latest_order_url()", "", {"must_include": ["order_id/190/"]}),
        ("last", "func:shopping_get_sku_latest_review_author('B0')", {"exact_match": "Bo"}),
        ("last", "func:shopping_get_sku_latest_review_rating('B0')", {"exact_match": "80"}),
    ]
    right = {
        "eval_types": ["string_match", "url_match", "program_html"],
        "reference_answers": {"fuzzy_match": "N/A"},
        "string_note": "The post is locked.",
        "reference_url": "__REDDIT__/f/tea",
        "program_html": [
            {"url": url, "locator": locator, "required_contents": content}
            for url, locator, content in checks
        ],
    }
    absent = {"locator": "document.querySelector('#no').value", "required_contents": checks[1][2]}
    start = {"start_url": "__REDDIT__/f/tea/7/a-post", "storage_state": "login.json"}
    start["sites"] = ["reddit", "shopping"]
    project.rows(
        arena(**right) | start,
        arena(**right | {"program_html": [absent]}) | start | {"task_id": 2},
        ROW | {"task_id": 3, "start_url": server.root + "/members", "reset": "echo down; exit 4"},
    )
    replies = {
        "Goal:": act("report_infeasible", reason="it is locked"),
        "Task:": '{"same": true}',
        "An ag": '{"reason": "", "success": false}',
    }
    server.script = lambda call: replies[call.prompt[:5]]
    project.env |= {"WA_REDDIT": server.root, "WA_SHOPPING": shop}
    learn = ("skills", "learn", "--website", "reddit", "--tasks", "in.jsonl", "--model", "m")
    learn += ("--endpoint", server.url)
    assert "login.json can't be used: No such file" in project.cli(*learn, code=2)

    cookie = {"name": "user", "value": "ada", "url": server.root}
    project.write("login.json", json.dumps({"cookies": [cookie]}))
    assert "ended with code 4: down" in project.cli(*learn, code=1)
    assert [task_record(project, n, website="reddit")["solved"] for n in (1, 2)] == [True, False]
    [compared] = [prompt for prompt in server.prompts if prompt.startswith("Task:")]
    assert "The post is locked." in compared and "N/A it is locked" in compared
