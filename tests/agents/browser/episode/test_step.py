"""`agent: browser`, `stepmill web run` and `web_episodes`, through the command line."""

import json
import re
import shutil
from pathlib import Path

import pytest

from pipeline.agents.browser.episode import judge
from pipeline.agents.browser.episode.record import read_episode
from pipeline.errors import RowError
from tests.support.browser import SENCHA, SENCHA_GOAL, player
from tests.support.project import REPO

STORED = Path(__file__).with_name("stored") / "episode-1.json"
PLANS = {
    SENCHA_GOAL: SENCHA,
    "On which days do parcels leave?": [("send_msg_to_user", {"text": "On Mondays."})],
    "Order 100 g of Rooibos to Leeds.": [("report_infeasible", {"reason": "Too far."})],
}


def shop_script(call):
    if call.prompt.startswith("Goal: "):
        return player(PLANS)(call)
    return json.dumps({"reason": "I looked.", "success": "Sencha is in the basket" in call.prompt})


def test_web_episodes_exports_the_good_ones_and_replays_without_a_browser(project, server):
    server.script = shop_script
    command = ["run", "web_episodes", "--input_file", REPO / "examples/web_goals.jsonl"]
    command += ["--save_dir", "out", "--endpoint", server.url]
    project.cli(*command)
    project.check_accounts()
    assert [r["reason"] for r in project.read("browse_dropped")] == ["the agent gave up"]
    assert project.column("judge_dropped", "verdict") == [{"reason": "I looked.", "success": False}]
    assert project.responses("browse") == ["It is in the basket.", "On Mondays."]

    # Each conversation is a request that the model got. The failed step is no example.
    asked = [
        c.body["messages"] for c in server.calls if c.prompt.startswith(f"Goal: {SENCHA_GOAL}")
    ]
    exported = [line["messages"] for line in project.read("final_web_episodes")]
    assert [messages[:2] for messages in exported] == asked[1:]
    assert 'failed: there is no element with the id "99"' in asked[1][1]["content"]
    assert (
        exported[0][2]["content"] == '{"thought": "Now click.", "action": {"click": {"bid": "10"}}}'
    )

    [episode] = project.column("judge_post", "episode")
    screenshot = project.out / episode["page"]["screenshot"]
    before = project.files(), screenshot.read_bytes()
    shutil.rmtree(project.out / "media")
    server.calls.clear()
    project.env["STEPMILL_CHROMIUM"] = "false"  # a browser that would fail if it were started
    project.cli(*command)
    assert (project.files(), screenshot.read_bytes()) == before and not server.calls
    project.cli(*command, "browse.agent_args.at_once=1", "browse.agent_args.page_timeout=90")
    assert "did not start" in project.cli(*command, "browse.agent_args.max_steps=9", code=1)
    assert "did not start" in project.cli(*command, "--fresh", code=1)


def test_web_run_with_screenshots_and_unusable_replies(project, server):
    replies = [
        "I would click.",
        '```json\n{"action": {"click": {"bid": "Delivery [4]"}}}\n```',
        json.dumps({"action": {"send_msg_to_user": {"text": "Fridays\x1b[2J"}}}),
    ]
    server.script = lambda call: replies.pop(0)
    flags = ["--model", "m", "--endpoint", server.url, "--vision", "--no-thoughts"]
    output = project.cli("web", "run", "--url", "demo", "--goal", "When {x}?", *flags)
    assert "1. (no action) failed: the reply has no action" in output
    assert '2. click(bid="4") on link "Delivery"' in output
    assert r"Answer: Fridays\x1b[2J" in output
    first, _, last = server.calls
    assert first.media()[0][0] == "image/jpeg" and first.media() != last.media()
    schema = first.body["response_format"]["json_schema"]["schema"]
    forms = {
        k: v for f in schema["properties"]["action"]["anyOf"] for k, v in f["properties"].items()
    }
    assert forms["fill"]["properties"]["bid"]["enum"] == ["Search [6]"]
    assert "select_option" not in forms and "thought" not in schema["properties"]


def test_miniwob_sets_the_goal_and_gives_the_reward(project, server):
    goal = 'Enter "Nieves" into the text field and press Submit.'
    texts = ["Nieves", "wrong"]

    def script(call):
        fill = ("fill", {"bid": "textbox", "value": texts[0]})
        return player({goal: [fill, ("click", {"bid": "button"})]})(call)

    server.script = script
    command = ["web", "run", "--url=miniwob:enter-text:100", "--model=m", "--endpoint", server.url]
    assert "The site's reward: 1\n" in project.cli(*command)
    texts.pop(0)
    assert "The site's reward: -1\n" in project.cli(*command, "--fresh")


