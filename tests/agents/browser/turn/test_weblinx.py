"""WebLINX demonstrations, read as the `weblinx` package reads them. The recording is made up."""

import json
from functools import partial

import pytest
import weblinx
from weblinx.utils import format as theirs

from tests.agents.browser.turn.support import click_first

LINKS = "".join(f'<a data-webtasks-id="help{n}">Basil help {n}</a>' for n in range(12))
HTML = f'<p>Café</p>{LINKS}<input data-webtasks-id="q"><b data-webtasks-id="far">Zip</b>'
BOX = {"x": 1, "y": 2, "width": 30, "height": 9}


def chat(speaker, utterance):
    return {"type": "chat", "timestamp": -2.5, "speaker": speaker, "utterance": utterance}


def did(intent, uid=None, page="page-3-1.html", **arguments):
    seen = {"mouseX": 4.5, "mouseY": 6, "viewportWidth": 800, "viewportHeight": 600}
    attributes = {"data-webtasks-id": uid, "class": "c", "style": "s"}
    element = uid and {"tagName": "INPUT", "attributes": attributes, "textContent": ""}
    arguments |= {"metadata": seen, "element": element}
    action = {"intent": intent, "arguments": arguments}
    return {"type": "browser", "timestamp": 7, "state": {"page": page}, "action": action}


TURNS = [
    chat("instructor", "Find basil help"),
    did("load", page=None, properties={"url": "https://seeds.example/"}),
    did("hover", "q"),
    did("textInput", "q", text="02139"),
    did("click", "far"),
    did("click", "gone"),
    did("scroll", scrollX=0, scrollY=310.5),
    did("tabswitch", properties={"tabId": 2, "tabIdOrigin": 1}),
    did("change", "q", value="L"),
    chat("navigator", "Here it is."),
]


@pytest.fixture
def demo(project):
    boxes = dict.fromkeys(["q", "far", *(f"help{n}" for n in range(12))], BOX)
    for folder in ("data/demonstrations/one", "data/demonstrations/two"):
        project.write(f"{folder}/replay.json", json.dumps({"data": TURNS}))
        project.write(f"{folder}/pages/page-3-1.html", HTML.encode("latin-1"))
        project.write(f"{folder}/bboxes/bboxes-3.json", json.dumps(boxes))
    project.write("data/splits.json", json.dumps({"train": ["one"], "valid": ["two"]}))
    return project.path / "data/demonstrations/one"


def test_rows_hold_what_the_package_reads(project, demo):
    output = project.cli("web", "convert", "data", "out/turns.jsonl", "--split", "train")
    assert "6 turns" in output and "1 left out: their element is not on the recorded" in output
    rows = project.read("turns")
    assert [row["id"] for row in rows] == [f"one:{n}" for n in (1, 3, 4, 6, 8, 9)]
    replay = weblinx.Replay.from_demonstration(weblinx.Demonstration("one", demo.parent))
    for action, turn in zip([*rows[-1]["action_history"], rows[-1]["action"]], replay, strict=True):
        expected = theirs.format_intent_automatically(turn)
        expected |= theirs.format_uid(turn) if turn.element else {}
        for key in expected.keys() - {"timestamp", "attrs"}:
            assert action.get(key, "") == expected[key], (key, action)
    state, turn = rows[1]["state"], replay[3]
    assert (state["html"], state["bboxes"]) == (turn.html, turn.bboxes) and "Café" in state["html"]
    assert rows[-1]["state"] == state | {"index": 9, "type": "chat"}
    assert rows[0]["state"]["html"] == ""

    convert = partial(project.cli, "web", "convert", "data", "out/turns.jsonl", code=2)
    assert 'Did you mean "valid"?' in convert("--split=vaild")
    (demo / "replay.json").write_text(json.dumps({"data": [TURNS[0], {"type": "chat"}]}))
    assert "replay.json: turn 1 can't be read: it lacks 'speaker'" in convert()
    (demo / "replay.json").write_text("version https://git-lfs.github.com/spec/v1")
    assert "git lfs pull" in convert()
    assert project.read("turns") == rows


@pytest.mark.model
@pytest.mark.xdist_group("models")
def test_training_prompts_are_those_of_web_turns(project, server, demo):
    server.script = click_first
    project.cli("web", "convert", demo, "in.jsonl")
    for task in ("web_turns_train", "web_turns"):
        project.cli(
            "run", task, "--input_file=in.jsonl", f"--save_dir=out/{task}", "--endpoint", server.url
        )
    lines = [line["messages"] for line in project.read("web_turns_train/final_web_turns_train")]
    sent = [call.body["messages"] for call in server.calls]
    replies = [json.loads(messages[-1]["content"])["action"] for messages in lines]
    assert replies[1] == {"intent": "text_input", "uid": "q", "text": "02139"}
    assert replies[5] == {"intent": "say", "utterance": "Here it is."}
    for messages, reply in zip(lines, replies, strict=True):
        candidates = messages[0]["content"].partition("Candidates")[2]
        # The ranker prefers the twelve links, so a recorded element is added to its choice.
        assert f'"{reply["uid"]}"' in candidates if "uid" in reply else messages[:2] in sent
