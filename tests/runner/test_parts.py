"""`base_config.parts` gives the rows of a run without it, and skips only what still holds."""

import json
import os
import shutil
import signal
import threading
from collections import Counter
from functools import partial

import fsspec
import numpy
import pytest

import stepmill
from pipeline.errors import ConfigError
from pipeline.records.folder import stamp
from pipeline.records.source import Source
from pipeline.runner.parts import repeats
from pipeline.runner.parts.cut import Cut
from tests.runner.test_cost import ASK as PRICED_ASK
from tests.runner.test_cost import WORST
from tests.support.billing import Billing, priced
from tests.support.project import wait_until
from tests.support.server import error, when

BASE = "base_config: {input_file: data, save_dir: out, parts: file, on_bad_line: skip}\n"
ASK = 'ask: {model_id_or_path: m, prompt: "{q}", request_args: {temperature: 1}}\n'
STEPS = """
one:
  model_id_or_path: m
  prompt: "one {q}"
  request_args: {temperature: 1}
  pp_func: pp_func.my.draw
two:
  model_id_or_path: m
  prompt: "two {q} {lot}"
  pp_func:
  - pp_func.std.export: {format: messages, prompt: q}
  - pp_func.std.export: {file: lots.parquet, format: columns, columns: [id, lot]}
"""
DRAW = """
@per_row
def draw(row):
    row.user_data["lot"] = row.rng.randrange(10**6)
    if row.user_data["q"].endswith("3"):
        raise Drop("a three")
"""
COUNTS = ("rows_in", "passed", "dropped", "failed", "rows_out", "completion_tokens")


def write(project, name, texts):
    project.write(f"data/{name}.jsonl", "".join(json.dumps({"q": str(q)}) + "\n" for q in texts))


def run(project, *args, code=0):
    return project.cli("run", "task.yaml", "--endpoint", project.url, *args, code=code)


def rows(project, folder="out"):
    return list(stepmill.load(project.path / folder).rows())


def stamps(project):
    return {path.parent.name: stamp(path) for path in project.out.glob("parts/*/run.json")}


def rerun(project, *args, code=0):
    """Run again, and return the parts that were not skipped."""
    before = stamps(project)
    run(project, *args, code=code)
    return sorted(name for name, now in stamps(project).items() if now != before.get(name))


def estimate(project, *args):
    before = stamps(project)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.path)
        figures = stepmill.estimate("task.yaml", *args, endpoint=project.url)["steps"]["ask"]
    assert stamps(project) == before
    return figures["cached"], figures["new"]


@pytest.fixture
def small(project):
    """Three files of four rows, and a step whose replies are samples."""
    project.task(BASE + ASK)
    for name in "abc":
        write(project, name, (f"{name}{n}" for n in range(4)))
    return project


@pytest.mark.parametrize("size, compress", [("file", False), (7, True)])
def test_every_command_finds_the_rows_of_a_run_without_parts(project, server, size, compress):
    import datasets

    project.task(BASE + STEPS)
    project.functions(DRAW)
    write(project, "a", (n % 9 for n in range(20)))  # equal rows, in one part and across them
    write(project, "b", [])
    write(project, "c", range(5, 19))
    project.write("data/d.jsonl", '{"q": "5"}\n{broken\n')
    flags = [f"base_config.compress={compress}"]
    run(project, *flags, "base_config.parts=null", "--save_dir=plain")
    plain, prompts = stepmill.load(project.path / "plain"), server.take_prompts()
    assert "out/parts/*/train.jsonl" in run(project, *flags, f"base_config.parts={size}")
    whole = stepmill.load(project.out)
    assert server.take_prompts() == prompts
    assert len(whole["parts"]) == {"file": 4, 7: 7}[size]
    for outcome in ("passed", "dropped"):
        assert list(whole.rows(outcome=outcome)) == list(plain.rows(outcome=outcome))
    for name, step in whole["steps"].items():
        assert [step[key] for key in COUNTS] == [plain["steps"][name][key] for key in COUNTS]
    assert (whole["input_rows"], whole["bad_lines"]) == (35, 1)
    assert project.cli("trace", "out", "25") == project.cli("trace", "plain", "25")
    assert "all 35 rows" in project.cli("report", "out")
    assert "one 18" in (project.out / "report.html").read_text()

    load = partial(datasets.load_dataset, str(project.out), cache_dir=project.path / "hf")
    lines = (plain.folder / "train.jsonl").read_text().splitlines()
    assert load()["train"].to_list() == list(map(json.loads, lines))
    lots = load(data_files="parts/*/lots.parquet")["train"].to_list()
    assert lots == [{"id": r["id"], "lot": r["lot"]} for r in plain.rows()]
    for _ in range(2):
        project.cli("merge", "out")
        assert project.report()["files"] == plain["files"]
        for name in plain["files"]:
            assert (project.out / name).read_bytes() == (plain.folder / name).read_bytes(), name
    assert "out/train.jsonl" in run(project, *flags, f"base_config.parts={size}")
    assert project.report()["files"] == plain["files"]
    shutil.rmtree(project.out / "parts")
    run(project, "base_config.parts=null")
    assert not server.calls


