"""Try the commands of docs/tasks.md and docs/recipes.md, and hold their tables to the tasks."""

import re
import shlex
import shutil

import pytest

from tests.support.project import REPO
from tests.tasks.script import script

PAGE = (REPO / "docs/tasks.md").read_text().partition("\n## Coming from MM-INF")[0]
GALLERY = (REPO / "docs/recipes.md").read_text()
RESULTS = dict(re.findall(r"^\| \[(\w+)\].*`(\w+)\.jsonl` \|$", PAGE, re.MULTILINE))
COMMANDS = sorted(set(re.findall(r"^stepmill (run .*)", PAGE, re.MULTILINE)))
RECIPES = dict(re.findall(r"^## ([a-z_]+)\n(.*?)<details", GALLERY, re.MULTILINE | re.DOTALL))


def test_each_of_the_eight_tasks_has_a_command():
    assert {command.split()[1] for command in COMMANDS} == set(RESULTS)
    assert len(RESULTS) == 8


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_gives_the_result_and_steps_that_the_page_names(project, server, command):
    shutil.copytree(REPO / "examples", project.path / "examples")
    server.script = script()
    task = command.split()[1]
    project.cli(*shlex.split(command), "--endpoint", server.url)
    project.out = project.path / "output" / task
    project.check_accounts()
    assert len(project.read(RESULTS[task])) == (15 if task == "caption_conversation" else 3)
    section = PAGE.split(f"\n## {task}\n")[1].split("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == list(project.report()["steps"])


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipes_command_passes_check_and_its_table_names_its_steps(project, server, recipe):
    shutil.copytree(REPO / "examples", project.path / "examples")
    command = shlex.split(re.search(r"^stepmill run (.*)", RECIPES[recipe], re.MULTILINE)[1])
    # No sandbox is needed for placeholder replies, so this passes without bubblewrap.
    scorer = "{pp_func.verify.code: {field: solution, tests: tests, sandbox: none}}"
    command += [f"run_tests.pp_func={scorer}"] * (recipe == "code_repair")
    assert "No mistakes found" in project.cli("check", *command, "--endpoint", server.url)
    task = (REPO / "config" / f"{recipe}.yaml").read_text()
    cells = re.findall(r"^\| (`.*?) \|", RECIPES[recipe], re.MULTILINE)
    named = {name.removesuffix("_small") for name in re.findall(r"\w+", " ".join(cells))}
    assert named and named <= set(re.findall(r"^ *(\w+):", task, re.MULTILINE))
