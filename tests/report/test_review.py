"""`stepmill review`: the real command, with real Chromium and plain HTTP."""

import json
import re
import shutil
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.labels.test_cascade import TASK as CASCADE
from tests.labels.test_cascade import models, truth
from tests.report.test_page import detail, words

TASK = """
write: {model_id_or_path: m, prompt: "Write {q}", to: text}
second:
  model_id_or_path: m
  prompt: "Rate {q}"
  pp_func: {pp_func.std.keep: {min_score: 3}}
"""


def script(call):
    """Row n scores n % 5 + 1. A text is good, for these tests, unless its n is a multiple of 3."""
    verb, n = call.prompt.split()
    return f"I think it over. Score: {int(n) % 5 + 1}" if verb == "Rate" else f"<b>Text</b> {n}"


def verdict(text):
    return "good" if int(text.split()[-1]) % 3 else "bad"


class Review:
    def __init__(self, project, *args):
        self.process, self.printed = project.spawn("review", "out", *args), ""
        while not (found := re.search(r"http://127.0.0.1:(\d+)/", self.printed)):
            line = self.process.stdout.readline()
            assert line, self.printed
            self.printed += line
        self.url, self.port = found[0], int(found[1])

    def send(self, path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port)
        headers = {"Content-Type": "application/json"} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        data = response.read()
        connection.close()
        return response.status, data

    def get(self, path, body=None):
        status, data = self.send(path, body)
        assert status == 200, data
        return json.loads(data)

    def label(self, count):
        rows = []
        while len(rows) < count and (keys := self.get("/state")["next"]):
            rows.append(row := self.get(f"/rows/{keys[0]}"))
            self.get("/labels", {"key": keys[0], "label": verdict(row["blocks"][-1]["text"])})
        return rows


@pytest.fixture
def judged(project, server):
    server.script = script
    project.task(TASK)
    project.numbered(30)
    project.run()
    return project


@pytest.fixture
def tab(browser):
    context, problems = browser.new_context(), []
    context.set_default_timeout(20_000)

    def open_tab(url):
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.goto(url)
        page.locator("#row .text").first.wait_for()
        return page

    yield open_tab
    context.close()
    assert not problems


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        page.locator("body[aria-busy=false]").wait_for()


def label(page, count):
    for _ in range(count):
        press(page, verdict(page.inner_text("#row"))[0])


def test_labels_by_keyboard_outlast_two_tabs_a_kill_and_a_fresh_run(judged, server, tab, report):
    review = Review(judged)
    assert "kept 18 rows and dropped 12" in review.printed
    one, two = tab(review.url), tab(review.url)
    assert re.fullmatch(r"q (\d+) write <b>Text</b> \1", words(one.locator("#row"))[0])
    press(one, "n", "g", "b", "Enter", "u")
    label(one, 3)
    label(two, 2)  # its first row was the other tab's first, and then it goes on after that tab
    assert two.inner_text("#progress") == "5 labelled"
    press(two, "ArrowLeft", "n", "x", "Enter", "ArrowRight")
    review.process.kill()
    review.process.wait()
    lines = judged.read("labels")
    assert [line["note"] for line in lines] == ["gb", "", "", "", "", "", "x"]
    assert lines[0]["key"] == lines[4]["key"] and lines[0]["content"].keys() == {"q", "write"}

    shown = two.inner_text("#row")
    label(two, 1)
    assert "not saved" in two.inner_text("#problem") and two.inner_text("#row") == shown
    with (judged.out / "labels.jsonl").open("a") as file:
        file.write('{"format": 1, "ti')
    review = Review(judged, "--port", str(review.port))
    assert "can't be read, and don't count: 8" in review.printed
    label(two, 25)
    assert "Every row" in two.inner_text("#row")
    press(two, "r")
    assert "Of 18 kept rows, you called 12 good, 6 bad" in two.inner_text("#results")
    assert words(two.locator("#results tbody tr"))[0].startswith("second 12 67% (67% to 67%) 8 ")
    assert words(two.locator("#results tr.current"))[0].startswith("second ≥ 3 as in this run 18")
    assert words(two.locator("#results tbody tr"))[2].startswith("second ≥ 2 24 67% ")

    server.script = lambda call: "Other 4" if call.prompt == "Write 4" else script(call)
    judged.task(TASK.replace("min_score: 3", "min_score: 1"))
    judged.rows(*map(str, range(29, -1, -1)))
    judged.cli("run", "task.yaml", "--endpoint", server.url, "--fresh")
    two.reload()
    two.locator("#row .text").first.wait_for()
    assert words(two.locator("#row")) == ["q 4 write Other 4"]
    assert two.inner_text("#progress") == "29 labelled"
    press(two, "r")
    assert re.search(r"Not counted yet: \d+ earlier label", two.inner_text("#results .panel"))
    assert not two.locator("#results tr.current").count()  # no step drops by the score any more
    press(two, "r")
    label(two, 1)
    assert "Of 30 kept rows, you called 20 good, 10 bad" in report().inner_text("#review")
    review.process.terminate()
    assert "31 rows have a label" in judged.finish(review.process)


