"""What the benchmarks share: the simulator, the standard task, and a measured process."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
FILLER = "The quick brown fox jumps over the lazy dog near the quiet river bank. " * 4
MAX_SECONDS = 900
LONG_TAIL = {"slots": 256, "token_ms": 5, "median_tokens": 100, "sigma": 1}


class Simulator:
    """The address and statistics of a running sim_server.py."""

    def __init__(self, port: int) -> None:
        self._root = f"http://127.0.0.1:{port}"
        self.url = f"{self._root}/v1"

    def stats(self) -> dict[str, Any]:
        """Return the server's counters."""
        with urllib.request.urlopen(f"{self._root}/stats") as response:
            return json.load(response)


@contextmanager
def simulator(**settings: float | Path) -> Iterator[Simulator]:
    """Start sim_server.py with these settings as its flags, and stop it afterwards."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    with subprocess.Popen(
        [sys.executable, HERE / "sim_server.py", *flags], stdout=subprocess.PIPE
    ) as process:
        try:
            yield Simulator(int(process.stdout.readline()))
        finally:
            process.terminate()


@contextmanager
def workspace(rows: int, steps: int = 3, images: Path | None = None, **step: Any) -> Iterator[Path]:
    """Yield a folder with input rows and the standard task: step k rates the reply of k - 1."""
    with tempfile.TemporaryDirectory() as name:
        folder, paths = Path(name), sorted(images.iterdir()) if images else []
        with (folder / "in.jsonl").open("w") as file:
            for n in range(rows):
                image = {"image": str(paths[n % len(paths)])} if paths else {}
                print(json.dumps({"id": n, "r0": f"Row {n}. {FILLER}End.", **image}), file=file)
        task: dict[str, Any] = {"base_config": {"input_file": "in.jsonl", "save_dir": "out"}}
        for k in range(1, steps + 1):
            prompt = f"Step {k}. Rate this text: {{r{k - 1}}}"
            task[f"r{k}"] = {"model_id_or_path": "sim", "prompt": prompt, **step}
            task[f"r{k}"] |= {"images": "image"} if paths else {}
        (folder / "task.yaml").write_text(json.dumps(task))
        yield folder


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def static_site(folder: Path | str) -> Iterator[str]:
    """Serve a folder on loopback, and yield its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def busy(stats: dict[str, Any]) -> str:
    """Format the server's slot utilisation."""
    return f"{stats['slot_utilisation']:.1%} busy"


def results(folder: Path, steps: int = 3) -> dict[int, str]:
    """Return each row's last reply, from Stepmill's files or from a peer's."""
    theirs = folder / "out.jsonl"
    with (theirs if theirs.exists() else folder / f"out/r{steps}_post.jsonl").open() as file:
        rows = map(json.loads, file)
        if theirs.exists():
            return {row["id"]: row["reply"] for row in rows}
        return {row["user_data"]["id"]: row["history"][f"r{steps}"]["response"] for row in rows}


def aiohttp_baseline(
    server: Simulator, rows: int, steps: int = 3, concurrency: int = 256
) -> list[Any]:
    """Return the baseline's command: aiohttp, uvloop and orjson, with no retries or journal."""
    script = HERE / "peers/run_aiohttp.py"
    return [
        sys.executable,
        script,
        server.url,
        *map(str, (rows, steps, concurrency)),
        "--work=.",
        "--opt=fast=1",
    ]


def stepmill(*servers: Simulator, concurrency: int | None = None) -> list[str]:
    """Return the command that runs the workspace's task against these servers."""
    command = [sys.executable, "-m", "pipeline", "run", "task.yaml"]
    command += [f"--endpoint={server.url}" for server in servers]
    return command + ([f"--concurrency={concurrency}"] if concurrency else [])


class Usage(NamedTuple):
    """A finished process's start, duration, CPU time and peak memory."""

    started: float  # Unix time
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(command: list[Any], folder: Path, exit_code: int = 0) -> Usage:
    """Run a command in a folder, and return what it used. If it fails, exit with its output."""
    with tempfile.TemporaryFile() as log:
        started = time.time()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, process_group=0)
        alarm = threading.Timer(MAX_SECONDS, os.killpg, (process.pid, signal.SIGKILL))
        alarm.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            alarm.cancel()
        seconds, process.returncode = time.time() - started, os.waitstatus_to_exitcode(status)
        if seconds >= MAX_SECONDS:
            raise TimeoutError(command)
        if process.returncode != exit_code:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Usage(started, seconds, usage.ru_utime + usage.ru_stime, kilobytes / 1024)
