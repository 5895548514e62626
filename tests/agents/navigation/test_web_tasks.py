"""From a crawled site to a training file. The policy is a script, so this tests no model."""

import json
import re

import datasets
import pytest
from trl import data_utils

from tests.agents.navigation.build.support import Site
from tests.support.browser import bid_of, need_chromium
from tests.support.project import REPO

PAGES = {f"/{path.name}": path.read_text() for path in (REPO / "examples/site").iterdir()}


@pytest.fixture
def site():
    site = Site()
    site.pages = PAGES | {"/": PAGES["/index.html"]}
    yield site
    site.stop()


def words(html):
    return " ".join(re.sub("<.*?>", "", html).split())


def test_a_build_writes_tasks_for_pages_that_have_addresses(project, site):
    flags = ["--root=index.html", "--out=out", "--sentences=1", "--hops=2,4,8,16"]
    said = project.cli("nav", "build", site.url, "--delay=0", *flags)
    assert "too shallow for 8 and 16 hops: no query takes more than 3" in " ".join(said.split())
    crawled = project.read("tasks_train")
    assert len(crawled) == len(project.read("queries_16hops_train"))
    for task in crawled:
        assert task["start_url"] == f"{site.url}/index.html"
        assert task["goal"].partition("Text: ")[2] in words(PAGES[task["target"][len(site.url) :]])
    folder = str(REPO / "examples/site")
    project.cli("nav", "build", folder, f"--served-at={site.url}/", *flags)
    assert project.read("tasks_train") == crawled
    assert "shallow" not in project.cli("nav", "build", folder, *flags[:3], "--hops=2,3")
    assert not list(project.out.glob("tasks_*"))


def route(target):
    """Return the text of the link to click on each page, on a shortest way to the target."""
    ways = {"/index.html": {}}
    for page in (queue := ["/index.html"]):
        for link, text in re.findall(r'<a href="(.*?)">(.*?)</a>', PAGES[page], re.S):
            if f"/{link}" not in ways:
                ways[f"/{link}"] = ways[page] | {page: words(text)}
                queue.append(f"/{link}")
    return ways[target]


def test_one_task_file_goes_from_a_site_to_the_episodes_that_reach_their_page(
    project, server, site
):
    need_chromium()
    project.rows({"site": f"{site.url}/index.html"}, {"site": "nowhere"})
    goals = []

    def script(call):
        text = re.search(r"Text: (.*)", call.prompt)[1]
        goals.extend({text} - {*goals})
        here = re.findall(rf"{site.url}(/\w+\.html)", call.prompt)[-1]
        link = route(next(page for page in PAGES if text in words(PAGES[page]))).get(here)
        if not link or text == goals[0]:  # one episode claims to be done at once
            return 'send_msg_to_user("Here.")'
        return "I follow it.\nclick(%s)" % bid_of(call.prompt, f'link "{link}"')  # noqa: UP031

    server.script = script
    run = ["run", "web_tasks", "--input_file=in.jsonl", "--save_dir=out", "--endpoint", server.url]
    run += ["tasks.pp_func=[{pp_func.navigate.web_tasks: {count: 3, delay: 0}}]"]
    assert "there is no nowhere/tasks_train.jsonl" in project.cli(*run, code=3)
    assert project.counts("browse", "passed", "dropped") == (2, 1)
    assert "another page than the target" in json.dumps(project.read("browse_dropped"))
    kept = [call for call in server.calls if f"Text: {goals[0]}" not in call.prompt]
    assert len(kept) == sum(project.column("browse_post", "hops")) + 2

    file = str(project.out / "final_web_tasks.jsonl")
    lines = datasets.Dataset.from_json(file, cache_dir=project.path / "cache")
    assert all(map(data_utils.is_conversational, lines))
    sent = [[*c.body["messages"], {"role": "assistant", "content": script(c)}] for c in kept]
    assert len(lines) == len(sent) and all(line["messages"] in sent for line in lines)

    asked = len(site.asked), len(server.calls)
    project.cli(*run, code=3)
    assert (len(site.asked), len(server.calls)) == asked
    project.cli("check", *run[1:])
    assert site.asked.count("/robots.txt") == 2
