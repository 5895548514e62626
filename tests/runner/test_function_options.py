"""`timeout`, `concurrency` and `processes` of row functions, group functions and scorers."""

import signal
import subprocess
import sys

import psutil
import pytest

from stepmill import per_group, per_row, scorer
from tests.support.project import ASK, wait_until


def errors(project, step="ask"):
    return {row["user_data"]["q"]: row["error"] for row in project.read(f"{step}_failed")}


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


EVERYTHING = """
import os
from stepmill import cached, scorer
OPTIONS = {"processes": os.path.exists("in_processes")}

@cached
def inner(text):
    if text == "e":
        raise ValueError("no e")
    print(os.getpid(), file=open("computed", "a"))
    return text * 2

@cached
def outer(text):
    return [inner(text)]

@per_row(**OPTIONS)
def change(row):
    row.user_data.update(draw=row.rng.random(), path=row.media_path("x.png"))
    row.emit("seen.jsonl", row.user_data["q"])
    if row.user_data["q"] == "b":
        raise Drop("not b")
    row.user_data["doubled"] = outer(row.user_data["q"])
    row.query_items = "one item"

@per_row(**OPTIONS)
def split(row, *, count):
    for n in range(count):
        row.user_data["part"] = (n, row.rng.random())
        yield row

@per_row(**OPTIONS)
def replace(row):
    return Row({**row.user_data, "again": row.rng.random()})

@per_group(**OPTIONS)
def join(rows):
    rows[0].user_data["parts"] = [row.user_data["again"] for row in rows]
    if rows[0].user_data["q"] == "c":
        raise Drop("not c")
    return rows[0]

@scorer(**OPTIONS)
def length(text, row):
    row.user_data["scored"] = True
    return len(text) > 0
"""
EVERYTHING_TASK = """
ask:
  model_id_or_path: m
  prompt: "{q}"
  pp_func: [pp_func.my.change, {pp_func.my.split: {count: 2}}, pp_func.my.replace, pp_func.my.join]
sample:
  model_id_or_path: m
  prompt: "again {q}"
  request_args: {temperature: 1}
  samples: {max: 2, score: pp_func.my.length}
"""


def test_processes_give_the_files_that_threads_give(project):
    project.rows(*"abcde")
    project.functions(EVERYTHING)
    project.task(EVERYTHING_TASK)
    project.run(code=3)
    in_threads = project.files()
    assert project.column("sample_post") == ["a", "d"]
    assert errors(project) == {"e": "ValueError: no e (my.py:10)"}

    project.write("in_processes", "")
    computed = project.path / "computed"
    computed.unlink()
    project.run(code=3)
    assert project.files() == in_threads and not computed.exists()
    project.run("--fresh", code=3)
    assert project.files() == in_threads
    workers = list(map(int, computed.read_text().split()))
    assert len(workers) == 3 and not any(map(is_running, workers))
    project.cli("check", "task.yaml", "--endpoint", project.url)


def test_in_processes_a_crash_or_a_timeout_fails_that_row_alone(project):
    project.rows("segfault", "a", "exit", "regex", "b", "lock", "c")
    project.functions("""
        import ctypes, os, re, threading

        @per_row(processes=True, timeout=2)
        def f(row):
            match row.user_data["q"]:
                case "segfault": ctypes.string_at(0)
                case "exit": os._exit(7)
                case "regex": re.match("(a+)+$", "a" * 99 + "!")
                case "lock": row.user_data["lock"] = threading.Lock()
            assert os.path.exists("task.yaml")
            os.chdir("/")
    """)
    project.run("ask.pp_func=pp_func.my.f", code=3)
    assert project.column("ask_post") == ["a", "b", "c"]
    failed = errors(project)
    assert "can't leave its process" in failed.pop("lock")
    assert failed == {
        "segfault": "pp_func.my.f crashed its process (Segmentation fault)",
        "exit": "pp_func.my.f crashed its process (exit code 7)",
        "regex": "pp_func.my.f took longer than its timeout of 2 s",
    }


def test_a_killed_run_leaves_no_process(project):
    project.rows("a")
    project.functions("""
        import re, subprocess

        @per_row(processes=True)
        def f(row):
            subprocess.Popen(["sleep", "600"])
            open("started", "w")
            re.match("(a+)+$", "a" * 99 + "!")
    """)
    process = project.start("ask.pp_func=pp_func.my.f")
    wait_until((project.path / "started").exists)
    started = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    assert len(started) == 3  # the watchdog, the worker and its child
    process.kill()
    project.finish(process, -signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, started)))


def test_a_timeout_in_a_thread_fails_the_row_and_frees_its_place(project):
    project.rows("sleep", "loop", "a", "b")
    project.functions("""
        import threading, time
        loop_ended = threading.Event()

        @per_row(timeout=1, concurrency=1)
        def f(row):
            if row.user_data["q"] == "sleep":
                time.sleep(3000)
            try:
                while row.user_data["q"] == "loop":
                    pass
            except BaseException:
                loop_ended.set()

        @per_row
        def after(row):
            assert loop_ended.wait(60)
    """)
    project.run("ask.pp_func=[pp_func.my.f, pp_func.my.after]", code=3)
    assert project.column("ask_post") == ["a", "b"]
    late = "pp_func.my.f took longer than its timeout of 1 s"
    assert errors(project) == {"sleep": late, "loop": late}


@pytest.mark.parametrize("most", [3, 150])
def test_concurrency_is_reached_and_never_passed_by_two_steps_together(project, most):
    project.numbered(most * 2)
    project.functions(f"""
        import threading
        all_there, places = threading.Barrier({most}), threading.Semaphore({most})

        @per_row(concurrency={most})
        def f(row):
            assert places.acquire(blocking=False)
            all_there.wait(60)
            places.release()
    """)
    step = "{model_id_or_path: null, pp_func: pp_func.my.f}"
    project.task(f"one: {step}\ntwo: {step}")
    project.run()
    assert project.counts("two", "passed") == (most * 2,)


SCRIPT = """
import os, threading, psutil, stepmill

@stepmill.cached
def where(text):
    return os.getpid()

@stepmill.per_row(processes=True)
def note(row):
    row.user_data["pid"] = where(row.user_data["q"])

lock = threading.Lock()

@stepmill.per_row(processes=True)
def locked(row):
    with lock:
        pass

def run(function):
    task = {"step": {"model_id_or_path": None, "pp_func": function}}
    return [row["pid"] for row in stepmill.run(task, data=[{"q": "a"}], save_dir="out").rows()]

assert run(note) == run(note) != [os.getpid()]
assert not psutil.Process().children()
try:
    run(locked)
except stepmill.ConfigError as error:
    print(error)
"""


def test_a_script_needs_no_main_guard_and_is_told_what_cant_be_sent(project):
    command = [sys.executable, project.write("script.py", SCRIPT)]
    result = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "__main__.locked has processes=True, but can't be sent" in result.stdout


@pytest.mark.parametrize("decorator", [per_row, per_group, scorer])
def test_wrong_options_are_refused(decorator):
    for name, value in [("timeout", 0), ("timeout", "5"), ("concurrency", 0), ("processes", 4)]:
        with pytest.raises(ValueError, match=f"{name} must be"):
            decorator(**{name: value})
    with pytest.raises(TypeError, match="by name"):
        decorator(5)


def test_a_wrong_option_is_a_mistake_with_its_line(project):
    project.functions("@per_row(timeout=-1)\ndef f(row): pass")
    project.task(ASK.replace("}\n", ", pp_func: pp_func.my.f}\n"))
    assert "above 0, not -1 (my.py:2)" in project.cli("check", "task.yaml", code=2)