def test_a_finished_part_is_skipped_unread_and_a_new_file_costs_that_file(small, server):
    run(small)
    assert len(server.take_prompts()) == 12
    first, status = rows(small), (path := small.path / "data/a.jsonl").stat()
    text = path.read_bytes()
    path.write_bytes(b"x" * len(text))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert rerun(small, "--concurrency=3", "base_config.retries=1") == []
    assert small.counts("ask", "requests", "cached") == (0, 12)
    path.write_bytes(text)  # a new version, with the same rows
    write(small, "d", ["d0", "a0"])
    assert estimate(small) == (12, 2)
    assert rerun(small) == ["d"]
    assert server.take_prompts() == ["a0", "d0"]
    assert rows(small)[:12] == first

    write(small, "aa", ["new"])  # the later rows get other ids
    assert rerun(small) == ["aa", "b", "c", "d"]
    assert server.take_prompts() == ["new"]
    assert [int(row["id"]) for row in rows(small)] == list(range(15))
    (small.path / "data/b.jsonl").rename(small.path / "data/z.jsonl")
    (small.path / "data/c.jsonl").unlink()
    assert estimate(small) == (11, 0)
    assert "previous/1.parts" in run(small)
    assert not server.calls
    assert small.report()["parts"] == sorted(stamps(small)) == ["a", "aa", "d", "z"]
    assert small.counts("ask", "rows_out") == (len(rows(small)),) == (11,)


def test_whatever_decides_a_result_makes_its_part_run_again(project, server):
    project.task(f"""{BASE}ask:
  model_id_or_path: m
  prompt: "{{q}}"
  images: image
  schema: pp_func.my.Text
  pp_func: {{pp_func.my.tag: {{table: table.bin}}}}
""")
    source = """
        import functools, os, subprocess, pydantic, settings
        AT_IMPORT = iter([open("early.txt").read()])
        class Text(pydantic.RootModel[str]): pass
        @functools.cache
        def once(): return open("late.txt").read()
        @per_row
        def tag(row, table):
            import helper
            row.user_data["tag"] = [once(), helper.WORD, subprocess.getoutput("cat " + table)]
            row.user_data["tag"].append(settings.WORD)
    """
    project.functions(source)
    for name in ("early.txt", "late.txt", "table.bin"):
        project.write(name, "1")
    project.write("helper.py", "WORD = '1'")
    project.write("settings.py", "import os; WORD = os.environ.get('WORD')")
    for name in "ab":
        project.image(f"{name}.png")
        project.write(f"data/{name}.jsonl", json.dumps({"q": name, "image": f"{name}.png"}))
    server.script = lambda call: json.dumps(call.prompt)
    run(project)
    project.write("unrelated.py", "")
    assert rerun(project) == []
    for change in (
        lambda: project.write("early.txt", "22"),
        lambda: project.write("late.txt", "22"),
        lambda: project.write("table.bin", "22"),
        lambda: project.write("helper.py", "WORD = '22'"),
        lambda: project.env.update(WORD="22"),
        lambda: project.functions(source.replace("[str]", "[str | int]")),
    ):
        change()
        assert rerun(project) == ["a", "b"]
    assert [row["tag"] for row in rows(project)] == [["22"] * 4] * 2
    server.take_prompts()
    project.image("b.png", "blue")
    assert rerun(project) == server.take_prompts() == ["b"]
    (project.out / "parts/a/ask_post.jsonl").unlink()
    assert rerun(project) == ["a"]
    assert rerun(project, "--no-enable_history") == ["a", "b"]
    assert not server.calls


