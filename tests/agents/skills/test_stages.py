"""Each stage alone, on MiniWoB++; and the rules of cleaning and of reading a proposal."""

import asyncio
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from pipeline.agents.skills.learning.clean import clean
from pipeline.agents.skills.learning.proposal import read_proposal
from pipeline.agents.skills.library import read_library, without
from tests.agents.skills.scripted import OPEN, act, kind
from tests.support.browser import bid_of, need_chromium

LOG_IN = '''\
def log_in(user: str, password: str):
    """Fill in the login form and send it."""
    fill(find("textbox"), user)
    fill(find("textbox", "", 1), password)
    click(find("button", "Login"))
'''


def logging_in(call):
    if kind(call) == "judge":
        return json.dumps({"reason": "the form was sent", "success": True})
    user, password = re.search(r'username "(\w+)" and the password "(\w+)"', call.prompt).groups()
    if kind(call) == "induce":
        return f"```python\n{LOG_IN}\nlog_in({user!r}, {password!r})\n```"
    if "log_in(" in call.body["messages"][0]["content"]:
        return act("log_in", user=user, password=password)
    first, second = re.findall(r"\[(\d+)\] textbox", call.prompt)
    plan = [
        act("click", bid="999"),
        act("fill", bid=first, value=user),
        act("fill", bid=second, value=password),
        act("click", bid=bid_of(call.prompt, "button")),
    ]
    return plan[len(re.findall(r"^\d+\. ", call.prompt, re.MULTILINE))]


def test_each_stage_runs_alone(project, server):
    need_chromium()
    server.script = logging_in
    model = ("--model", "m", "--endpoint", server.url)

    def stage(name, *args):
        command = [Path(sys.executable).with_name("stepmill"), "skills", name, *args]
        output = subprocess.check_output(command, cwd=project.path, env=project.env)
        project.write(f"{name}.jsonl", output)
        return json.loads(output)

    site = ("--website", "miniwob", "--task_ids")
    solved = stage("solve", *site, "login-user:0", *model)
    assert solved["solved"] and len(solved["episode"]["steps"]) == 4
    assert stage("judge", "solve.jsonl", *model)["verdict"]["success"]
    cleaned = stage("clean", "judge.jsonl")["cleaned"]
    assert len(cleaned) == 3 and cleaned[2] == 'click(find("button", "Login"))  # This is next.'

    early = project.cli("skills", "verify", "clean.jsonl", "--library", "lib.py", *model, code=2)
    assert "has nothing to verify" in early
    assert LOG_IN in stage("induce", "clean.jsonl", *model)["proposal"]
    assert stage("verify", "induce.jsonl", "--library", "lib.py", *model)["kept"] == ["log_in"]
    anew = stage("induce", "verify.jsonl", *model)
    assert (anew["kept"], anew["verification"]) == ([], None)
    for task in ("login-user:0", "login-user:1"):  # the one that it came from, and another
        again = stage("solve", *site, task, "--library", "lib.py", *model)
        assert again["solved"] and again["model_calls"]["solve"] == 1

    data = {"episode": solved["episode"], "reset": "touch made", "id": "7"}
    project.write("web_post.jsonl", json.dumps({"history": {}, "user_data": data}))
    from_batch = stage("clean", "web_post.jsonl")
    assert from_batch["cleaned"] == cleaned and from_batch["task"]["reset"] is None
    assert "in.jsonl:1: this is no episode" in project.cli("skills", "clean", "in.jsonl", code=2)


def test_a_slow_page_gets_more_time_and_only_fresh_plays_an_episode_again(project, server):
    need_chromium()
    server.script = lambda call: act("send_msg_to_user", text="Done")
    server.files["/never"] = lambda request: asyncio.Future()
    task = {"intent": "Look.", "reset": "echo >> resets"}
    project.rows(
        task | {"task_id": 1, "start_url": "demo"},
        task | {"task_id": 2, "start_url": f"{server.root}/never"},
    )

    def solve(*flags, code=0):
        site = ("--website=w", "--tasks=in.jsonl", "--model=m", "--endpoint", server.url)
        return project.cli("skills", "solve", *site, *flags, code=code)

    for flags, resets in [((), 1), (("--page_timeout=90",), 1), (("--fresh",), 2)]:
        solve("--task_ids=1", *flags)
        assert len((project.path / "resets").read_text()) == resets
    assert "did not respond for 0.5 s" in solve("--task_ids=2", "--page_timeout=0.5", code=3)
    assert "--page_timeout: should be above 0" in solve("--page_timeout=0", code=2)


