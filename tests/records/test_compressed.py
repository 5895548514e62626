"""`base_config.compress`: the same rows in less space, for every command that reads them."""

import random
import threading

import pandas
import pytest
import zstandard

import stepmill
from pipeline.records.compressed import FrameWriter
from pipeline.records.readers import read_good_rows
from pipeline.records.run_files import open_run_file
from tests.support.project import wait_until
from tests.support.server import error, when

ON = "base_config.compress=true"
TASK = """
    ask: {model_id_or_path: m, prompt: "{q}", pp_func: [pp_func.my.without_b]}
    then:
      model_id_or_path: m
      prompt: "then {ask}"
      pp_func: [{pp_func.std.export: {prompt: q}}]
"""
FUNCTIONS = """
    def without_b(step, source, target):
        open(target, "w").writelines(line for line in open(source) if '"q": "b"' not in line)
"""


def run(project, *flags, code=0):
    return project.cli("run", "task.yaml", "--endpoint", project.url, *flags, code=code)


def unpacked(folder):
    return {p.stem: zstandard.open(p).read() for p in folder.glob("*.jsonl.zst")}


def test_every_command_reads_compressed_files_and_no_twin_stays(project, server):
    server.script = lambda call: error(400) if call.prompt == "bad" else f"<{call.prompt}>"
    project.task(TASK)
    project.functions(FUNCTIONS)
    project.rows("é", "b", "bad", "d")

    def views():
        project.cli("report", "out")
        page = (project.out / "report.html").read_text()
        replies = page.count("then ")
        assert replies
        result = stepmill.load(project.out)
        rows = [list(result.rows(outcome=end)) for end in ("passed", "dropped", "failed")]
        return replies, rows, project.cli("trace", "out", "0"), project.cli("trace", "out", "2")

    project.run(code=3)
    plain, before = project.files(), views()
    assert "out/then_post.jsonl.zst" in run(project, ON, code=3)
    assert list(project.files()) == ["train.jsonl"]  # trainers read it by this name
    assert unpacked(project.out) | project.files() == plain
    assert views() == before
    assert "ask_failed.jsonl.zst" in project.cli("status", "out")
    check = "check", "task.yaml", "--endpoint", project.url
    assert project.cli(*check, ON) == project.cli(*check)
    assert "reply: <é>" in project.cli(
        "preview", "task.yaml", "--endpoint", project.url, ON, code=3
    )

    project.write("next.yaml", 'next: {pp_func: [{pp_func.std.set: {fields: {x: "then"}}}]}')
    project.cli("run", "next.yaml", "--input_file=out/then_post.jsonl.zst", "--save_dir=next")
    assert [row["x"] for row in stepmill.load(project.path / "next").rows()] == [
        "<then <é>>",
        "<then <d>>",
    ]
    assert "another --save_dir" in run(project, "--input_file=out/ask_mid.jsonl.zst", code=2)
    project.run(code=3)
    assert (project.files(), unpacked(project.out)) == (plain, {})
    assert not (project.out / "previous").exists()


def test_merged_shards_have_the_bytes_of_one_run(project):
    project.numbered(20)
    run(project, ON, "--save_dir=whole")
    run(project, ON, "--shard=0/2")
    run(project, "--shard=1/2")
    project.cli("merge", "out")
    for name in ("ask_mid.jsonl.zst", "ask_post.jsonl.zst"):
        assert (project.out / name).read_bytes() == (project.path / "whole" / name).read_bytes()


def test_a_run_in_progress_can_be_traced_and_a_cut_file_is_named(project, server):
    release = threading.Event()
    server.script = lambda call: when(release, "late") if call.prompt == "c" else "early"
    process, partial = project.start(ON), project.out / "ask_post.partial.jsonl.zst"
    wait_until(lambda: partial.exists() and partial.stat().st_size > 50)
    assert "early" in project.cli("trace", "out", "0")
    project.cli("report", "out")
    assert "early" in (project.out / "report.html").read_text()
    release.set()
    project.finish(process)
    path = project.out / "ask_post.jsonl.zst"
    path.write_bytes(path.read_bytes()[:-9])
    for command in (("trace", "out", "2"), ("report", "out")):
        assert "ask_post.jsonl.zst: the file can't be read" in project.cli(*command, code=2)
    with pytest.raises(stepmill.ConfigError, match="cut short"):
        list(stepmill.load(project.out).rows())


def test_many_frames_do_not_depend_on_flushes_and_can_be_read_anywhere(tmp_path):
    rng = random.Random(0)
    lines = [
        b'{"t": "x%b"}\n' % rng.randbytes(rng.randrange(9000)).hex().encode() for _ in range(400)
    ]
    for name, share in (("a", 0), ("b", 0.05)):
        writer = FrameWriter(tmp_path / f"{name}.jsonl.zst")
        for line in lines:
            writer.write(line)
            if rng.random() < share:
                writer.flush()
        writer.close()
    path, whole = tmp_path / "a.jsonl.zst", b"".join(lines)
    assert path.read_bytes() == (tmp_path / "b.jsonl.zst").read_bytes()
    assert len(pandas.read_json(path, lines=True)) == len(list(read_good_rows(path))) == 400
    with open_run_file(tmp_path / "a.jsonl") as file:
        for at in (rng.randrange(len(whole)) for _ in range(30)):
            assert (file.seek(at), file.read(50_000)) == (at, whole[at : at + 50_000])
        assert file.seek(0, 2) == len(whole)
    path.write_bytes(path.read_bytes()[:5000] + b"?????" + path.read_bytes()[5005:])
    with open_run_file(path) as file, pytest.raises(OSError, match="damaged"):
        file.read()
