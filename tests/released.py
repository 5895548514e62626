"""Both promises, against the release itself: `make test-released`.

The released commit is taken out of git and run against the scripted server. Today's code must
answer the same tasks from the folders that it left. pytest collects this file only by name.
"""

import json
import shutil
import subprocess
import sys

import pytest

from tests.agents.browser.episode.test_step import shop_script
from tests.support.browser import need_chromium
from tests.support.project import REPO
from tests.support.server import completion
from tests.tasks.script import script
from tests.test_surface import broken, surface

COMMIT = "f494ddb"
INDEX = ("query", "index", "examples/site")
SITE = ("nav", "build", "examples/site", "--root", "index.html", "--out", "nav", "--sentences", "1")
# Every task of the release: its input, and the command that it needs first.
TASKS = {
    "VLThinking": ("examples/qa.jsonl", ()),
    "caption_conversation": ("examples/images.jsonl", ()),
    "caption_gen": ("examples/images.jsonl", ()),
    "caption_hallucination": ("examples/images.jsonl", ()),
    "caption_search": ("examples/images.jsonl", INDEX),
    "detailed_inst": ("examples/qa.jsonl", ()),
    "navigate": ("in.jsonl", SITE),
    "oasis": ("examples/images.jsonl", ()),
    "prompt_evolve": ("examples/qa.jsonl", ()),
    "prompt_response_match_score": ("examples/qa.jsonl", ()),
    "search_answer": ("in.jsonl", INDEX),
    "web_episodes": ("examples/web_goals.jsonl", ()),
    "web_turns": ("examples/web_turns.jsonl", ()),
    "examples/magpie.yaml": ("examples/topics.csv", ()),
    "examples/video_qa.yaml": ("examples/videos.csv", ()),
}
# A released task file gives the same rows. So does today's file of that name, except:
# - navigate asks anew. Its released prompt ranked the links, and left the model little to decide.
# - web_episodes exports whole conversations, from the same replies.
# The one difference in rows: a step whose conversation is exported keeps it, under these keys.
ADDED_TO_HISTORY = ("multi_turn", "messages", "conversations")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with the released commit."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", COMMIT], cwd=REPO, capture_output=True)
    if archive.returncode:
        pytest.exit(
            f"This needs commit {COMMIT}, so a clone with its history. "
            "In a shallow one, run: git fetch --unshallow",
            returncode=1,
        )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def released_python(project, release):
    """Run Python in the project's folder, with the release in place of today's code."""

    def run(*args):
        env = project.env | {"PYTHONPATH": str(release)}
        command = [sys.executable, *args]
        done = subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert run("-c", "import pipeline; print(pipeline.__file__)").startswith(str(release))
    return run


def instance(schema, root):
    """A value that fits a JSON schema, and passes the tasks' filters."""
    if "$ref" in schema:
        return instance(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return instance(options[0], root)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if schema["type"] == "array":
        return [instance(schema["items"], root)]
    if schema["type"] == "object":
        return {key: instance(value, root) for key, value in schema["properties"].items()}
    return {"string": "green tea", "integer": 5, "boolean": True}[schema["type"]]


def any_task(call):
    if shape := call.body.get("response_format"):
        schema = shape["json_schema"]["schema"]
        return json.dumps(instance(schema, schema))
    if "Is there a person" in call.prompt:
        return "No."
    if (count := call.body.get("n", 1)) > 1:
        return completion(*["Why?", "How is it done?", "Who began it?", "Where to start?"][:count])
    return script()(call)


def results(project):
    """The rows of each JSONL file, and the bytes of each Parquet file."""
    rows = {path.name: project.read(path.stem) for path in project.out.glob("*.jsonl")}
    return rows | {path.name: path.read_bytes() for path in project.out.glob("*.parquet")}


def without_additions(now, before):
    """Remove those of `ADDED_TO_HISTORY` that the release did not write."""
    for name in (name for name in now.keys() & before.keys() if name.endswith(".jsonl")):
        for new, old in zip(now[name], before[name], strict=False):
            for step, entry in old.get("history", {}).items():
                for key in (key for key in ADDED_TO_HISTORY if key not in entry):
                    new["history"][step].pop(key, None)
    return now


def test_all_that_the_release_offers_is_still_there(release, released_python):
    listing = "from tests.test_surface import surface; print(*surface(), sep='\\n')"
    offered = set(released_python("-c", listing).splitlines())
    assert offered == set((release / "tests/surface.txt").read_text().splitlines())
    assert broken(offered, surface()) == []
    assert {line[5:] for line in offered if line.startswith("task ")} <= TASKS.keys()


@pytest.mark.parametrize("task", TASKS)
def test_a_released_run_is_answered_from_its_folder(
    project, server, release, released_python, task
):
    server.script = any_task
    if task == "web_episodes":
        need_chromium()
        server.script = shop_script
    shutil.copytree(release / "examples", project.path / "examples")
    shutil.copytree(release / "config", project.path / "released")
    query = "Most of what happens in a kitchen is a matter of heat, water and patience."
    project.rows({"question": "How is green tea brewed?", "query": query})
    input_file, prepare = TASKS[task]
    if prepare:
        released_python("-m", "pipeline", *prepare)
    flags = ("--input_file", input_file, "--save_dir", "out", "--endpoint", server.url)
    released_python("-m", "pipeline", "run", task, *flags)
    assert server.take_prompts()
    assert list(project.report()["steps"].values())[-1]["rows_out"], "no row reached the end"
    before = results(project)
    stored = shutil.copytree(project.out, project.path / "stored")

    def replay(config):
        shutil.rmtree(project.out)
        shutil.copytree(stored, project.out)
        for command in (("status", "out"), ("trace", "out", "0"), ("report", "out")):
            project.cli(*command)
        for name in before:
            (project.out / name).unlink()
        project.cli("run", config, *flags)
        assert not server.calls
        return without_additions(results(project), before)

    is_shipped = not task.endswith(".yaml")
    assert replay(f"released/{task}.yaml" if is_shipped else task) == before
    if is_shipped and task != "navigate":
        changed = {"final_web_episodes.jsonl": None}
        assert replay(task) | changed == before | changed
