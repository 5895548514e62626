"""`system`, `append_as` and `tools`, through the command line."""

import json

import pytest

from tests.exports.dialogue import BARE, FORMS, OPENAI, TOOLS, call, exported, said, without_names
from tests.support.server import completion

EXPORT = "out: {model_id_or_path: null, pp_func: {pp_func.std.export: %s}}"
TALK = """
talk:
  repeat: 2
  steps:
    customer:
      {model_id_or_path: m, messages: chat, append_as: user, system: "You are {q}.", prompt: Go.}
    clerk: {model_id_or_path: m, messages: chat, append_as: assistant}
"""


def system(text):
    return {"role": "system", "content": text}


def calling(*calls, text=None, **message):
    return completion(text, finish="tool_calls", tool_calls=list(calls), **message)


def sent(server):
    return [each.body["messages"] for each in server.calls]


def test_system_is_a_template_a_list_or_a_function(project, server):
    project.rows(*({"q": f"{n} {{x}}"} for n in range(12)))
    project.write("prompt_func/my.py", "def kind():\n    return 'Be {kind}.'")
    project.task("""
        one: {model_id_or_path: m, system: "You are {q}. It costs ${q}.", prompt: one}
        some: {model_id_or_path: m, system: ["A {q}", "B {q}"], prompt: some}
        made: {model_id_or_path: m, system: prompt_func.my.kind, prompt: made}
    """)
    project.run()
    by_step = {"one": set(), "some": set(), "made": set()}
    for first, user in sent(server):
        by_step[user["content"]].add(first["content"])
    assert "You are 3 {x}. It costs ${q}." in by_step["one"]
    assert {text[0] for text in by_step["some"]} == {"A", "B"}
    assert by_step["made"] == {"Be {kind}."}
    server.calls.clear()
    project.run("one.system=a: {q}")
    assert sorted(sent(server), key=str)[0] == [system("a: 0 {x}"), *said("one")]
    assert len(server.calls) == 12


def test_two_models_talk_and_each_sees_its_own_side(project, server):
    project.rows("Ann")
    project.task(TALK + EXPORT % "{chat: chat, reasoning: field}")
    server.script = lambda _: completion(f"t{len(server.calls)}", reasoning_content="hm")
    assert "Not known: what happens" not in project.cli("check", "task.yaml")
    for _ in range(2):
        project.run()
    thought = {"reasoning_content": "hm"}
    assert sent(server) == [
        [system("You are Ann."), *said("Go.")],
        said("t1"),
        [system("You are Ann."), *said("Go.", "t1", "t2")],
        [*said("t1"), said("", "t2")[1] | thought, *said("t3")],
    ]
    chat = said("t1", "t2", "t3", "t4")
    for turn in chat[1::2]:
        turn |= thought
    assert project.column("out_post", "chat") == [chat]
    assert project.read("train") == [{"messages": chat}]


def test_the_user_sees_no_system_turn_and_no_tool_traffic(project, server):
    project.rows({"chat": OPENAI}, FORMS["sharegpt"])
    project.task("ask: {model_id_or_path: m, messages: chat, append_as: user, prompt: Go.}")
    project.run()
    assert [each.body.get("tools") for each in server.calls] == [None]
    assert sent(server) == [said("Go.", "Oslo or Rome?", "Rome.")]
    plain, shared = project.column("ask_post", "chat")
    assert plain == [*OPENAI, *said("<Rome.>")]
    assert shared == [*FORMS["sharegpt"]["chat"], {"from": "human", "value": "<Rome.>"}]


def test_an_open_turn_continues_the_chat_as_the_user(project, server):
    project.rows({"chat": said("q", "a")})
    project.task("ask: {model_id_or_path: m, messages: chat, append_as: user, oasis: true}")
    server.script = lambda _: "Why?"
    project.run("ask.prompt=But ")
    assert sent(server) == [said("q", "a", "But ")]
    assert project.column("ask_post", "chat") == [said("q", "a", "But Why?")]


