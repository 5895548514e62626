"""Three text steps against the simulator, with the journal and all step files on."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from statistics import median

from benchmarks.harness import (
    HERE,
    LONG_TAIL,
    aiohttp_baseline,
    busy,
    measure,
    results,
    simulator,
    stepmill,
    workspace,
)

SLEEPER = """
import time
from pipeline import per_row

@per_row
def nap(row, first=0, seconds=0.02):
    if row.user_data["id"] >= first:
        time.sleep(seconds)
"""


def overhead(rows: int = 20_000) -> Iterator[str]:
    """Compare CPU for a request with bare aiohttp, and a first run with a cached one.

    Whole processes are measured, startup included. Each figure is the median of three rounds.
    """
    rounds = []
    for _ in range(3):
        with simulator() as server, workspace(rows) as folder:
            first, again = (measure(stepmill(server, concurrency=256), folder) for _ in range(2))
            ours, plain = results(folder), measure(aiohttp_baseline(server, rows), folder)
            assert ours == results(folder) and server.stats()["requests"] == 6 * rows
        rounds.append((first, again, plain))
    ours, theirs = (median(r[n].cpu_seconds for r in rounds) / rows / 3 * 1e6 for n in (0, 2))
    yield (
        f"CPU for a request {ours:.0f} µs, bare aiohttp {theirs:.0f} µs: {ours / theirs:.2f} times"
    )
    first, again = (median(r[n].seconds for r in rounds) for n in (0, 1))
    yield (
        f"first run {first:.1f} s, from the journal {again:.1f} s: {first / again:.1f} times faster"
    )


def http_clients(rows: int = 10_000) -> Iterator[str]:
    """Compare the CPU for a request of each HTTP library that is installed, less its start."""

    def cpu(client: str, rows: int) -> float:
        with simulator() as server, workspace(0) as folder:
            script = [sys.executable, HERE / "peers/run_http_client.py", server.url, str(rows)]
            flags = ["3", "256", "--work=.", f"--opt=client={client}"]
            return measure([*script, *flags], folder).cpu_seconds

    clients = list(filter(find_spec, ("aiohttp", "pyreqwest", "wreq", "aiosonic", "curl_cffi")))
    rounds = [[cpu(client, rows) - cpu(client, 0) for client in clients] for _ in range(3)]
    seconds = list(map(median, zip(*rounds, strict=True)))
    for client, used in zip(clients, seconds, strict=True):
        yield f"{client}: {used / rows / 3 * 1e6:.0f} µs, {used / seconds[0]:.2f} times aiohttp"


def long_tail() -> Iterator[str]:
    """Measure run time against the ideal when reply lengths have a long tail."""
    for rows, concurrency in ((2000, 256), (2000, None), (10_000, None), (20_000, 256)):
        with simulator(**LONG_TAIL) as server, workspace(rows) as folder:
            measure(stepmill(server, concurrency=concurrency), folder)
            stats = server.stats()
        ratio = stats["window_seconds"] / stats["ideal_seconds"]
        yield (
            f"{rows:,} rows, --concurrency {concurrency}: "
            f"{ratio:.3f} times the ideal, {busy(stats)}"
        )


def slow_reply(rows: int = 20_000) -> Iterator[str]:
    """Measure server utilisation and memory while one early reply takes 60 s."""
    for first, label in (("SIM_SLOW", "the first takes 60 s"), ("Row 0.", "none is slow")):
        with simulator(slots=256, token_ms=2) as server, workspace(rows) as folder:
            file = folder / "in.jsonl"
            file.write_text(file.read_text().replace("Row 0.", first, 1))
            usage = measure(stepmill(server, concurrency=256), folder)
            assert list(results(folder)) == list(range(rows))
            yield f"of {rows:,} rows {label}: {busy(server.stats())}, {usage.megabytes:.0f} MB"


def slow_function() -> Iterator[str]:
    """Measure server utilisation when every step's function takes 20 ms."""
    with simulator(slots=256, token_ms=2) as server, workspace(8000, pp_func="slow.nap") as folder:
        (folder / "slow.py").write_text(SLEEPER)
        measure(stepmill(server), folder)
        yield f"20 ms a row in every step: {busy(server.stats())}"