def test_the_data_is_blind_and_other_sites_are_refused(project, server):
    server.script = script
    project.task(
        "base_config: {input_file: in.jsonl, save_dir: out, compress: true}\n"
        "first: {pp_func: {pp_func.std.keep: {where: size > 3}}}" + TASK
    )
    project.rows(*({"size": n, "q": str(n)} for n in range(30)))
    project.cli("run", "task.yaml", "--endpoint", server.url)
    review = Review(project)
    key = review.get("/state")["next"][0]
    body = {"key": key, "label": "good"}
    for headers in (
        {"Host": f"example.com:{review.port}"},
        {"Host": "localhost.example.com"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ):
        assert review.send(f"/rows/{key}", **headers)[0] == 403
        assert review.send("/labels", body, **headers)[0] == 403
    assert review.send("/labels", body, Content_Type="text/plain")[0] == 415
    for wrong in ([1], {**body, "label": "fine"}, {**body, "note": 1}):
        assert review.send("/labels", wrong)[0] == 400
    assert review.send("/labels", {**body, "key": "other"})[0] == 404
    assert not (project.out / "labels.jsonl").exists()

    rows = review.label(100)
    assert all(row.keys() == {"key", "blocks", "thumbs", "label", "note"} for row in rows)
    shapes = [[block["label"] for block in row["blocks"]] for row in rows]
    # The rows of the early filter stand among all others, cut to what that filter saw.
    assert (shapes.count(["q"]), shapes.count(["q", "write"]), len(rows)) == (30, 26, 56)
    results = review.get("/results")
    assert [(one["kind"], one["step"], one["rows"], one["good"]) for one in results["strata"]] == [
        ("dropped", "first", 4, 2),
        ("dropped", "second", 10, 7),
        ("passed", "first", 26, 18),
        ("kept", "", 16, 11),
    ]
    assert [(one["score"], one["step"]) for one in results["thresholds"]] == [
        ("size", "first"),
        ("second", "second"),
    ]


def test_a_judge_is_known_by_the_form_of_its_reply(project, server):
    server.script = lambda call: json.dumps(
        {"why": f"Row {call.prompt} is as it is.", "fits": int(call.prompt) % 2 == 0}
    )
    project.task("""
        look:
          model_id_or_path: m
          prompt: "{q}"
          schema: {type: object, properties: {why: {type: string}, fits: {type: boolean}}}
          pp_func: {pp_func.std.keep: {where: look.fits}}
    """)
    project.numbered(8)
    project.run()
    assert {block["label"] for row in Review(project).label(8) for block in row["blocks"]} == {"q"}


def test_a_changed_image_needs_a_new_label(project):
    project.image("a.png")
    project.rows({"image": "a.png", "q": "1"})
    project.task("keep: {model_id_or_path: null}")
    project.run()
    [row] = Review(project).label(5)
    assert row["thumbs"][0].startswith("data:image/webp")
    assert not Review(project).get("/state")["next"]
    project.image("a.png", "blue")
    assert Review(project).get("/state")["next"] == [row["key"]]


def test_stored_labels_still_count_and_mistakes_are_named(judged, report):
    shutil.copy(Path(__file__).with_name("stored") / "labels-1.jsonl", judged.out / "labels.jsonl")
    assert "rest on 3 labels" in report().inner_text("#review")
    assert '"write"' in judged.cli("review", "out", "--hide", "writ", code=2)
    assert "--port 70000" in judged.cli("review", "out", "--port", "70000", code=2)
    judged.write("out/labels.jsonl", '{"format": 2}\n')
    assert "newer Stepmill" in judged.cli("review", "out", code=2)
    judged.write("out/labels.jsonl", '{"text": "mine", "label": "good"}\n')
    assert "another name" in judged.cli("review", "out", code=2)
    judged.write("out/run.json", json.dumps(judged.report() | {"status": "stopped"}))
    assert "not done" in judged.cli("review", "out", code=2)


def test_a_cascade_in_compressed_parts(project, server, report):
    server.script = models
    task = CASCADE.replace("save_dir: out", "save_dir: out\n      parts: 200\n      compress: true")
    steps = "pp_func: [{pp_func.std.measure: {gold: truth}}, {pp_func.std.keep: {equals: 'yes'}}]"
    project.task(f"{task}      {steps}\n")
    project.rows(*({"truth": truth(n), "q": str(n)} for n in range(400)))
    project.cli("run", "task.yaml", "--endpoint", server.url)
    [measures] = project.counts("ask", "measures")
    assert measures["ask"]["rows"] == 400 and measures["ask"]["accuracy"] >= 0.9
    rows = Review(project, "--hide", "truth").label(12)
    assert {block["label"] for row in rows for block in row["blocks"]} == {"q"}
    assert {int(row["blocks"][0]["text"]) // 200 for row in rows} == {0, 1}
    page = report()
    assert "rest on 12 labels" in page.inner_text("#review")
    assert re.search(r"tiny answered \d+ of 400 rows, from confidence", page.inner_text("#steps"))
    assert "Probabilities no 99.9% yes 0.1% confidence 0.999" in words(page.locator("#detail"))[0]
    assert "Prompt 0 Reply with exactly one of these, and nothing else: yes, no Reply" in detail(
        page
    )
    assert "Reply length" not in page.inner_text("#charts")
    page.fill("#search", '"answered_by": "small"')
    assert page.locator(".item").count() > 50
