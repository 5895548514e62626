"""The tool loop's hooks, and the export of what the model saw and said."""

import base64
import json

import datasets
from PIL import Image
from trl import data_utils

from tests.agents.test_contract import agent, asks_for
from tests.support.server import completion, error

EXPORT = "pp_func: {pp_func.std.export: {chat: ask}}"
EPISODE = """
    from pipeline.agent_api.loop import ToolError, ToolResult, ToolSpec, run_loop
    async def agent(task, context):
        async def episode():
            at = [0]
            async def move(by: int):
                if by > 5: raise ToolError("too far")
                at[0] += by
                note("move")
                return ToolResult(had_effect=by != 0, skips_rest=by < 0)
            async def stop(text: str): return ToolResult(text, ends=True)
            async def prompt(steps):
                seen = f"{len(steps)} at {at[0]} {[step.thought for step in steps]}"
                picture = {"type": "image", "image": "IMAGE"}
                return [{"role": "user", "content": [picture, {"type": "text", "text": seen}]}]
            policy = context.policy(prompt, schema={"type": "object"})
            tools = [ToolSpec.of(move), ToolSpec.of(stop)]
            outcome = await run_loop(policy, tools, needs_call=True, max_steps=9)
            return f"{outcome.answer} {at[0]}"
        return await context.call(episode)
"""


def test_an_episode_gives_a_line_for_each_reply_that_had_an_effect(project, server):
    picture = project.image("a.png")
    url = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    agent(project, EPISODE.replace("IMAGE", url), EXPORT)
    project.rows("a")
    replies = [
        "Up.\nmove('2')\nmove(-1)\nmove(3)",
        "Hm.",
        "move(0)",
        "move(1)\nmove(9)",
        "stop(text=7)",
    ]

    def script(call):
        if "response_format" in call.body:
            return error(400, "response_format.type: Input should be 'text' or 'json_object'")
        seen, form = (part["text"] for part in call.body["messages"][0]["content"][1:])
        assert "fits this schema" in form
        return completion(replies[int(seen[0])], reasoning_content=f"r{seen[0]}")

    server.script = script
    project.run()
    assert project.responses() == ["7 2"]
    lines = project.read("train")
    said = [
        (m["content"][-1]["text"], m.get("reasoning_content")) for x in lines for m in x["messages"]
    ]
    last = "4 at 2 ['Up.', 'Hm.', '', '']"
    assert said == [("0 at 0 []", None), (replies[0], "r0"), (last, None), (replies[4], "r4")]

    loaded = datasets.Dataset.from_json(str(project.out / "train.jsonl"), cache_dir=project.path)
    for line in loaded:
        images = [Image.open(path) for path in line["images"]]
        assert data_utils.is_conversational(line) and len(images) == 1
        prepared = data_utils.prepare_multimodal_messages(line["messages"], images)
        assert prepared[0]["content"][0]["image"] is images[0]

    before, asked = project.files(), len(server.calls)
    for file in (project.out / "media").iterdir():
        file.unlink()
    project.run()
    assert (project.files(), len(server.calls)) == (before, asked)
    assert len((project.path / "calls.txt").read_text().split()) == 4


def test_a_bad_answer_is_sent_back_once_and_is_not_taught(project, server):
    source = """
        from pipeline.agent_api.loop import run_loop
        def look(word: str, limit: int = 1): return word.upper()
        async def agent(task, context):
            check = lambda answer: None if "[1]" in answer else "it cites nothing"
            return (await run_loop(context.policy(task), [context.tool(look)], check=check)).answer
    """
    agent(project, source, EXPORT)
    project.rows("good", "bad")

    def script(call):
        if call.prompt == "good":
            return 'I look it up: {"tool": "look", "word": "x", "limit": null}'
        if call.prompt == "bad":
            return asks_for(("look", '{"word": "y", "limit": null}'))
        is_mended = "cites nothing" in call.prompt and "good" in json.dumps(call.body)
        return "X [1]" if is_mended else "Unsure."

    server.script = script
    assert "marked `weight: 0`, which TRL ignores" in " ".join(project.run().split())
    assert len(server.calls) == 6 and {"X", "Y"} <= set(server.prompts)
    assert "it cites nothing" in json.dumps(project.read("ask_dropped"))
    (line,) = project.read("train")
    assert [(m["role"], m["content"], m.get("weight")) for m in line["messages"]] == [
        ("user", "good", None),
        ("assistant", "I look it up:", None),
        ("tool", "X", None),
        ("assistant", "Unsure.", 0),
        ("user", "That reply can't be used: it cites nothing", None),
        ("assistant", "X [1]", None),
    ]
    assert line["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"word": "x"}

    agent(project, source, EXPORT.replace("chat: ask", "chat: ask, format: completion"))
    assert "weight" not in project.run() and len(server.calls) == 6
    said = [{k: v for k, v in m.items() if k != "weight"} for m in line["messages"]]
    assert project.read("train") == [
        {"prompt": said[:at], "completion": [said[at]], "tools": line["tools"]} for at in (1, 5)
    ]
    assert all(map(data_utils.is_conversational, project.read("train")))


def test_a_field_with_the_name_of_the_step_is_not_exported_in_its_place(project, server):
    source = """
        async def agent(task, context):
            context.row.user_data["ask"] = context.row.user_data["later"]
            return await context.chat(task)
    """
    agent(project, source, EXPORT)
    server.script = lambda call: "said"
    project.rows({"q": "a", "later": "text"}, {"q": "b", "later": None})
    project.run()
    assert [line["messages"][-1]["content"] for line in project.read("train")] == ["said"] * 2
    other = [{"role": "user", "content": "x"}, {"role": "assistant", "content": "y"}]
    project.rows({"q": "a", "later": other})
    assert "or chat: history.ask" in " ".join(project.run(code=3).split())


def test_a_step_with_tools_and_a_chat_with_a_schema_read_the_same_forms(project, server):
    source = """
        def add(a: int, b: int = 1): return a + b
        async def agent(task, context):
            return str(await context.chat("json", schema={"type": "object", "required": ["n"]}))
    """
    agent(project, source, '}\nsum: {model_id_or_path: m, prompt: "{q}", tools: [my.add]')
    project.rows("a", "b")
    replies = {"a": "add(2, 3)", "b": asks_for(("add", '{"a": 6, "b": null}'))}
    replies["json"] = 'As [1] says, {"n": 1} it is.'
    server.script = lambda call: replies.get(call.prompt, f"={call.prompt}")
    project.run()
    assert project.responses("sum") == ["=5", "=7"] and project.responses() == ["{'n': 1}"] * 2
    assert len(server.calls) == 5