def test_a_notebooks_functions_and_rows(project, server, monkeypatch):
    monkeypatch.chdir(project.path)

    def run_with(suffix, count=5, word=""):
        table = numpy.array(["-"] * 2000 + [suffix] + ["-"] * 2000)

        class Base:
            words = (word,)

        class Settings(Base):
            pass

        @stepmill.per_row
        def tag(row):
            row.user_data["tag"] = str(table[2000]) + Settings.words[0]

        step = {"model_id_or_path": "m", "prompt": "{q}", "pp_func": tag}
        task = {"base_config": {"parts": 2, "save_dir": "out"}, "ask": step}
        result = stepmill.run(task, data=[{"q": n} for n in range(count)], endpoint=server.url)
        return [row["tag"] for row in result.rows()]

    assert run_with("x") == ["x"] * 5
    before = stamps(project)
    assert run_with("x", 6) == ["x"] * 6
    assert [stamps(project)[name] == before[name] for name in sorted(before)] == [True, True, False]
    assert run_with("y", 6) == ["y"] * 6
    assert run_with("y", 6, "!") == ["y!"] * 6
    assert len(server.calls) == 6


def test_no_change_of_the_parts_pays_again(small, server):
    server.script = lambda call: str(len(server.calls))
    run(small, "base_config.parts=null")
    first = rows(small)
    write(small, "d", range(5))
    run(small, "base_config.parts=3")
    assert len(server.take_prompts()) == 17
    expected = rows(small)
    assert expected[:12] == first and not list(small.out.glob("*.jsonl"))
    small.cli("preview", "task.yaml", "--endpoint", small.url)
    for setting, more in (2, ["--limit=15"]), (2, []), ("file", []), ("null", []):
        assert more or estimate(small, f"base_config.parts={setting}") == (17, 0)
        run(small, f"base_config.parts={setting}", *more)
        assert rows(small) == expected[: 15 if more else None]
    assert not server.calls


def test_a_glob_over_parts_gives_only_the_results_of_the_last_run(small, server):
    def second_task_reads():
        source = Source(f"{small.out}/parts/*/ask_post.jsonl", small.path / "next")
        return [row["history"]["ask"]["prompt_raw"] for *_, row in source.values(None)]

    run(small)
    run(small, "ask.prompt=new {q}", "--limit=5")
    assert second_task_reads() == ["new {q}"] * 5
    server.script = lambda call: error(401)
    run(small, "ask.prompt=new {q}", code=1)
    with pytest.raises(ConfigError, match="last run has not finished"):
        second_task_reads()


def test_a_file_whose_server_tells_only_its_size_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.records.remote._VERSION_KEYS", ())
    keys = set()
    for text in "ab":
        with fsspec.open("memory://untagged/in.jsonl", "w") as file:
            json.dump({"q": text}, file)
        source = Source("memory://untagged/in.jsonl", tmp_path)
        keys.add(Cut(source, "file", tmp_path).parts[0].input_key)
    assert len(keys) == 2


def test_failed_rows_and_fresh_runs(small, server):
    run(small)
    server.script = lambda call: error(400) if call.prompt == "b1" else "new"
    assert rerun(small, "--fresh", code=3) == ["a", "b", "c"]
    assert rerun(small, code=3) == ["b"]  # and the old reply does not answer
    server.script, server.calls = lambda call: "new", []
    assert rerun(small, "--fresh") == ["b"]
    assert server.take_prompts() == ["b1"]
    assert {row["ask"] for row in rows(small)} == {"new"}
    assert rerun(small) == []
    server.script = lambda call: error(400)
    for size in (2, "file"):
        flags = ["--fresh", f"base_config.parts={size}", "base_config.stop_after_failures=5"]
        assert "every row so far has failed" in run(small, *flags, code=1)
    run(small, "--end_fresh")
    assert {row["ask"] for row in rows(small)} == {"new"}


def test_parts_overlap_and_a_stop_keeps_their_replies(small, server):
    small.functions("""
        import time
        running = []
        @per_row(concurrency=1)
        def alone(row):
            running.append(1)
            time.sleep(0.01)
            assert len(running) == 1
            running.pop()
    """)
    released = threading.Event()
    server.script = lambda call: when(released, "late") if call.prompt[1] == "0" else "soon"
    flags = ["base_config.parts=2", "ask.pp_func=pp_func.my.alone"]
    process = small.start(*flags)
    wait_until(lambda: len(server.calls) == 12 and small.report()["parts_left"] == 3)
    assert "Running.\nParts left: 3." in small.cli("status", "out")
    for command in ("run", "preview"):
        assert "in use" in small.cli(command, "task.yaml", "--endpoint", small.url, code=1)
    assert "has not finished" in small.cli("merge", "out", code=1)
    process.send_signal(signal.SIGINT)
    assert any("Stopping" in line for line in process.stdout)
    released.set()
    small.finish(process, code=130)
    assert small.report()["status"] == "interrupted"
    run(small, *flags)
    assert len(server.calls) == len(rows(small)) == 12


