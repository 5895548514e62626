"""Functions that hang, freeze or crash, and a process whose surroundings fail."""

import os
import resource
import signal
import subprocess
import sys
import threading

import pytest

from tests.support.project import limited, wait_until
from tests.support.server import when

HEADS = {
    "row": "@per_row\ndef f(row):\n    if row.user_data['q'] != 'b': return\n    {}",
    "stream": "@per_stream\ndef f(rows):\n    for row in rows:\n"
    "        if row.user_data['q'] == 'b': {}\n        yield row",
    "file": "def f(step, given, returned):\n    {}\n    shutil.copy(given, returned)",
}
IMPATIENT = """
import ctypes, os, re, shutil, time
from pipeline.runner import event_loop
from pipeline.runner.watchdog import monitor
monitor.SLOW_SECONDS = monitor.FROZEN_SECONDS = event_loop.GRACE_SECONDS = 1
"""
USE = "ask.pp_func=pp_func.my.f"


def faulty(project, form, statement):
    project.rows(*({"id": f"id-{q}", "q": q} for q in "abc"))
    project.functions(IMPATIENT + HEADS[form].format(statement))


def read_until(process, words):
    for line in process.stdout:
        if words in line:
            return line
    raise AssertionError(f"it ended without saying {words}")


@pytest.mark.parametrize("form", ["row", "stream"])
def test_a_function_that_hangs_is_named_with_its_row(project, form):
    faulty(project, form, "time.sleep(3000)")
    process = project.start(USE)
    assert 'pp_func.my.f on the row "id-b" has not returned' in read_until(process, "Warning")
    process.terminate()
    project.finish(process, 130)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_runaway_regex_is_named_and_the_run_can_be_ended(project, number):
    faulty(project, "row", "re.match('(a+)+$', 'a' * 99 + '!')")
    process = project.start(USE, process_group=0)
    assert 'pp_func.my.f on the row "id-b"' in read_until(process, "stands still")
    os.killpg(process.pid, number)
    if number == signal.SIGINT:
        read_until(process, "Ctrl-C again")
        os.killpg(process.pid, number)
    assert "Killed the run" in project.finish(process, -signal.SIGKILL)
    project.run()


@pytest.mark.parametrize(
    ("form", "statement", "code", "words"),
    [
        ("row", "ctypes.string_at(0)", -11, 'f on the row "id-b" crashed Python (Segmentation'),
        ("stream", "os._exit(9)", 9, 'during pp_func.my.f on the row "id-b"'),
        ("file", "os.abort()", -6, "pp_func.my.f crashed Python (Aborted)"),
    ],
)
def test_a_function_that_crashes_python_is_named(project, form, statement, code, words):
    faulty(project, form, statement)
    assert words in project.finish(project.start(USE), code)


@pytest.mark.parametrize("form", HEADS)
def test_chdir_does_not_move_the_run(project, form):
    faulty(project, form, "os.chdir('/')")
    project.write("pp_func/later.py", LATER)
    process = project.start("ask.pp_func=[pp_func.my.f, pp_func.later.look]")
    output, _ = process.communicate(timeout=600)
    if "would move the whole run" not in output + str(project.read("ask_failed")):  # a container
        assert (process.returncode, project.column("ask_post")) == (0, ["a", "b", "c"]), output
    assert project.report()["status"] != "running"


LATER = """
import os
from stepmill import per_row

@per_row
def look(row):
    assert os.path.exists("task.yaml")
"""


def test_chdir_is_refused_where_threads_share_their_directory(project):
    lacking = "from pipeline.task import working_directory\nworking_directory._libc = None\n"
    project.functions(IMPATIENT + lacking + HEADS["row"].format("os.chdir('/')"))
    project.run(USE, code=3)
    assert "os.chdir would move the whole run" in project.read("ask_failed")[0]["error"]
    assert project.column("ask_post") == ["a", "c"]


def test_yielding_without_end_meets_a_limit(project):
    project.functions("""
        from pipeline.runner.driver import stream_function
        stream_function.MAX_ADDED = 500

        @per_row
        def f(row):
            yield row
            while row.user_data["q"] == "b":
                yield row

        @per_stream
        def g(rows):
            row = next(rows)
            while True:
                yield row
    """)
    project.run(USE, code=3)
    assert "yielded more than 100,000 rows" in project.read("ask_failed")[0]["error"]
    assert project.column("ask_post") == ["a", "c"]
    assert "added more than 500 rows" in project.run("ask.pp_func=pp_func.my.g", code=1)


@pytest.mark.parametrize(("handling", "code"), [(signal.SIG_DFL, 130), (signal.SIG_IGN, 0)])
def test_sighup_saves_the_replies_in_flight_unless_under_nohup(project, server, handling, code):
    release = threading.Event()
    server.script = lambda call: when(release, "x")
    process = project.start(preexec_fn=lambda: signal.signal(signal.SIGHUP, handling))
    wait_until(lambda: server.in_flight == 3)
    process.send_signal(signal.SIGHUP)
    if code:
        read_until(process, "Stopping")
    process.stdout.close()  # the terminal has gone
    release.set()
    assert process.wait(600) == code
    project.run()
    assert len(server.calls) == 3


@pytest.mark.parametrize("redirect", [">&- 2>&-", ">/dev/full 2>&1"])
def test_lost_output_changes_neither_the_rows_nor_the_exit_code(project, redirect):
    project.functions("""
        import sys

        @per_row
        def f(row):
            for stream in (sys.stdout, sys.stderr):
                print("x" * 10_000, file=stream, flush=True)
            assert row.user_data["q"] != "b"
    """)

    def command(words):
        line = f"{sys.executable} -m stepmill {words} {redirect}"
        return subprocess.run(line, shell=True, cwd=project.path, env=project.env).returncode

    assert command(f"run task.yaml --endpoint {project.url} {USE}") == 3
    assert project.column("ask_post") == ["a", "c"]
    if "full" in redirect:  # here the output is the result
        assert command("tasks") == 1


def test_little_address_space_means_fewer_threads(project):
    project.numbered(500)
    project.functions("import time\n@per_row\ndef f(row):\n    time.sleep(0.01)")
    project.run(USE, preexec_fn=limited(resource.RLIMIT_AS, 1_400_000 * 1024))
    assert project.counts("ask", "passed") == (500,)


def test_a_thread_that_cant_start_means_fewer_threads(project):
    project.numbered(200)
    project.functions("""
        import threading, time
        start = threading.Thread.start

        def start_few(thread):
            if threading.active_count() > 10:
                raise RuntimeError("can't start new thread")
            start(thread)

        threading.Thread.start = start_few

        @per_row
        def f(row):
            time.sleep(0.01)
    """)
    project.run(USE)
    assert project.counts("ask", "passed") == (200,)


def test_a_server_that_never_answers_gets_one_warning(project, server):
    release = threading.Event()
    server.script = lambda call: when(release, "x")
    project.functions("""
        from pipeline.engines.endpoint import replica
        replica.SILENT_SECONDS = 2
        f = per_row(lambda row: None)
    """)
    process = project.start(USE)
    assert f"{project.url} has sent no reply for" in read_until(process, "Warning")
    release.set()
    assert "Warning" not in project.finish(process)
    assert len(server.calls) == 3


def test_chdir_while_a_module_is_imported_is_undone(project):
    project.functions("import os\nos.chdir('/')\nf = per_row(lambda row: None)")
    project.run(USE)
    assert project.column("ask_post") == ["a", "b", "c"]
