import json
import re
import shlex
import subprocess
import sys
import textwrap
import threading
import uuid

from tests.support.project import REPO, wait_until
from tests.support.server import after, completion, error, when

HEAD = "import asyncio, time\nfrom pipeline import AgentContext, Drop\n"
HEAD += "def note(text): print(text, file=open('calls.txt', 'a'), flush=True)\n"


def agent(project, source, keys=""):
    project.write("my.py", HEAD + textwrap.dedent(source))
    project.task(f'ask: {{model_id_or_path: m, prompt: "{{q}}", agent: my.agent, {keys}}}')


def noted(project):
    path = project.path / "calls.txt"
    return sorted(path.read_text().split()) if path.exists() else []


def traces(project, kind="post"):
    return [record["history"]["ask"]["trace"] for record in project.read(f"ask_{kind}")]


def asks_for(*calls):
    made = [
        {"id": uuid.uuid4().hex, "type": "function", "function": {"name": n, "arguments": text}}
        for n, text in calls
    ]
    return completion(None, finish="tool_calls", tool_calls=made)


def test_the_agent_of_the_docs_runs_and_is_traced(project, server):
    page = (REPO / "docs/agents.md").read_text()
    source, task, commands = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:3]
    assert len(source.splitlines()) <= 20
    project.write("shop.py", source)
    project.write("shop.yaml", task)
    rows, run, trace = commands.splitlines()
    subprocess.run(rows, shell=True, cwd=project.path, check=True)

    def script(call):
        if call.prompt == "3.2":
            assert call.body["messages"][-1]["tool_call_id"]
            return asks_for(("multiply", '{"a": 7, "b": "3.2"}'))
        return asks_for(("price", '{"item": "melon"}')) if "?" in call.prompt else call.prompt[:4]

    server.script = script
    run = [*shlex.split(run)[1:], "--endpoint", server.url]
    assert "bill: 2 tool calls, and 0 cached" in project.cli(*run)
    offered = server.calls[0].body["tools"][0]["function"]
    assert offered["description"].startswith("The price") and offered["name"] == "price"
    assert offered["parameters"]["properties"]["item"]["type"] == "string"
    project.out = project.path / "output/shop"
    assert project.responses("bill") == ["22.4"]
    entries = project.read("bill_post")[0]["history"]["bill"]["trace"]
    assert [entry["type"] for entry in entries] == ["chat", "call", "chat", "call", "chat"]
    assert entries[2]["messages"] == [{"role": "tool", "content": "3.2"}]
    shown = project.cli(*shlex.split(trace)[1:])
    assert '  2. call price {"item": "melon"}\n     result: 3.2\n  3. chat\n' in shown
    assert "system: You work in a fruit shop." in shown
    project.cli("report", "output/shop")
    assert "Call multiply" in (project.out / "report.html").read_text()

    before = project.files("output/shop")
    project.cli(*run, "--fresh")  # the server draws other ids
    assert len(server.calls) == 6 and project.files("output/shop") == before


def test_a_model_is_told_of_its_bad_calls(project, server):
    agent(
        project,
        """
        def half(n: int) -> float: return 1 / n
        async def agent(task, context): return await context.chat(task, tools=[half])
        """,
    )
    project.rows("a")
    bad = [("half", '{"n": 0}'), ("half", '{"n": "x"}'), ("half", "{"), ("double", "{}")]
    server.script = lambda call: asks_for(*bad) if call.prompt == "a" else "sorry"
    project.run()
    told = [message["content"] for message in server.calls[1].body["messages"][2:]]
    expected = ["ZeroDivisionError", "n: Input should be a valid integer", "JSON", 'tool "double"']
    assert [part in text for part, text in zip(expected, told, strict=True)] == [True] * 4
    assert "ZeroDivisionError" in traces(project)[0][1]["error"]
    assert project.responses() == ["sorry"]


