"""The whole loop on a real Roundup tracker, with scripted replies."""

import json
import threading
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.agents.skills import scripted
from tests.agents.skills.scripted import kind, task_record
from tests.support.project import Project, wait_until
from tests.support.server import Server, when

pytestmark = pytest.mark.xdist_group("roundup")
LIBRARY = "output/skills/roundup/skills.py"


def learn(project, tracker, *more):
    site = ("--website", "roundup", "--tasks", tracker)
    return ("skills", "learn", *site, "--model", "m", "--endpoint", project.url, *more)


@pytest.fixture(scope="module")
def learnt(tmp_path_factory, tracker):
    """All twelve tasks, in a run that is killed while task 5's refusal is with the model."""
    server = Server()
    project = Project(tmp_path_factory.mktemp("learn"), server.url)
    project.server, held, release = server, [], threading.Event()

    def script(call):
        if kind(call) == "again":
            held.append(call)
            return when(release, scripted.model(call))
        return scripted.model(call)

    server.script = script
    process = project.spawn(*learn(project, tracker))
    wait_until(lambda: held or process.poll() is not None, 300)
    process.kill()
    assert held, process.communicate()[0]
    process.wait()
    server.calls.remove(held[0])
    project.at_kill = project.cli("skills", "list")
    server.script = scripted.model
    project.output = project.cli(*learn(project, tracker))
    project.calls = list(server.calls)
    yield project
    server.stop()


def test_every_task_is_solved_by_the_database(learnt):
    assert [task_record(learnt, n)["solved"] for n in range(1, 13)] == [True] * 12
    assert len({task_record(learnt, n)["task"]["family"] for n in range(1, 13)}) == 3
    assert learnt.output.split("\nasi")[1].split()[:3] == ["12", "12/12", "12"]


def test_a_right_skill_is_kept_and_saves_calls_on_other_arguments(learnt):
    first, second = task_record(learnt, 1), task_record(learnt, 2)
    assert first["kept"] == ["create_issue"]
    assert (first["model_calls"]["solve"], second["model_calls"]["solve"]) == (5, 2)
    arguments = {"title": "Undo skips a step", "priority": "bug"}
    assert second["episode"]["steps"][0]["action"] == {"name": "create_issue", "args": arguments}
    assert second["skipped"] == "the episode has fewer than 3 steps"
    assert scripted.CREATE in (learnt.path / LIBRARY).read_text()


def test_wrong_unused_and_idle_skills_are_refused(learnt):
    same = "a call failed: run with other values for `user`, it did the same"
    assert task_record(learnt, 5)["refused"] == {"assign": same}
    assert task_record(learnt, 6)["refused"] == {"assign": "it was not called"}
    assert task_record(learnt, 7)["refused"] == {
        "look": "a call did not change the page",
        "open_issue": "it was not called",
    }
    assert [task_record(learnt, n)["kept"] for n in (5, 6, 7)] == [[], [], ["assign"]]
    library = (learnt.path / LIBRARY).read_text()
    assert "look" not in library and '"support"' not in library


def test_a_skill_that_only_another_calls_is_kept(learnt):
    assert task_record(learnt, 9)["kept"] == ["open_issue", "comment"]


def test_verification_starts_from_a_reset_site(learnt):
    first = task_record(learnt, 1)
    assert "issue 5 created" in first["episode"]["page"]["tree"]
    assert "Printer" not in first["verification"]["steps"][0]["page"]["tree"]
    assert "issue 5 created" in first["verification"]["page"]["tree"]
    assert [step["replayed"] for step in first["verification"]["steps"]] == [True, False]


def test_induction_reads_cleaned_episodes_of_the_family(learnt):
    asked = [call.prompt for call in learnt.calls if kind(call) == "induce"]
    assert [prompt.count("Episode for the goal") for prompt in asked] == [1, 1, 2, 3, 1]
    assert 'fill(find("textbox", "", 4), "Printer list is empty")  # This is next.\n' in asked[0]
    assert "send_msg_to_user" not in asked[0] and "issue 5 created" in asked[0]


def test_a_kill_loses_nothing_and_repeats_nothing(learnt):
    assert "uses 3, successes 3, from task 1" in learnt.at_kill
    assert "task 4:" not in learnt.output and "task 5: solved" in learnt.output
    needed = sum(sum(task_record(learnt, n)["model_calls"].values()) for n in range(1, 13))
    assert len(learnt.calls) == needed
    assert Counter(json.dumps(call.body) for call in learnt.calls).most_common(1)[0][1] == 1


def test_a_kill_after_the_library_grew_asks_nothing_again(learnt, tracker):
    before, library = task_record(learnt, 9), (learnt.path / LIBRARY).read_text()
    learnt.server.calls.clear()
    (learnt.path / "output/skills/roundup/asi/task-9.json").unlink()
    learnt.cli(*learn(learnt, tracker))
    assert task_record(learnt, 9) | {"number": 9} == before
    assert (learnt.path / LIBRARY).read_text() == library
    assert not learnt.server.calls


def test_the_other_experiments_and_the_comparison(learnt, tracker):
    learnt.server.calls.clear()
    learnt.cli(*learn(learnt, tracker, "--experiment", "awm", "--task_ids", "1-2"))
    systems = [c.body["messages"][0]["content"] for c in learnt.server.calls if kind(c) == "act"]
    assert "2. Type {title}" in systems[-1] and "create_issue" not in systems[-1]
    assert task_record(learnt, 1, "awm")["verification"] is None
    # With nothing learnt yet, task 1 asks what it did under asi. Only its last page has a time.
    assert sum(kind(c) == "act" and "Printer" in c.prompt for c in learnt.server.calls) <= 1

    learnt.cli(*learn(learnt, tracker, "--experiment", "vanilla", "--task_ids", "2"))
    shown = learnt.cli("skills", "compare", "--website", "roundup", "--chart", "chart.svg")
    assert [line.split() for line in shown.splitlines()[1:]] == [
        ["vanilla", "1", "1/1", "1", "5.0", "5", "1", "0", "0"],
        ["awm", "2", "2/2", "2", "5.0", "10", "4", "1", "0"],
        ["asi", "12", "12/12", "12", "2.9", "35", "27", "4", "4"],
    ]
    texts = list(ElementTree.parse(learnt.path / "chart.svg").getroot().itertext())
    assert {"12/12", "2.9", "62", "Refused"} <= set(texts)


def test_the_database_check_fails_a_false_claim(project, server, tracker):
    """The judge is fooled, and the report is not."""
    verdict = json.dumps({"reason": "it says so", "success": True})
    claim = scripted.act("send_msg_to_user", text="Done")
    server.script = lambda call: claim if kind(call) == "act" else verdict
    project.env |= {"LITELLM_BASE_URL": server.url, "LITELLM_API_KEY": "sk-secret"}
    output = project.cli(*learn(project, tracker)[:-2], "--task_ids", "5")
    assert output.split("\nasi")[1].split()[:3] == ["1", "0/1", "1"]
    assert server.calls[0].request.headers["Authorization"] == "Bearer sk-secret"
    files = (path for path in project.path.rglob("*") if path.is_file())
    assert not any(b"sk-secret" in path.read_bytes() for path in files)
