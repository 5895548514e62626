"""Runs in parts: a restart, busy slots between parts, the driver's CPU on Ray, and large inputs."""

import argparse
import json
import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from operator import sub
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil

from benchmarks import harness
from benchmarks.harness import FILLER, LONG_TAIL, busy, measure, simulator, stepmill, workspace
from tests.support.cluster import Cluster

STEPS = 3
BY_FILE = ["--input_file=data", "base_config.parts=file"]
GPUS, BILLION = 1000, 10**9


@contextmanager
def files(count: int, rows: int, steps: int = STEPS, filler: str = FILLER) -> Iterator[Path]:
    """Yield the standard task's folder, with so many input files of so many rows in `data/`."""
    with workspace(0, steps) as folder:
        (folder / "data").mkdir()
        for number in range(count):
            with (folder / f"data/{number:05d}.jsonl").open("w") as file:
                for n in range(number * rows, (number + 1) * rows):
                    print(json.dumps({"id": n, "r0": f"Row {n}. {filler}End."}), file=file)
        yield folder


def last_step(folder: Path) -> dict[str, int]:
    """Return the counts of the last step of the run in a workspace."""
    return list(json.loads((folder / "out/run.json").read_text())["steps"].values())[-1]


def restart(scale: float) -> Iterator[str]:
    """Time a run of 100 parts, and the same command after the last part's folder is removed."""
    rows = max(1, int(3000 * scale))
    with simulator() as server, files(100, rows) as folder:
        command = [*stepmill(server, concurrency=256), *BY_FILE]
        first = measure(command, folder).seconds
        shutil.rmtree(folder / "out/parts/00099")
        again, counts = measure(command, folder).seconds, last_step(folder)
        assert (counts["rows_out"], counts["requests"]) == (100 * rows, rows)
    yield (
        f"100 parts of {rows:,} rows: {first:.1f} s; with 99 finished {again:.1f} s: "
        f"{again / first:.1%}"
    )


def long_tail(scale: float) -> Iterator[str]:
    """Measure how busy 256 slots are over 50 parts whose replies have a long tail."""
    rows = max(1, int(2000 * scale))
    with simulator(**LONG_TAIL) as server, files(50, rows, steps=1) as folder:
        measure([*stepmill(server, concurrency=256), *BY_FILE], folder)
        assert last_step(folder)["rows_out"] == 50 * rows
        yield f"50 parts of {rows:,} rows, 256 slots: {busy(server.stats())}"


class Span(NamedTuple):
    """What passed between a run's first request and its last, so without its start and end."""

    seconds: float
    requests: int
    driver_cpu: float


def watch_driver(flags: list[str], count: int, rows: int, **settings: float) -> Span:
    """Run so many files of so many rows, and sample the CPU time of the command's own process."""
    samples = []
    with (
        simulator(**settings) as server,
        files(count, rows) as folder,
        ThreadPoolExecutor(1) as thread,
    ):
        run = thread.submit(measure, [*stepmill(server, concurrency=256), *BY_FILE, *flags], folder)
        while not wait([run], 0.25).done:
            if 0 < (requests := server.stats()["requests"]) < count * rows * STEPS:
                [driver] = (p for p in psutil.Process().children() if Path(p.cwd()) == folder)
                samples.append((time.monotonic(), requests, sum(driver.cpu_times()[:2])))
        run.result()
        assert last_step(folder)["requests"] == count * rows
    return Span(*map(sub, samples[-1], samples[0]))


def ray_driver(scale: float) -> Iterator[str]:
    """Divide the driver's CPU into a fixed share, and the costs of a request and an exchange."""
    rows, slow = max(2, int(2000 * scale)), {"token_ms": 150, "sigma": 0}
    with closing(Cluster()) as cluster, patch.dict(os.environ, cluster.env):
        cluster.add()
        on_ray = ["--ray", cluster.address]
        full = watch_driver(on_ray, 20, rows)
        waiting = watch_driver(on_ray, 1, 1, **slow)
        # Without parts a waiting worker makes 100 exchanges a second, which is enough to time.
        talking = watch_driver([*on_ray, "base_config.parts=null"], 1, 1, **slow)
    fixed, exchange = (span.driver_cpu / span.seconds for span in (waiting, talking))
    each, exchange = max(0, full.driver_cpu - fixed * full.seconds) / full.requests, exchange / 100
    yield (
        f"20 parts of {rows:,} rows at {full.requests / full.seconds:,.0f} requests a second: "
        f"{full.driver_cpu / full.requests * 1e6:.1f} µs of the driver's CPU for a request"
    )
    yield (
        f"{fixed:.1%} of a core with no request; {each * 1e6:.1f} µs for each further request; "
        f"{exchange * 1e3:.1f} ms for an exchange with a worker"
    )
    for rate in (10, 50, 200):  # with so many workers, each makes an exchange every 5 s
        share = fixed + (each * rate + exchange / 5) * GPUS
        yield (
            f"a billion rows of {STEPS} steps, {GPUS:,} GPUs at {rate} requests a second: "
            f"{BILLION * STEPS / rate / GPUS / 3600:.1f} hours, and {share:.0%} of one core in the "
            "driver"
        )


def size(scale: float) -> Iterator[str]:
    """Measure time and peak memory for 1 and 10 million short rows, in parts of 100,000."""
    rows, usages = max(1, int(100_000 * scale)), []
    flags = [*BY_FILE, "base_config.step_files=last", "base_config.compress=true"]
    for count in (10, 100):
        with simulator() as server, files(count, rows, steps=1, filler="") as folder:
            usages.append(usage := measure([*stepmill(server, concurrency=256), *flags], folder))
            assert last_step(folder)["rows_out"] == count * rows
        yield (
            f"{count * rows:,} rows: {usage.seconds:.0f} s, {usage.cpu_seconds:.0f} s of CPU, "
            f"{usage.megabytes:.0f} MB"
        )
    few, many = usages
    yield (
        f"ten times the rows: {many.seconds / few.seconds:.2f} times the time, "
        f"{many.cpu_seconds / few.cpu_seconds:.2f} times the CPU, "
        f"{many.megabytes / few.megabytes:.2f} times the memory"
    )


def main() -> None:
    """Run the named measurements, or all of them, and print their results."""
    measurements = {"restart": restart, "long-tail": long_tail, "ray": ray_driver, "size": size}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.parts", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(measurements)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows of a part")
    args = parser.parse_args()
    if unknown := set(args.names) - measurements.keys():
        parser.error(f"there is no measurement {', '.join(sorted(unknown))}")
    with patch.object(harness, "MAX_SECONDS", 4 * 3600):
        for name in args.names or measurements:
            for line in measurements[name](args.scale):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