def test_a_killed_run_repeats_no_finished_call(project, server):
    agent(
        project,
        """
        def look(text): note(text); return text.upper()
        async def agent(task, context):
            found = await context.call(look, text=await context.chat(task))
            return await context.chat(found)
        """,
    )
    go = threading.Event()
    server.script = lambda call: f"x{call.prompt}" if len(call.prompt) == 1 else when(go, "end")
    process = project.start()
    wait_until(lambda: len(server.calls) == 6)
    process.kill()
    process.wait()
    server.take_prompts()
    go.set()
    project.run()
    assert server.take_prompts() == ["XA", "XB", "XC"]
    assert noted(project) == ["xa", "xb", "xc"]
    names = "requests", "cached", "tool_calls", "tool_calls_cached"
    assert project.counts("ask", *names) == (3, 3, 0, 3)


def test_equal_calls_are_told_apart_only_where_they_should_be(project, server):
    source = """
        def shared(): note("shared"); return 1
        async def agent(task, context):
            def own(): note("own"); return task
            await context.call(shared), await context.call(shared)
            samples = [await context.chat("s", temperature=1) for _ in range(2)]
            samples += [await context.chat("t") for _ in range(2)]
            samples += [await context.chat("t", stop="x"), await context.call(own)]
            return " ".join(samples)
        """
    agent(project, source)
    project.rows("a", "b")
    server.script = lambda call: uuid.uuid4().hex
    project.run()
    first, second = (response.split() for response in project.responses())
    assert len({*first[:2], *second[:2]}) == 4
    assert first[2] == first[3] == second[2] != first[4]
    assert (first[5], second[5]) == ("a", "b")
    assert noted(project) == ["own", "own", "shared", "shared"]

    before = project.files()
    agent(project, source.replace("return 1", "return 1  # edited"))
    project.run()
    assert project.counts("ask", "requests", "tool_calls") == (0, 2)
    assert project.files() == before


def test_an_episode_is_remembered_whole_or_starts_again(project, server):
    agent(
        project,
        """
        def click(): note("click")
        async def agent(task, context):
            async def episode():
                await context.call(click)
                return await context.chat(task)
            return await context.call(episode)
        """,
    )
    project.rows("a")
    server.script = lambda call: error(400)
    project.run(code=3)
    assert [entry.get("error", "")[:8] for entry in traces(project, "failed")[0]] == [
        *("HTTP 400", "", "HTTP 400")
    ]
    server.script = lambda call: "done"
    project.run()
    before = project.files()
    project.run()
    assert noted(project) == ["click", "click"]
    assert project.files() == before and len(traces(project)[0]) == 3


def test_limits_and_errors_end_a_row_with_its_trace(project, server):
    agent(
        project,
        """
        def hang(): time.sleep(1000)
        async def agent(task, context):
            await context.chat(task)
            while task == "loop":
                try: await context.chat("again")
                except Exception: pass
            if task == "hang": await context.call(hang)
            if task == "drop": raise Drop("not wanted")
            if task == "typo": await context.chat(task, temprature=1)
            if task == "bytes": await context.call(lambda: b"")
            if task == "schema": await context.chat(task, schema={"type": "object"})
            if task == "impatient":
                try: await asyncio.wait_for(context.chat("slower"), 0.01)
                except TimeoutError: return await context.chat("slower")
            return None if task == "none" else {"slow": "in time"}[task]
        """,
        "max_turns: 4, max_seconds: 1",
    )
    failing = "loop", "hang", "typo", "bytes", "schema", "none", "key"
    project.rows(*failing, "drop", "slow", "impatient")
    server.script = lambda call: after(1.2 * call.prompt.startswith("slow"), "x")
    project.run(code=3)
    assert project.responses() == ["in time", "x"]
    assert server.prompts.count("slower") == 1
    causes = [
        "after 4 turns (max_turns)",
        "after 1 s (max_seconds)",
        'Did you mean "temperature"',
        "the result of <lambda> must be JSON",
        "does not fit the schema",
        "must return text",
        "KeyError: 'key' (my.py:",
    ]
    for record, cause in zip(project.read("ask_failed"), causes, strict=True):
        assert cause in record["error"]
    assert [len(trace) for trace in traces(project, "failed")] == [4, 2, 1, 2, 4, 1, 1]
    assert len(traces(project, "dropped")[0]) == 1


