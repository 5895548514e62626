"""`stepmill new NAME --from RECIPE`, and the commands that it says to run next."""

import shlex
import tomllib

import pytest

from pipeline.task.load import shipped_tasks
from pipeline.task.new import SAMPLES
from tests.support.browser import need_chromium, serve
from tests.support.project import REPO
from tests.tasks.script import calls, script

# Both tasks on recorded turns load an embedding model, so one of them stands for both.
RECIPES = [name for name in shipped_tasks() if not name.startswith("web_turns")]
RECIPES.append(pytest.param("web_turns_train", marks=pytest.mark.model))


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_copy_of_each_shipped_task_passes_check(project, server, recipe, request):
    if recipe == "code_repair":
        request.getfixturevalue("bubblewrap")
    if recipe in ("web_episodes", "web_tasks"):
        need_chromium()
    *prepare, check, _, _ = project.cli("new", "my-copy", "--from", recipe).splitlines()[1:]
    if recipe == "web_tasks":  # its server would take a fixed port
        for page in (project.path / "my-copy_data/site").iterdir():
            serve(server, f"/{page.name}", page.read_text())
        sites = project.path / "my-copy_data/sites.jsonl"
        sites.write_text(sites.read_text().replace("http://127.0.0.1:8000", server.root))
        prepare, check = (
            [],
            f"{check} tasks.pp_func=[{{pp_func.my_copy.web_tasks:\\ {{delay:\\ 0}}}}]",
        )
    for command in (*prepare, check):
        said = project.cli(*shlex.split(command)[1:])
    assert "No mistakes found." in said
    assert "  save_dir: output/my-copy\n" in (project.path / "my-copy.yaml").read_text()


def test_edits_change_the_copy_alone_and_nothing_is_overwritten(project, server):
    project.cli("new", "mine", "--from", "oasis")
    for package, edit in (
        ("prompt_func", ("one clear reading", "one clear reading, as edited")),
        ("pp_func", ('"oasis"', '"edited"')),
    ):
        module = project.path / package / "mine.py"
        module.write_text(module.read_text().replace(*edit))
    server.script = script()
    for task, is_edited in (("mine.yaml", True), ("oasis", False)):
        files = ("--input_file", "mine_data/images.jsonl", "--save_dir", "out")
        project.cli("run", task, *files, "--endpoint", server.url)
        assert ("as edited" in calls(server, "clarity_score")[-1].prompt) == is_edited
        sources = [row["data_source"] for row in project.read("final_oasis")]
        assert sources == ["edited" if is_edited else "oasis"] * 3

    (project.path / "mine.yaml").unlink()
    assert "mine_data exists already" in project.cli("new", "mine", "--from", "oasis", code=2)
    assert not (project.path / "mine.yaml").exists()
    assert 'Did you mean "oasis"?' in project.cli("new", "other", "--from", "oasys", code=2)
    assert "would hide" in project.cli("new", "verify", code=2)


def test_each_task_has_a_sample_that_the_wheel_holds():
    assert SAMPLES.keys() == shipped_tasks().keys()
    settings = tomllib.loads((REPO / "pyproject.toml").read_text())
    included = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    for file in {file for sample in SAMPLES.values() for file in sample.files}:
        assert included[f"examples/{file}"] == f"pipeline/examples/{file}"


def test_the_help_lists_each_command_under_a_purpose(project):
    listed = project.cli("--help")
    assert "try it before you pay:\n  check      Find a task's mistakes" in listed
    assert "from other packages" not in listed, "add the command to _GROUPS in cli/main.py"