def test_mistakes_show_before_anything_starts(project, tmp_path):
    step = 'go: {model_id_or_path: m, prompt: "{q}", agent: browser, agent_args: {%s}}'
    for args, message in [
        ("allow_origins: [cdn.example]", "each of allow_origins must start with http://"),
        ("storage_state: task.yaml", "the storage_state task.yaml can't be used: it is not JSON"),
        ("start_url: 'miniwob:click-buton'", 'Did you mean "click-button"?'),
    ]:
        project.task(step % args)
        assert message in project.cli("check", "task.yaml", code=2)
    assert "--url: must start with" in project.cli("web", "run", "--url", "a.example", code=2)
    flags = ["--url=demo", "--goal=g", "--model=m", "--policy=best"]
    assert project.cli("web", "run", *flags, code=2).startswith("--policy should be 'chat', ")
    project.task(step % "")
    project.env |= {"PATH": str(tmp_path), "STEPMILL_CHROMIUM": ""}
    assert "apt-get install chromium" in project.cli("check", "task.yaml", code=2)
    assert project.cli("web", "run", *flags[:3], code=1).startswith("Stopped: Chromium is not on")


def test_a_stored_episode_is_read_and_a_newer_one_refused():
    episode = json.loads(STORED.read_text())
    prompt = judge.prompt(episode | {"reward": 0.123})
    assert 'on button "Add to basket"' in prompt and "The agent answered: It is in" in prompt
    assert "0.123" not in prompt and "Now click" not in prompt
    later = judge.prompt(json.loads(STORED.with_name("episode-2.json").read_text()))
    assert 'link "Toaster"\n   Thought before it: "Kettle: 17"' in later
    with pytest.raises(RowError, match="format 3, from a newer Stepmill; this one reads format 2"):
        read_episode(episode | {"format": 3})


def test_thoughts_are_kept_within_their_budget():
    episode = json.loads(STORED.read_text()) | {"format": 2, "max_memory": 1000}
    for number, step in enumerate(episode["steps"]):
        step["thought"] = f"note {number}\n9. " + "x" * 600 * (number > 0)
    prompt = judge.prompt(episode)
    assert re.findall(r"note (\d)", prompt) == ["3", "4"] and "\n9. " not in prompt
    assert len(re.findall(r"note \d", judge.prompt(episode | {"max_memory": 2500}))) == 5


def test_several_actions_in_a_reply_stop_at_a_mistake_or_another_page(project, server):
    replies = [
        'fill("6", "Assam")\nclick()',
        'fill("6", "Assam")\nclick("99")\nclick("7")',
        'click("4")\nclick("2")',
        'goto("delivery.html")\nclick("2")',  # the same URL, with ids that may have moved
        'hover("5")\nsend_msg_to_user("Done")',
    ]
    server.script = lambda call: replies.pop(0)
    flags = ["--url=demo", "--goal=g", "--model=m", "--endpoint", server.url, "--save_dir=out"]
    project.cli("web", "run", *flags)
    [episode] = project.column("browse_post", "episode")
    assert [(step["action"]["name"], bool(step["error"])) for step in episode["steps"]] == [
        *[("click", True), ("fill", False), ("click", True), ("click", False)],
        *[("goto", False), ("hover", False), ("send_msg_to_user", False)],
    ]
    assert episode["page"]["url"] == "http://demo.test/delivery.html"


def test_export_with_screenshots_and_of_actions_that_the_prompt_cannot_name(project):
    episode, by_uid = (json.loads(STORED.read_text()) for _ in range(2))
    by_uid["steps"][0] |= {"action": {"name": "click", "args": {"bid": "w9"}}, "error": None}
    project.rows({"episode": episode}, {"episode": by_uid})
    project.task("out: {pp_func: {pp_func.web_episodes.export: {screenshots: true}}}")
    assert "is from `policy: turn`" in project.run(code=3)
    lines = project.read("train")
    assert [line["images"] for line in lines] == [
        [str(project.path / step["page"]["screenshot"])] for step in episode["steps"][1:]
    ]
    assert lines[0]["messages"][1]["content"].startswith("<image>\nGoal: ")


@pytest.mark.model
def test_a_real_model_acts_within_the_schema(project):
    flags = ["--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--engine", "transformers"]
    flags += ["--no-thoughts", "--max_steps", "1", "--save_dir", "out"]
    project.cli("web", "run", "--url", "demo", "--goal", 'Click the link "Delivery".', *flags)
    [step] = project.column("browse_post", "episode")[0]["steps"]
    assert step["action"] and step["error"] is None
