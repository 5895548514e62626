import os
import shutil
from collections import Counter, defaultdict

import pytest
from hypothesis import settings

from tests.support.preloaded import CORE, WITH_MODELS
from tests.support.project import Project, preloaded
from tests.support.server import Server

# Torch's threads spin while they wait, which is many times slower when tests share the cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    """Name the files in which tests were skipped, under each reason, which gives the remedy."""
    skipped = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", ()):
        skipped[report.longrepr[2].removeprefix("Skipped: ")][report.fspath] += 1
    for reason, files in skipped.items():
        terminalreporter.section(f"{files.total()} skipped", yellow=True)
        terminalreporter.line(reason)
        for file, count in sorted(files.items()):
            terminalreporter.line(f"  {count:3} in {file}")


@pytest.fixture(scope="session", autouse=True)
def _preload():
    preloaded(CORE)


@pytest.fixture
def server():
    server = Server()
    yield server
    server.stop()


@pytest.fixture
def other_server():
    server = Server()
    yield server
    server.stop()


@pytest.fixture
def project(tmp_path, server, request):
    """A folder with a one-step task and three rows, which runs against `server`."""
    project = Project(tmp_path, server.url)
    if request.node.get_closest_marker("model"):
        project.modules = WITH_MODELS
    project.task()
    project.rows("a", "b", "c")
    yield project
    for process in project.processes:
        process.kill()
        process.wait()


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap") and not os.environ.get("CI"):
        pytest.skip("bubblewrap is not on PATH. Install it: sudo apt-get install bubblewrap")
