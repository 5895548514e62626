"""A rerun leaves unchanged files alone, and one that can't start leaves all of them."""

import threading

import pytest

import stepmill
from pipeline.errors import ConfigError
from pipeline.records.last_results import KEPT_NOTE
from tests.support.project import ASK, wait_until
from tests.support.server import error, when

TASK = f"""{ASK}
then: {{model_id_or_path: m, prompt: "then", pp_func: [{{pp_func.std.export: {{prompt: q}}}}]}}
"""


def identities(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "journal" not in p.name)
    return {str(p.relative_to(folder)): (p.stat().st_ino, p.stat().st_mtime_ns) for p in files}


def changed(before, after):
    return sorted(name for name in before | after if before.get(name) != after.get(name))


@pytest.mark.parametrize("end", ["", ".zst"])
def test_a_rerun_replaces_only_the_files_that_differ(project, end):
    project.task(TASK)
    command = "run", "task.yaml", "--endpoint", project.url, f"base_config.compress={bool(end)}"
    project.cli(*command)
    before = identities(project.out)
    project.cli(*command)
    assert changed(before, identities(project.out)) == ["run.json"]
    project.cli(*command, "then.prompt=other")
    differing = ["run.json", f"then_mid.jsonl{end}", f"then_post.jsonl{end}", "train.jsonl"]
    assert changed(before, identities(project.out)) == differing


@pytest.mark.parametrize("flags", [[], ["--shard=0/1"]])
def test_a_run_that_cant_start_leaves_the_last_results(project, server, flags):
    project.task(TASK)
    command = "run", "task.yaml", "--endpoint", project.url, *flags
    project.cli(*command)
    before = identities(project.out)
    server.script = lambda call: error(401)
    assert "results of the last finished run" in project.cli(*command, "then.prompt=x", code=1)
    after = identities(project.out)
    assert [name for name in changed(before, after) if not name.endswith("run.json")] == []
    folder = "out/shards/0-of-1" if flags else "out"
    if flags:
        assert "have not finished: 0 (stopped)" in project.cli("merge", "out", code=1)
    status, result = project.cli("status", folder), stepmill.load(project.path / folder)
    assert "Stopped." in status and "401" in status and KEPT_NOTE in status
    assert (result["status"], result["kept_run"]["status"]) == ("stopped", "done")
    with pytest.raises(ConfigError, match="not done"):
        result.rows()
    reading = *command, f"--input_file={folder}/then_post.jsonl", "--save_dir=next"
    assert "those of an earlier run" in project.cli(*reading, code=2)
    assert KEPT_NOTE in project.cli("trace", folder, "0")
    project.cli("report", folder)
    assert "This page shows that run" in (result.folder / "report.html").read_text()
    assert "previous" not in project.cli(*command)
    assert "kept_run" not in stepmill.load(result.folder)
    after = identities(project.out)
    assert [
        name for name in changed(before, after) if "_post" in name and ".order" not in name
    ] == []


def test_a_kill_keeps_them_too_but_a_new_reply_ends_that(project, server):
    project.run()
    before, never = project.files(), threading.Event()
    server.script = lambda call: when(never, "x")
    process = project.start("ask.prompt=x")
    wait_until(lambda: len(server.calls) == 4)
    assert "ask_post.jsonl" not in project.files()
    process.kill()
    process.wait()
    server.script = lambda call: error(401)
    for _ in range(2):
        project.run("ask.prompt=x", code=1)
        assert project.files() == before
        assert project.report()["kept_run"]["status"] == "done"
    server.script = lambda call: "new" if call.prompt == "a!" else error(401)
    project.run("ask.prompt={q}!", "--concurrency=1", code=1)
    assert project.report()["status"] == "stopped"
    assert not [name for name in identities(project.out) if "ask_post.jsonl" in name]