def test_a_model_plays_the_tools_once_for_each_open_call(project, server):
    project.rows({"q": "both", "tools": json.dumps([BARE])}, {"q": "none", "tools": TOOLS})
    project.task("""
        ask:
          {model_id_or_path: m, messages: chat, append_as: assistant, prompt: "{q}", tools: tools}
        tool:
          model_id_or_path: m
          messages: chat
          append_as: tool
          prompt: "{call.name} {call.arguments} {call.arguments.city}"
          pp_func: {pp_func.std.export: {}}
    """)
    calls = [call(id="a", city="Oslo"), call(id="b", city="Rome")]
    server.script = lambda each: calling(*calls) if each.prompt == "both" else f"<{each.prompt}>"
    assert "Not known: what happens" not in project.cli("check", "task.yaml")
    project.run()
    results = [f'<weather {{"city": "{city}"}} {city}>' for city in ("Oslo", "Rome")]
    chat = [
        *said("both"),
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "content": results[0], "tool_call_id": "a"},
        {"role": "tool", "content": results[1], "tool_call_id": "b"},
    ]
    assert project.column("tool_post", "chat") == [chat, said("none", "<none>")]
    assert project.read("train") == [{"messages": exported(chat), "tools": TOOLS}]
    assert project.counts("tool", "passed", "skipped", "requests") == (2, 1, 2)
    sent = {each.prompt: each.body.get("tools") for each in server.calls}
    assert sent == {"both": TOOLS, "none": TOOLS} | {result[1:-1]: None for result in results}
    shown = project.cli("preview", "task.yaml", "--endpoint", server.url)
    assert 'calls: weather {"city": "Rome"}' in shown
    assert results[0] in shown
    assert "Oslo" in project.cli("trace", "out", "0")
    project.cli("report", "out")


def test_every_form_of_a_dialogue_gives_the_same_request(project, server):
    project.rows(*FORMS.values())
    project.task(
        "ask: {model_id_or_path: m, messages: chat, prompt: More., args: {temperature: 1}}"
    )
    project.run()
    assert list(map(without_names, sent(server))) == [[*OPENAI, *said("More.")]] * len(FORMS)
    # OpenAI's form says nothing of the columns beside it, so there a step names its tools.
    offered = [each.body.get("tools") for each in server.calls]
    assert (offered.count(TOOLS), offered.count(None)) == (5, 6)


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        (call("wether", city="Oslo"), 'there is no tool "wether". There are: weather'),
        (call(city=3), "$.city: 3 is not of type 'string'"),
        (call() | {"function": {"name": "weather", "arguments": "{oops"}}, "are no JSON object"),
    ],
)
def test_a_wrong_call_is_asked_for_again_and_then_fails_its_row(project, server, wrong, told):
    project.rows({"q": "learns", "t": [BARE]}, {"q": "never", "t": [BARE]})
    project.functions("""
        @per_row
        def note(row):
            row.user_data["calls"] = row.tool_calls
    """)
    ask = 'ask: {model_id_or_path: m, prompt: "{q}", tools: t, pp_func: pp_func.my.note}\n'
    project.task(ask + EXPORT % "{prompt: q}")
    right = call(city="Oslo")

    def script(each):
        first, *later = each.body["messages"]
        assert all(json.loads(c["function"]["arguments"]) is not None for c in calls_in(later))
        return calling(right if told in each.prompt and first["content"] == "learns" else wrong)

    server.script = script
    project.run(code=3)
    assert len(server.calls) == 2 + 3
    assert told in project.read("ask_failed")[0]["error"]
    assert project.column("ask_post", "calls") == [[right]]
    answer = {"role": "assistant", "content": "", "tool_calls": [right]}
    assert project.read("train") == [
        {"messages": exported([*said("learns"), answer]), "tools": TOOLS}
    ]


def calls_in(messages):
    return [each for message in messages for each in message.get("tool_calls", ())]


ADD = '''
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        with open("ran.txt", "a") as file:
            file.write("x")
        return a + b
'''


def adding(each):
    if each.body["messages"][-1]["role"] == "user":
        return calling(call("add", a=2))
    if each.prompt.startswith("Error") or each.body["messages"][0]["content"] == "endless":
        return calling(call("add", a=2, b=3), reasoning_content="hm")
    return f"It is {each.prompt}."