def test_shards_share_out_whole_parts_and_a_stream_function_sees_one(small, server):
    small.functions("""
        @per_stream
        def first(rows):
            yield next(rows)
    """)
    flags = ["ask.pp_func=pp_func.my.first", "--fresh"]
    assert "sees one part at a time" in small.cli("check", "task.yaml", flags[0])
    released = threading.Event()
    server.script = lambda call: when(released, "x") if call.prompt == "a3" else "x"
    slow = small.start(*flags, "--shard=0/3")
    wait_until(lambda: len(server.calls) == 4)
    assert "another task" in run(small, *flags, "ask.prompt=x{q}", "--shard=1/3", code=1)
    run(small, *flags, "--shard=1/3")
    assert "Running.\nParts left: 2." in small.cli("status", "out")
    released.set()
    small.finish(slow)
    assert "run the other shards" in small.cli("status", "out")
    run(small, *flags, "--shard=2/3")
    assert [row["q"] for row in rows(small)] == ["a0", "b0", "c0"]
    assert small.counts("ask", "requests") == (len(server.calls),) == (12,)
    assert rerun(small, flags[0], "--shard=0/2") == rerun(small, flags[0]) == []


def test_a_target_counts_over_all_parts(project, server):
    project.task(BASE.replace("parts: file", "parts: 10") + ASK)
    project.functions("""
        @per_row
        def thin(row):
            if int(row.user_data["q"]) < 20 and int(row.user_data["q"]) % 5:
                raise Drop("thinned")
    """)
    write(project, "a", range(400))
    passing = [q for q in range(400) if q >= 20 or not q % 5]
    for target in (25, 25, 3, 60, 25):
        calls = len(server.calls)
        run(project, "ask.pp_func=pp_func.my.thin", f"--target={target}")
        assert [int(row["q"]) for row in rows(project)] == passing[:target]
        assert project.counts("ask", "rows_out", "requests") == (target, len(server.calls) - calls)
    assert len(set(server.prompts)) == len(server.calls) < 300
    run(project, "ask.pp_func=pp_func.my.thin")
    assert len(rows(project)) == len(passing) and len(server.calls) == 400


def test_a_budget_counts_over_all_parts(project, server):
    project.task(priced([PRICED_ASK]))
    project.numbered(300)
    server.script = billing = Billing(0.002)
    assert "the budget of 30.00 is reached" in run(
        project, "--budget=30", "base_config.parts=5", code=1
    )
    assert 30 - WORST < billing.spent <= 30
    assert project.report()["cost"] == pytest.approx(billing.spent)
    before = billing.spent
    run(project, "base_config.parts=5")
    assert project.report()["cost"] == pytest.approx(billing.spent - before)
    assert len(server.calls) == 300


def test_images_and_mistakes(project, server):
    project.task(BASE + 'ask: {model_id_or_path: m, prompt: "look", images: image}')
    for number in range(5):
        project.image(f"data/{number}.png", (number, 0, 0))
    assert "each image would be a part" in run(project, code=2)
    assert "should be file, or a number" in run(project, "base_config.parts=0", code=2)
    run(project, "base_config.parts=2")
    assert len(stamps(project)) == 3 and len(rows(project)) == len(server.calls) == 5
    project.write("in.jsonl", '{"image": "data/0.png"}\n{broken\n')
    flags = ["--input_file=in.jsonl", "base_config.on_bad_line=error"]
    assert "in.jsonl:2" in run(project, *flags, code=2)
    assert len(rows(project)) == 5


def test_equal_rows_are_counted_across_parts_in_any_number_of_buckets(tmp_path, monkeypatch):
    monkeypatch.setattr(repeats, "_ROWS_AT_ONCE", 16)
    parts = {f"p{n}": [(7**k % (5 + 9 * n)) << 58 | k % 3 for k in range(40)] for n in range(6)}
    for name, contents in parts.items():
        (tmp_path / f"{name}.in").write_bytes(repeats.array("Q", contents).tobytes())
    repeats.write_repeats({name: tmp_path / f"{name}.in" for name in parts}, tmp_path)
    earlier = Counter()
    for name, contents in parts.items():
        found = repeats.read_repeats(tmp_path / name) if earlier else {}
        assert found == {content: earlier[content] for content in contents if earlier[content]}
        earlier.update(contents)