def test_cleaning():
    def step(name, url="/a", changed=True, error=None, target="", **args):
        page = {"url": f"http://site{url}", "tree": '[1] textbox\n[2] textbox\n [3] link "\\"Go"'}
        outcome = {"changed": changed, "error": error, "notes": [], "target": target}
        return {"action": {"name": name, "args": args}, "page": page, "thought": "", **outcome}

    steps = [
        step("fill", bid="2", value="mistyped"),
        step("click", bid="9", error="no such element"),
        step("fill", value="02139", bid="2"),
        step("hover", bid="1", changed=False),
        step("click", bid="3", target="link"),
        step("go_back", "/b"),
        step("click", bid="3", target="button"),
        step("go_back", "/b"),
        step("send_msg_to_user", changed=False, text="ok") | {"thought": "It is\ndone. So stop."},
    ]
    steps.insert(-1, step("goto") | {"action": {"name": "goto", "args": {"url": "http://site/c"}}})
    episode = {"format": 2, "steps": steps, "ending": "answered", "answer": "ok"}
    assert clean(episode) == [
        'fill(find("textbox", "", 1), "02139")',
        'click(find("link", "\\"Go"))',
        "go_back()",
        'goto("/c")',
        'send_msg_to_user("ok")  # It is done.',
    ]
    steps[5]["page"]["tree"] += '\n"Price: 30.50"'
    for thought, format, returns in ("It is 30.50.", 2, 2), ("Not 3.", 2, 1), ("30.50", 1, 1):
        steps[5]["thought"] = thought
        lines = clean(episode | {"format": format})
        assert sum(line.startswith("go_back") for line in lines) == returns


CALLER = 'def both():\n    """Both."""\n    open_issue("a")\n'


@pytest.mark.parametrize(
    ("reply", "refused"),
    [
        ("Sorry, I can't.", {"(the reply)": "not Python"}),
        ("```python\n```", {"(the reply)": "no new function"}),
        (f"```python\n{OPEN}open_issue(", {"(the reply)": "not Python"}),
        (f"{OPEN}open_issue(name)", {"open_issue": 'uses "name"'}),
        (f"{OPEN}open_issue(open('f').read())", {"open_issue": 'uses "open"'}),
        (f"{OPEN}open_issue(''.__class__)", {"open_issue": "can't reach the attribute"}),
        (OPEN.replace("open_issue", "clear") + "clear('a')", {"clear": "is taken"}),
        (OPEN.replace("open_issue", "click") + "click('a')", {"click": "is taken"}),
        ("def bare():\n    go_back()\nbare()", {"bare": "needs a docstring"}),
        (
            f"import time\n{OPEN}    time.sleep(1)\n{CALLER}both()",
            {"open_issue": 'uses "time"', "both": "calls open_issue, which was refused"},
        ),
    ],
)
def test_a_proposal_that_is_refused_unplayed(reply, refused):
    proposal = read_proposal(reply, {}, {})
    assert not proposal.skills and proposal.refused.keys() == refused.keys()
    assert all(cause in proposal.refused[name] for name, cause in refused.items())


CODE = f'{OPEN}open_issue("a")'


@pytest.mark.parametrize(
    "reply",
    [
        f"Here is the function:\n\n{CODE}\n\nIt opens an issue, and that's all.",
        f"Sure: ```Python\n{CODE}```",
        f"~~~py title\r\n{CODE}\r\n~~~",
        "```text\n[1] link\n```\n1. Code:\n" + textwrap.indent(f"```\n{CODE}\n```", "   "),
        f"```python\n{OPEN}\nif __name__ == '__main__':\n    open_issue('a')\n```",
        json.dumps({"thought": "One step.", "code": CODE}),
        "```json\n" + json.dumps({"functions": [OPEN], "steps": ["open_issue('a')"]}) + "\n```",
        json.dumps({"code": f"```python\n{CODE}\n```"}),
    ],
    ids=range(8),
)
def test_a_proposal_in_each_usual_form(reply):
    proposal = read_proposal(reply, {}, {})
    assert (proposal.skills["open_issue"].source, proposal.refused) == (OPEN.strip(), {})
    assert proposal.script.source.endswith("open_issue('a')")


def test_a_proposal_never_replaces_a_kept_skill(tmp_path):
    (tmp_path / "lib.py").write_text(OPEN)
    library = read_library(tmp_path / "lib.py")
    steps = "go_back()\nboth()\ngo_back()"
    repeated = read_proposal(
        f"```py\n{OPEN}{CALLER}```\nThen:\n```\n{steps}\n```", library, library
    )
    assert (list(repeated.skills), repeated.refused) == (["both"], {})
    assert repeated.script.source.endswith("\n go_back()\n both()")
    changed = read_proposal(f"{OPEN}    go_back()\nopen_issue('a')", library, library)
    assert not changed.skills and "is taken" in changed.refused["open_issue"]


def test_a_task_that_is_done_again_is_offered_no_caller_of_its_own_skills(tmp_path):
    (tmp_path / "lib.py").write_text(OPEN + CALLER + LOG_IN)
    assert list(without(read_library(tmp_path / "lib.py"), ["open_issue"])) == ["log_in"]
