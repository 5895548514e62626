"""Parts on a real Ray cluster, whose workers write their own journals and files."""

import shutil
import threading
from collections import Counter

import pytest

from pipeline.records.journal import ReadOnlyJournal
from pipeline.records.parts import parts_in_use
from tests.runner.test_cost import ASK, WORST
from tests.runner.test_parts import BASE, DRAW, STEPS, rows, run, stamps, write
from tests.support.billing import Billing, priced
from tests.support.project import wait_until
from tests.support.server import when
from tests.support.storage import S3

pytestmark = pytest.mark.xdist_group("ray")
SLOTS = 8


def test_a_killed_worker_and_then_a_killed_driver_change_no_row(project, server, cluster, request):
    """The run reads from an S3 server, and is pushed to it."""
    request.addfinalizer((s3 := S3()).stop)
    project.task(BASE.replace("parts: file", "parts: 15") + STEPS)
    project.functions(DRAW)
    for name in "abc":
        write(project, name, range(60))
    run(project, "base_config.parts=null", "--save_dir=plain")
    remote = f"--input_file={s3.put_folder(project.path / 'data', 'in')}/*.jsonl"
    shutil.rmtree(project.path / "data")
    project.env |= s3.env
    prompts, gates = (
        Counter(server.take_prompts()),
        {100: threading.Event(), 220: threading.Event()},
    )

    def script(call):
        shut = [gate for calls, gate in gates.items() if len(server.calls) > calls]
        return when(shut[-1], f"<{call.prompt}>") if shut else f"<{call.prompt}>"

    server.script, doomed = script, cluster.add(**s3.env)
    flags = [remote, *project.on_ray, f"--concurrency={SLOTS}"]
    driver = project.start(*flags)
    wait_until(lambda: len(server.calls) == 100 + SLOTS, seconds=120)
    cluster.kill(doomed)
    wait_until(lambda: not server.in_flight)
    gates[100].set()
    cluster.add(**s3.env)
    wait_until(lambda: len(server.calls) > 220, seconds=120)
    driver.kill()
    assert "A Ray worker was lost" in driver.communicate()[0]
    wait_until(lambda: not server.in_flight and not parts_in_use(project.out))
    assert "Ended without warning" in project.cli("status", "out")
    assert "has not finished" in project.cli("push", "out", f"{s3.url}/out", code=2)
    gates[220].set()

    assert "of which 0 are finished" not in run(project, *flags)
    assert rows(project) == rows(project, "plain")
    project.cli("push", "out", f"{s3.url}/out")
    pushed = (body for name, body in s3.files("out").items() if name.endswith("/train.jsonl"))
    assert b"".join(pushed) == (project.path / "plain/train.jsonl").read_bytes()
    again = Counter(server.prompts) - prompts
    assert 0 < again.total() <= 2 * SLOTS  # those in flight at each kill
    journal = ReadOnlyJournal(project.out)
    assert journal._one("SELECT count(*) FROM replies") == 0
    journal.close()
    before = stamps(project)
    assert "of which 12 are finished" in run(project, remote)  # without Ray
    assert stamps(project) == before


def test_workers_keep_to_one_budget_and_report_a_broken_file(project, server, cluster):
    project.task(priced([ASK]))
    project.write("in.jsonl", '{"q": "a"}\n{broken\n')
    cluster.add(cpus=2)
    flags = [*project.on_ray, "base_config.parts=10", "base_config.ray.workers=2", "--budget=30"]
    assert "in.jsonl:2" in run(project, *flags, code=2)
    project.numbered(500)
    server.script = billing = Billing(0.02)
    assert "the budget of 30.00 is reached" in run(project, *flags, code=1)
    assert 30 - WORST < billing.spent <= 30
    assert project.report()["cost"] == pytest.approx(billing.spent)