def test_python_tools_run_once_until_the_model_answers(project, server):
    project.rows("2 + 3?", "endless")
    project.functions(ADD)
    ask = 'ask: {model_id_or_path: m, prompt: "{q}", tools: [pp_func.my.add], max_turns: 4}\n'
    project.task(ask + EXPORT % "{prompt: q, reasoning: field}")
    server.script = adding
    project.cli("check", "task.yaml")
    assert not (project.path / "ran.txt").exists()
    for _ in range(2):
        assert "after 4 turns (max_turns)" in project.run(code=3)
    assert (len(server.calls), (project.path / "ran.txt").read_text()) == (3 + 4, "xxx")
    made = [call("add", a=2, b=3)]
    chat = [
        *said("2 + 3?"),
        {"role": "assistant", "content": "", "tool_calls": made, "reasoning_content": "hm"},
        {"role": "tool", "content": "5", "tool_call_id": "c1"},
        {"role": "assistant", "content": "It is 5."},
    ]
    [line] = project.read("train")
    assert line == {"messages": exported(chat), "tools": server.calls[0].body["tools"]}
    assert line["tools"][0]["function"]["description"] == "Add two numbers."
    assert project.read("ask_post")[0]["history"]["ask"]["tool_calls"] == made
    project.run("ask.messages=chat", "ask.append_as=assistant", code=3)
    assert (project.column("ask_post", "chat"), project.read("train")) == ([chat], [line])


def test_an_agents_step_is_exported_as_each_chat_that_it_held(project, server):
    project.rows("2 + 3?")
    project.functions(f"""{ADD}
    async def agent(task, context):
        answer = await context.chat(task, tools=[add])
        await context.chat("Is that right?")
        return answer
    """)
    ask = 'ask: {model_id_or_path: m, system: "On {q}", prompt: "{q}", agent: pp_func.my.agent}\n'
    project.task(ask + EXPORT % "{chat: ask, reasoning: think}")
    made = [call("add", a=2, b=3)]
    server.script = lambda each: (
        calling(*made, reasoning_content="hm") if each.prompt == "2 + 3?" else f"<{each.prompt}>"
    )
    project.run()
    chat = [
        system("On 2 + 3?"),
        *said("2 + 3?"),
        {"role": "assistant", "content": "<think>hm</think>", "tool_calls": made},
        {"role": "tool", "content": "5", "tool_call_id": "c1"},
        {"role": "assistant", "content": "<5>"},
    ]
    assert project.read("train") == [
        {"messages": exported(chat), "tools": server.calls[0].body["tools"]},
        {"messages": [system("On 2 + 3?"), *said("Is that right?", "<Is that right?>")]},
    ]


def test_mistakes_in_these_keys_are_found_with_their_lines(project, server):
    project.functions(ADD)
    steps = {
        'prompt: x, system: "{persona}"': "{persona}",
        "prompt: x, system: a, sys_prompt: b": "takes the place of sys_prompt",
        "prompt: x, append_as: user": "Write messages: chat",
        "messages: chat, append_as: user": "needs a prompt",
        "messages: nochat, append_as: assistant": '"nochat"',
        'messages: chat, append_as: tool, prompt: "{call.nam}"': 'Did you mean "name"',
        "messages: chat, append_as: assistant, args: {n: 2, temperature: 1}": "gains one reply",
        "prompt: x, tools: tols": '"tols"',
        "prompt: x, tools: pp_func.my.add": "write tools: [pp_func.my.add]",
        "prompt: x, tools: [pp_func.my.ad]": 'Did you mean "add"',
        "prompt: x, tools: [{name: f, parameters: {required: 1}}]": "no valid JSON Schema",
        "prompt: x, tools: [pp_func.my.add], schema: {type: object}": "lets no tool call through",
    }
    project.task("\n".join(f"s{n}: {{model_id_or_path: m, {s}}}" for n, s in enumerate(steps)))
    lines = project.run(code=2).splitlines()
    for number, words in enumerate(steps.values(), 2):
        assert any(f"task.yaml:{number}:" in line and words in line for line in lines), words
    assert not server.calls


@pytest.mark.parametrize("chat", ["ask", "chat"])
def test_a_later_step_is_not_offered_the_tools_but_the_export_has_them(project, server, chat):
    project.rows("2 + 3?")
    project.functions(ADD)
    keys = "messages: chat, append_as: assistant, " * (chat == "chat")
    project.task(f"""
        ask: {{model_id_or_path: m, {keys}prompt: "{{q}}", tools: [pp_func.my.add]}}
        more: {{model_id_or_path: m, messages: {chat}, prompt: Sure}}
        {EXPORT % ("{chat: chat}" if keys else "{}")}
    """)
    server.script = lambda each: adding(each) if "tools" in each.body else "Yes."
    project.run(*["more.append_as=assistant"] * bool(keys))
    [line] = project.read("train")
    assert [m["content"] for m in line["messages"]][2:] == ["5", "It is 5.", "Sure", "Yes."]
    assert line["tools"] == server.calls[0].body["tools"]