def test_an_agent_cannot_swallow_what_stops_the_run(project, server):
    agent(
        project,
        """
        async def agent(task, context):
            try: return await context.chat(task)
            except Exception: return "fine"
        """,
    )
    server.script = lambda call: error(401)
    assert "HTTP 401" in project.run(code=1)


def test_an_agent_gets_the_media_and_settings_of_its_step(project, server):
    agent(
        project,
        """
        async def agent(task, context):
            context.row.user_data["seen"] = await context.chat(task, schema={"type": "integer"})
            parts = [{"type": "image", "image": "b.png"}, {"type": "text", "text": "more"}]
            own = {"role": "system", "content": "Own."}
            return await context.chat([own, {"role": "user", "content": parts}], max_tokens=9)
        """,
        "images: image, sys_prompt: Be brief., request_args: {top_p: 0.5}",
    )
    images = [project.image("a.png"), project.image("b.png", "blue")]
    project.rows({"q": "a", "image": "a.png"})
    server.script = lambda call: "7"
    project.run()
    assert [call.media()[0][1] for call in server.calls] == images
    last = server.calls[1].body
    assert (last["top_p"], last["max_tokens"]) == (0.5, 9)
    assert last["messages"][0]["content"] == "Be brief.\n\nOwn."
    assert project.column("ask_post", "seen") == [7]
    assert '"image": "b.png"' in json.dumps(traces(project))


def test_mistakes_are_found_before_anything_starts(project, server):
    project.write("my.py", "async def a(task, context, depth: int = 1): ...\ndef b(task, c): ...")
    mistakes = {
        "agent: serch": 'Did you mean "search"?',
        "agent: my.b": "my.b is no agent",
        "agent: my.a, agent_args: {dept: 1}": 'Did you mean "depth"?',
        "agent: my.a, agent_args: {depth: deep}": "depth should be a valid integer",
        "agent: my.a, schema: {type: object}": "can't go with an agent",
        "max_turns: 3": "for a step with an agent",
        "agent: search": "Build one with: stepmill query index",
        "agent: search, agent_args: {mode: sum}": "mode should be 'decide'",
        "agent: search, agent_args: {backend: searxng}": "For your own instance",
        "agent: search, agent_args: {backend: bing, api_key_env: HOME}": "August 2025",
        "agent: search, agent_args: {backend: tavily, api_key_env: tvly-secret}": "not a key",
    }
    steps = (f"s{n}: {{model_id_or_path: m, prompt: x, {keys}}}" for n, keys in enumerate(mistakes))
    project.task("\n".join(steps))
    output = project.run(code=2)
    for number, (line, expected) in enumerate(
        zip(output.splitlines(), mistakes.values(), strict=True)
    ):
        assert line.startswith(f"task.yaml:{number + 2}: ") and expected in line
    assert "tvly-secret" not in output and not server.calls


def test_check_runs_no_tool_and_a_preview_is_not_paid_for_twice(project, server):
    agent(
        project,
        """
        def look(text): note(text); return text
        async def agent(task, context):
            return await context.chat(await context.call(look, text=task))
        """,
    )
    assert "an agent is not tried" in project.cli("check", "task.yaml")
    assert noted(project) == []
    assert '1. call look {"text": "a"}' in project.cli(
        "preview", "task.yaml", "--endpoint", server.url
    )
    project.run()
    assert noted(project) == ["a", "b", "c"] and len(server.calls) == 3


def test_a_task_without_agents_imports_none(project, server):
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "run", "task.yaml"]
    command += ["--endpoint", server.url]
    result = subprocess.run(command, cwd=project.path, capture_output=True, text=True, check=True)
    assert "pipeline.runner.run" in result.stderr and "pipeline.agents" not in result.stderr


def test_a_call_that_waited_for_an_equal_one_is_made_if_that_one_raises(project):
    source = """
        tries = []

        async def flaky():
            tries.append(0)
            await asyncio.sleep(0.2)
            return str(1 / (len(tries) - 1))

        async def agent(task, context):
            return await context.call(flaky)
    """
    agent(project, source, "max_seconds: 30")
    project.run(code=3)
    assert project.responses() == ["1.0", "1.0"]
    assert project.counts("ask", "failed", "tool_calls", "tool_calls_cached") == (1, 2, 1)
