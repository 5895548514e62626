"""`mode: read`, which the shipped task uses. The policies see only what a model is sent."""

import json
import re

from tests.agents.navigation.agents.support import MAZE, QUERY, build_site

RUN = ["run", "navigate", "--input_file=in.jsonl", "--save_dir=out"]


def explorer(call):
    """Search depth first, by the notes in the prompt."""
    head, _, page = call.prompt.partition("Your path: ")
    if re.search(r"The text to find: (.*)", head)[1] in page:
        return "It is here.\nstop()"
    if "So far" not in head:
        return "Let me think."
    links = re.findall(r"^- (.*)", page, re.M)
    new = [link for link in links if link != "Home" and f"open({link.lower()})" not in head]
    return f"Try {new[0]}.\nopen({new[0].lower()!r})" if new else '{"action": "back"}'


def test_the_model_reads_goes_back_and_stops_and_nothing_points_at_the_page(project, server, maze):
    project.rows({"query": QUERY}, {"query": "Walrus tusks."})
    server.script = explorer
    project.cli(*RUN, "--endpoint", server.url)
    assert project.column("walk_post", "titles") == [["Home", "Coast", "Tower"]]
    assert "did not stop" in json.dumps(project.read("walk_dropped"))
    found, missed = (
        [call for call in server.calls if f"find: {query}" in call.prompt]
        for query in (QUERY, "Walrus tusks.")
    )
    # Until it stops, a walk is shown the same as one for a text that is on no page.
    for one, other in zip(found, missed[: len(found)], strict=True):
        assert json.dumps(one.body).replace(QUERY, "Walrus tusks.", 1) == json.dumps(other.body)
    assert '"enum": ["Harbour", "Coast", "Hills"]' in json.dumps(found[0].body["response_format"])
    assert "Try Harbour." in found[-1].prompt and len(found) == 8
    assert [line["messages"] for line in project.read("final_navigate")] == [
        [*call.body["messages"], {"role": "assistant", "content": explorer(call)}]
        for call in found[1:]
    ]
    server.take_prompts()
    project.cli(*RUN, "--endpoint", server.url)
    assert not server.calls


def test_a_long_page_is_read_in_parts_and_only_a_stop_counts(project, server):
    build_site(project.path / "nav", MAZE | {"Tower": (f"{'It is white. ' * 400}{QUERY}", [])})
    replies = {
        "a": ["open('Coast')\nopen('Tower')", "read_on()", "read_on()", "stop()"],
        "b": ["open('Coast')\nopen('Tower')", "find('LIGHTHOUSE  keeper')", "back()", "stop()"],
        "c": ["open('Tower')", "open('Coast')\nopen('Tower')", "open('x')\nstop()", "read_on()"],
    }
    queries = {QUERY[:-n]: own for n, own in enumerate(replies.values(), 1)}
    project.rows(*({"query": query} for query in queries))

    def script(call):
        left = int(re.search(r"in (\d+) replies", call.prompt)[1])
        return queries[re.search(r"find: (.*)", call.prompt)[1]][-left]

    server.script = script
    project.cli(*RUN, "--endpoint", server.url, "walk.agent_args.max_steps=4")
    assert project.counts("walk", "passed", "dropped") == (1, 2)
    assert project.column("walk_dropped", "found") == [False, False]
    assert sum(QUERY in prompt for prompt in server.prompts) == 3
    assert any("this is the end of the page" in prompt for prompt in server.prompts)
    assert any('no link "Tower"' in prompt for prompt in server.prompts)


def test_eval_takes_the_mode_and_misses_a_walk_that_never_stops(project, server, maze):
    flags = ["--agent=llm", "--mode=read", "--model=m", "--endpoint", server.url, "--split=train"]
    server.script = explorer
    assert re.search(r"all +\d+ +100.0%", project.cli("nav", "eval", "nav", *flags))
    server.script = lambda call: explorer(call).replace("stop()", "read_on()")
    output = project.cli("nav", "eval", "nav", *flags, "--fresh", "--max-hops=6")
    assert re.search(r"all +\d+ +0.0%", output)
