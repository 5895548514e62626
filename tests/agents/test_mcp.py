"""MCP servers as tools, with a real server over stdio and HTTP."""

import json
import subprocess
import sys
from pathlib import Path

import psutil

from tests.agents.test_contract import agent, asks_for, noted
from tests.support.project import wait_until

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
STEP = 'ask: {model_id_or_path: m, prompt: "{q}", tools: %s, pp_func: pp_func.std.export}'
COMMAND = json.dumps({"mcp": " ".join(SERVER)})


def shopper(call):
    if call.body["messages"][-1]["role"] == "tool":
        return f"It is: {call.prompt}"
    return asks_for(("price", json.dumps({"item": call.prompt, "count": None})))


def survivors(project):
    pids = (project.path / "pids.txt").read_text().split()
    own = [each for each in psutil.process_iter(["status"]) if str(each.pid) in pids]
    return [process for process in own if process.info["status"] != psutil.STATUS_ZOMBIE]


def test_a_commands_tools_are_called_once_over_all_runs(project, server):
    project.task(STEP % COMMAND)
    project.rows("tea", "yak")
    server.script = shopper
    project.run()
    tea, yak = project.responses()
    assert tea == "It is: 3 euros" and "Error: " in yak and "sold out" in yak
    offered = server.calls[0].body["tools"]
    assert offered[0]["function"]["description"] == "The price of an item."
    assert [line["tools"] for line in project.read("train")] == [offered] * 2
    assert not survivors(project)

    project.rows("tea", "yak", "crash")
    assert 'did not answer "price"' in project.run(code=3)
    assert noted(project) == ["crash", "tea", "yak"] and len(server.calls) == 5
    assert project.responses() == [tea, yak] and not survivors(project)


def test_an_edit_of_the_servers_script_makes_its_calls_again(project, server):
    source, script = Path(SERVER[1]).read_text(), project.path / "shop.py"
    project.task(STEP % json.dumps({"mcp": [sys.executable, "shop.py"]}))
    project.rows("tea")
    server.script = shopper
    for currency in ("euros", "pounds"):
        script.write_text(source.replace("euros", currency))
        project.run()
        assert project.responses() == [f"It is: 3 {currency}"]
    assert len(server.calls) == 3


def test_nothing_outlives_a_killed_run(project, server):
    project.task(STEP % COMMAND)
    project.rows("hang")
    server.script = shopper
    process, pids = project.start(), project.path / "pids.txt"
    wait_until(lambda: pids.exists() and len(pids.read_text().split()) == 3)
    process.kill()
    process.wait()
    wait_until(lambda: not survivors(project))


def test_an_agent_and_a_step_share_the_calls_to_a_url(project, server):
    with subprocess.Popen([*SERVER, "http"], cwd=project.path, stdout=subprocess.PIPE) as process:
        try:
            entry = {"mcp": f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"}
            source = f"async def agent(task, c): return await c.chat(task, tools=[{entry}])"
            step = '}\nsame: {model_id_or_path: m, prompt: "{q}", tools: '
            agent(project, source, step + str(entry))
            project.rows("tea")
            server.script = shopper
            project.run()
            assert project.responses() == project.responses("same") == ["It is: 3 euros"]
            assert noted(project) == ["tea"]
            agent(project, source.replace("tools=[", f"tools=[{entry}, "))
            assert 'two tools have the name "price"' in project.run(code=3)
            project.task(STEP % (entry | {"only": "prize"}))
            assert 'no tool "prize". It has: price' in project.cli("check", "task.yaml", code=2)
        finally:
            process.kill()


def test_check_names_each_mistake(project, server):
    mistakes = {
        "{mcp: no-such-program x}": 'there is no program "no-such-program"',
        f"{{mcp: {sys.executable} absent.py}}": "No such file",
        f"{{mcp: '{server.root}/none?key=secret'}}": "can't be used",
        "{mcp: 3}": "a command or a URL",
        '{mcp: "a \'b"}': "No closing quotation",
        "{mcp: sh, onyl: a}": 'Did you mean "only"',
        "{mcp: sh, env: secret-value}": "names of variables",
        f"{{mcp: '{server.root.replace('//', '//me:secret@')}'}}": "takes no login",
        "[{mcp: sh}, {name: f}]": "not both",
        f"{COMMAND}, request_args: {{n: 2, temperature: 1}}": "`until: STEP.score`",
    }
    step = "s%d: {model_id_or_path: m, prompt: x, tools: %s}"
    project.task("\n".join(step % each for each in enumerate(mistakes)))
    output = project.cli("check", "task.yaml", code=2)
    for line, expected in zip(output.splitlines(), mistakes.values(), strict=True):
        assert line.startswith("task.yaml:") and expected in line
    assert "secret" not in output