def slowing_function() -> Iterator[str]:
    """Time a function that is quick for 2,000 rows and then waits for 400, against those alone."""
    seconds = []
    for quick in (0, 2000):
        step = {
            "model_id_or_path": None,
            "prompt": [],
            "pp_func": {"slow.nap": {"first": quick, "seconds": 0.05}},
        }
        with workspace(quick + 400, steps=1, **step) as folder:
            (folder / "slow.py").write_text(SLEEPER)
            seconds.append(measure(stepmill(), folder).seconds)
    yield f"400 rows that wait 50 ms: {seconds[0]:.1f} s, after 2,000 quick ones {seconds[1]:.1f} s"


def loop() -> Iterator[str]:
    """Measure server utilisation and memory when rows take 1 to 5 rounds of a two-step block."""
    ask = {"model_id_or_path": "sim", "to": "r0"}
    steps = {"a": ask | {"prompt": "Review: {r0}"}, "b": ask | {"prompt": "Revise {id}: {r0}"}}
    steps["a"]["prompt"] += " ({id}, round {round})"
    block = {"repeat": 5, "until": "round > id % 5", "steps": steps}
    for rows, settings in ((10_000, LONG_TAIL), (10_000, {}), (100_000, {})):
        with simulator(**settings) as server, workspace(rows, steps=0) as folder:
            task = json.loads((folder / "task.yaml").read_text())
            (folder / "task.yaml").write_text(json.dumps(task | {"improve": block}))
            usage, stats = measure(stepmill(server), folder), server.stats()
        assert stats["requests"] == 6 * rows
        result = f"long-tailed: {busy(stats)}" if settings else f"{usage.megabytes:.0f} MB"
        yield f"{rows:,} rows, {result}"


def unequal_replicas() -> Iterator[str]:
    """Measure the share of their summed throughput that a fast and a slow replica reach."""
    with (
        simulator(slots=64, token_ms=1) as fast,
        simulator(slots=64, token_ms=4) as slow,
        workspace(15_000) as folder,
    ):
        measure(stepmill(fast, slow, concurrency=64), folder)
        a, b = fast.stats(), slow.stats()
    tokens = a["ideal_seconds"] / 1 + b["ideal_seconds"] / 4
    possible = max(a["window_seconds"], b["window_seconds"]) * (1 / 1 + 1 / 4)
    yield f"one is 4 times as fast as the other: {tokens / possible:.1%} of their summed throughput"


def adaptive_concurrency() -> Iterator[str]:
    """Measure how well a small and a large server are filled without `--concurrency`."""
    for slots, token_ms, rows in ((16, 1, 600), (1024, 5, 30_000)):
        with simulator(slots=slots, token_ms=token_ms) as server, workspace(rows) as folder:
            measure(stepmill(server), folder)
            stats = server.stats()
        yield (
            f"{slots:,} slots, no --concurrency: {busy(stats)}, "
            f"at most {stats['peak_in_flight']:,} in flight"
        )


def memory() -> Iterator[str]:
    """Measure peak memory for 50,000 and 500,000 rows."""
    peaks = []
    for rows in (50_000, 500_000):
        with simulator() as server, workspace(rows) as folder:
            peaks.append(measure(stepmill(server), folder).megabytes)
    yield (
        f"{peaks[0]:.0f} MB for 50,000 rows, "
        f"{peaks[1]:.0f} MB for 500,000: {peaks[1] / peaks[0] - 1:+.0%}"
    )


def start() -> Iterator[str]:
    """Measure the time of `--help`, and the time to the first request."""

    def help_seconds() -> float:
        started = time.time()
        subprocess.run(
            [sys.executable, "-m", "pipeline", "--help"], capture_output=True, check=True
        )
        return time.time() - started

    def first_request(ours: bool) -> float:
        with simulator() as server, workspace(2000, steps=1) as folder:
            usage = measure(stepmill(server) if ours else aiohttp_baseline(server, 2000, 1), folder)
            return server.stats()["first_request_unix"] - usage.started

    yield f"--help {median(help_seconds() for _ in range(7)):.2f} s"
    ours, theirs = map(
        median, zip(*[(first_request(True), first_request(False)) for _ in range(7)], strict=True)
    )
    yield (
        f"to the first request {ours:.2f} s, bare aiohttp {theirs:.2f} s: {ours / theirs:.2f} times"
    )
