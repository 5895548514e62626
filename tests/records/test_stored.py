"""What an earlier release wrote still opens. If a journal did not, users would pay again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.project import REPO

STORED = Path(__file__).with_name("stored")
COUNTS = ("rows_in", "passed", "dropped", "failed", "rows_out", "truncated", "completion_tokens")


@pytest.mark.parametrize("format", [1, 2])
def test_a_journal_of_each_format_answers_every_request(project, server, format):
    shutil.copy(STORED / "task.yaml", project.path)
    shutil.copy(REPO / "examples/images/sign.png", project.path)
    project.rows({"q": "é", "image": "sign.png"}, "b", "b")
    project.out.mkdir()
    with closing(sqlite3.connect(project.out / "journal.sqlite")) as journal:
        journal.executescript((STORED / f"journal-{format}.sql").read_text())
    project.run()
    assert not server.calls
    assert [record["history"]["shaped"]["parsed"] for record in project.read("shaped_post")] == [
        {"ok": 1}
    ] * 6


def test_a_run_folder_and_its_shards_of_format_1_open(project, server):
    shutil.copytree(STORED / "run-1", project.out)
    before = project.files()
    assert "ask: 1 failed" in project.cli("status", "out")
    assert "<é>" in project.cli("trace", "out", "0")
    project.cli("report", "out")
    assert "scripted error" in (project.out / "report.html").read_text()
    (project.out / "journal.sqlite").unlink()
    project.cli("merge", "out", code=3)
    assert project.files() == before
    project.rows("é", "b", "bad", "d")
    project.run()
    assert server.prompts == ["bad"]


@pytest.mark.parametrize("name", ["text", "images", "samples", "schema", "agent"])
def test_a_released_run_replays_with_no_request_and_the_same_bytes(project, server, name):
    shutil.copytree(STORED / "released" / name, project.path, dirs_exist_ok=True)
    files, steps = project.files(), project.report()["steps"]
    project.run()
    assert not server.calls
    assert project.files() == files
    for step, counts in steps.items():
        assert project.counts(step, *COUNTS) == tuple(counts[key] for key in COUNTS)


def test_a_parser_is_in_the_hash_except_the_one_that_a_released_run_had(project, server):
    shutil.copytree(STORED / "released/text", project.path, dirs_exist_ok=True)
    setting = "draft.model_args.reasoning_parser="
    project.run(f"{setting}qwen3")
    assert not server.calls
    project.run(f"{setting}deepseek_r1")
    assert (asked := len(server.calls))
    project.run(f"{setting}qwen3")
    assert len(server.calls) == asked
