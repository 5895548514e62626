import json
import re
from itertools import pairwise

import pytest

from tests.agents.navigation.agents.support import MAZE, QUERY, build_site
from tests.support.server import error

RUN = ["run", "ranked.yaml", "--input_file=in.jsonl", "--save_dir=out"]
TASK = """
walk:
  model_id_or_path: m
  prompt: "{query}"
  agent: navigate
  agent_args: {site: nav}
  pp_func:
    - pp_func.navigate.successful_steps
    - pp_func.std.export: {file: final_navigate.jsonl, prompt: instruction, response: action}
"""


@pytest.fixture(autouse=True)
def task(project):
    project.write("ranked.yaml", TASK)


def actions(call):
    return call.body["response_format"]["json_schema"]["schema"]["properties"]["action"]["enum"]


def greedy(call):
    """Take the first link, but go back from Harbour."""
    return json.dumps({"action": actions(call)[-1 if "> Harbour\n" in call.prompt else 0]})


def test_the_task_exports_a_successful_path_without_its_dead_end(project, server, maze):
    project.rows({"query": QUERY}, {"query": "Walrus tusks."}, {"query": " "})
    server.script = greedy
    project.cli(*RUN, "--endpoint", server.url, code=3)
    project.check_accounts()
    assert project.counts("walk", "passed", "dropped", "failed") == (1, 1, 1)
    query_terms = [call for call in server.calls if f"Text: {QUERY}" in call.prompt]
    assert list(map(actions, query_terms)) == [
        ["open Harbour", "open Coast", "open Hills"],
        ["open Market", "back"],
        ["open Coast", "open Hills"],
        ["open Tower", "back"],
    ]
    assert "- Tower: 100%" in query_terms[-1].prompt
    assert [
        [m["content"] for m in line["messages"]] for line in project.read("final_navigate")
    ] == [[call.prompt, greedy(call)] for call in query_terms[-2:]]
    assert project.column("walk_post", "titles")[0] == ["Home", "Coast", "Tower"]
    assert project.column("walk_post", "looked_at")[0] == len(MAZE) - 1
    assert project.column("walk_dropped", "titles") == [["Home"]]  # back from every dead end
    server.take_prompts()
    project.cli(*RUN, "--endpoint", server.url, code=3)
    assert not server.calls


def test_a_walk_keeps_to_its_hops_and_choices(project, server, maze):
    project.rows({"query": QUERY})
    server.script = greedy
    limits = ["walk.agent_args.max_hops=2", "walk.agent_args.choices=1"]
    project.cli(*RUN, "--endpoint", server.url, *limits)
    assert actions(server.calls[0]) == ["open Harbour"]
    assert project.column("walk_dropped", "titles") == [["Home", "Coast"]]


def test_links_with_one_title_stay_apart(project, server):
    long = "Tower " * 20
    pages = {"Home": ("Hello.", [f"{long}1", f"{long}2"]), f"{long}1": ("A keeper.", [])}
    build_site(project.path / "nav", {**pages, f"{long}2": (QUERY, [])})
    project.rows({"query": QUERY})
    server.script = greedy
    project.cli(*RUN, "--endpoint", server.url)
    assert len(set(actions(server.calls[0]))) == 2
    assert project.column("walk_post", "path") == [[0, 2]]


def test_a_missing_site_shows_before_any_request(project, server):
    project.rows({"query": QUERY})
    assert "nav/wiki.hdf5: there is no such file" in project.cli(*RUN, code=2)


def test_a_site_may_lie_under_the_home_folder(project, server, maze):
    project.rows({"query": QUERY})
    server.script = greedy
    project.env["HOME"] = str(project.path)
    project.cli(*RUN, "--endpoint", server.url, "walk.agent_args.site=~/nav")
    assert project.column("walk_post", "titles")[0][-1] == "Tower"


def test_eval_counts_a_failed_walk_as_a_miss(project, server, maze):
    rows = (maze.folder / "queries_4hops_train.jsonl").read_text().splitlines()
    bad = "Text: " + json.loads(rows[0])["query"]
    server.script = lambda c: error(400) if bad in c.prompt else f'{{"action": "{actions(c)[0]}"}}'
    flags = ["--agent=llm", "--model=m", "--endpoint", server.url, "--split=train"]
    output = project.cli("nav", "eval", "nav", *flags, code=3)
    assert re.search(rf"all +{len(rows)} +{1 - 1 / len(rows):.1%}", output)
    assert "1 rows failed" in output


@pytest.mark.model
@pytest.mark.xdist_group("models")
def test_a_real_model_walks_along_real_links(project, maze):
    model = ["--model=HuggingFaceTB/SmolLM2-135M-Instruct", "--engine=transformers"]
    flags = ["--agent=llm", "--limit=1", "--max-hops=2", "--out=out/walks.jsonl"]
    project.cli("nav", "eval", "nav", *model, *flags)
    (walk,) = project.read("walks")
    path = walk["titles"]
    assert path[0] == "Home" and all(b in MAZE[a][1] for a, b in pairwise(path))
    assert walk["looked_at"] >= 4
