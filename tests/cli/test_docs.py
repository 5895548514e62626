"""The manual: its examples run, its generated parts are current, and what it quotes exists."""

import ast
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.project import REPO
from tests.support.server import completion

DOCS = REPO / "docs"
README = REPO / "README.md"


@pytest.fixture
def server(server):
    def script(call):
        if "response_format" in call.body:
            return '{"score": 5}'
        if "n" in call.body:
            return completion("What is salt?", "what is salt?", "Who was Ada?", call.prompt)
        return "No." if "a person" in call.prompt else "That is quite right. It is a fact."

    server.script = script
    return server


def follow(name, project, server):
    """Write a page's files, run its commands, and return its text."""
    page = (DOCS / name).read_text()
    for file, text in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', page, re.DOTALL):
        project.write(file, text)
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        _, command, *rest = shlex.split(line)
        project.cli(command, *rest, *["--endpoint", server.url] * (command in ("run", "preview")))
    return page


def test_the_example_of_flow_runs(project, server):
    def script(call):
        if "response_format" in call.body:
            return json.dumps({"advice": "Shorter.", "ok": "Revised" in call.prompt})
        return "Revised." if "Shorter." in call.prompt else "A draft."

    server.script = script
    follow("flow.md", project, server)
    project.out = project.path / "output/refine"
    assert project.column("short_post", "text") == ["Revised."] * 4
    assert project.counts("revise", "rows_in", "skipped") == (8, 4)


def test_the_operation_of_the_architecture_page_runs(project, server):
    server.script = lambda call: f"turn {len(call.body['messages'])}: {call.prompt}"
    follow("architecture.md", project, server)
    project.cli("check", "task.yaml", "--endpoint", server.url)
    project.run(), project.run()
    assert project.column("ask_post", "answer") == ["turn 3: Are you sure?"] * 3
    assert len(server.calls) == 6
    project.run("ask.system=Be {q}.")
    assert server.calls[-1].body["messages"][0]["role"] == "system"
    assert "no effect with kind" in project.run("ask.schema={type: string}", code=2)
    assert "check is empty" in project.cli(
        "check", "task.yaml", "ask.kind_args={check: ''}", code=2
    )


def test_the_examples_of_concepts_and_custom_tasks_run(project, server):
    shutil.copytree(REPO / "examples/images", project.path / "examples/images")
    follow("concepts.md", project, server)
    follow("custom-tasks.md", project, server)
    project.out = project.path / "output/look"
    assert [list(row) for row in project.read("captions")] == [["image", "caption"]] * 3
    assert sum("image_url" in str(call.body) for call in server.calls) == 3
    project.out = project.path / "output/qa"
    assert project.read("train")[0]["messages"][0]["content"] == "Why is the sky blue?"
    project.out = project.path / "output/claims"
    assert project.column("verify_post", "number") == [0, 1]
    assert project.column("verify_post", "of") == [2, 2]
    assert len(project.read("final")) == 2


@pytest.mark.parametrize(
    ("name", "last", "rows"), [("magpie", "answer", 6), ("video_qa", "check", 2)]
)
def test_the_example_tasks_run(project, server, name, last, rows):
    (project.path / "examples").symlink_to(REPO / "examples")
    assert "what happens" not in project.cli("check", f"examples/{name}.yaml")
    project.cli("run", f"examples/{name}.yaml", "--endpoint", server.url)
    project.out = project.path / "output" / name
    assert project.counts(last, "rows_out") == (rows,)


def test_the_tutorial_runs_and_pays_only_for_further_samples(project, server):
    def script(call):  # each problem is answered with 9, and its third sample with 84
        earlier = sum(c.body.get("n", 1) for c in server.calls if c.prompt == call.prompt) - 1
        return f"The answer is {84 if earlier == 2 else 9}."

    server.script = script
    page = follow("tutorial.md", project, server)
    project.out = project.path / "output/solve"
    answers = [row["messages"][1]["content"] for row in project.read("train")]
    assert answers == ["The answer is 84.", "The answer is 9.", "The answer is 9."]
    assert len(server.calls) == 3 + 1 + 1 + 3 * 4

    # The role that the page gives for a server takes the place of the task's own.
    role = re.search(r"```yaml\n(  models:\n.*?)```", page, re.DOTALL)[1]
    role = re.sub(r"http://\S+", server.url, role)
    task = (project.path / "solve.yaml").read_text()
    project.write("solve.yaml", re.sub(r"  models: .*\n", role, task))
    project.cli("run", "solve.yaml", "--limit", "1")
    assert f"model_id_or_path: {server.calls[-1].body['model']}" in role


def test_the_readme_shows_the_task_and_the_results_of_the_tutorial():
    blocks = re.findall(r"```(?:yaml|text|json).*\n([^`]*)```", README.read_text())
    tutorial = (DOCS / "tutorial.md").read_text().splitlines()
    assert len(blocks) == 3
    assert [line for line in "".join(blocks).splitlines() if line not in tutorial] == []


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(DOCS / "generate.py"))["pages"]()
    stale = [page.name for page, text in pages.items() if page.read_text() != text]
    assert stale == [], "run: python docs/generate.py"
    unexplained = re.findall(r"^\| `\w+` \|.*\|  \|$", pages[DOCS / "functions.md"], re.MULTILINE)
    assert unexplained == [], "add these to the Args of their docstrings"


def test_each_shipped_task_is_in_the_gallery():
    gallery = (DOCS / "recipes.md").read_text() + (DOCS / "tasks.md").read_text()
    names = [path.stem for path in (REPO / "config").glob("*.yaml")]
    assert [n for n in names if f"config/{n}.yaml" not in gallery and f"`{n}`" not in gallery] == []


def texts_of_the_source():
    """Every string but the docstrings, with "…" for each value in an f-string."""
    for path in (p for top in ("pipeline", "pp_func") for p in (REPO / top).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                yield "".join(p.value if isinstance(p, ast.Constant) else "…" for p in node.values)
            elif isinstance(node, ast.Constant) and node not in docstrings:
                yield str(node.value)


def test_each_message_in_troubleshooting_is_in_the_source():
    quoted = re.findall(
        r"^\| `(?!stepmill)(.+?)` \|", (DOCS / "troubleshooting.md").read_text(), re.M
    )
    source = "\n".join(texts_of_the_source())
    assert len(quoted) > 40
    assert [message for message in quoted if message not in source] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As a git host names them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_paths_lead_somewhere():
    broken = []
    for page in (README, REPO / "CONTRIBUTING.md", *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            leaves_site = page.parent == DOCS and path.startswith("..")
            if leaves_site or not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
        paths = re.findall(r"`((?:benchmarks|examples|pipeline)/[\w./]+)`", prose(page))
        broken += [(page.name, path) for path in paths if not (REPO / path).exists()]
    for source in (REPO / "pipeline").rglob("*.py"):
        pages = re.findall(r"\bdocs/[\w-]+\.md", source.read_text())
        broken += [(source.name, page) for page in pages if not (REPO / page).exists()]
    assert broken == []


def test_the_site_builds_with_every_page_and_a_search_index(tmp_path):
    shutil.copytree(DOCS, tmp_path / "docs")
    shutil.copy(REPO / "mkdocs.yml", tmp_path)
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    assert "on_bad_line" in (tmp_path / "build/site/search.json").read_text()
    listed = re.findall(r": (\S+\.md)$", (REPO / "mkdocs.yml").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in DOCS.glob("*.md"))
    linked = set(re.findall(r"\]\(([\w-]+\.md)", (DOCS / "index.md").read_text()))
    assert linked == set(listed) - {"index.md"}
