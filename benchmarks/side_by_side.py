"""The same three steps through Stepmill and through other tools, each set up to resume."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.chart import draw
from benchmarks.harness import (
    HERE,
    LONG_TAIL,
    MAX_SECONDS,
    measure,
    results,
    simulator,
    stepmill,
    workspace,
)

PEERS = {
    "DataTrove": ("datatrove", "datatrove==0.10.1 aiofiles aiosqlite httpx orjson xxhash"),
    "Curator": ("curator", "bespokelabs-curator==0.1.31"),
    "distilabel": ("distilabel", "distilabel[openai,vision]==1.5.3 beautifulsoup4 requests"),
    "Data Designer": ("dd", "data-designer==0.9.7"),
}


def peer_python(envs: Path, driver: str, packages: str) -> Path:
    """Return the Python of a peer's virtual environment, which is installed on first use."""
    python, done = envs.absolute() / driver / "bin/python", envs / driver / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", envs / driver], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *packages.split()], check=True)
        done.touch()
    return python


def _run(
    tool: str, envs: Path, rows: int, **server_settings: float
) -> tuple[dict[str, Any], dict[int, str]]:
    with simulator(**server_settings) as server, workspace(rows) as folder:
        command: list[Any] = stepmill(server, concurrency=256)
        if tool in PEERS:
            script = HERE / f"peers/run_{PEERS[tool][0]}.py"
            command = [
                peer_python(envs, *PEERS[tool]),
                script,
                server.url,
                str(rows),
                "3",
                "256",
                f"--work={folder}",
            ]
        megabytes = measure(command, folder).megabytes
        return {**server.stats(), "megabytes": megabytes}, results(folder)


def compare(envs: Path, rows: int, peers: list[str] | None = None) -> Iterator[str]:
    """Measure each tool's request rate and long-tail utilisation, and draw docs/speed.svg.

    Times run from the first request to the last reply, so no tool's startup counts against it.
    Unless all the tools have run, the chart is left as it is.
    """
    rates, busy, expected = {}, {}, None
    for tool in ("Stepmill", *(peers or PEERS)):
        try:
            instant, replies = _run(tool, envs, rows)
            tail, tail_replies = _run(tool, envs, 2000, **LONG_TAIL)
        except TimeoutError:
            yield f"{tool}: did not finish within {MAX_SECONDS} s"
            continue
        expected = expected or (replies, tail_replies)
        if len(replies) != rows or (replies, tail_replies) != expected:
            sys.exit(f"{tool}'s output is incomplete, or differs from Stepmill's.")
        rates[tool], busy[tool] = 3 * rows / instant["window_seconds"], tail["slot_utilisation"]
        yield (
            f"{tool}: {rates[tool]:,.0f} requests/s and "
            f"{instant['megabytes']:.0f} MB for {rows:,} rows; "
            f"long tail {1 / busy[tool]:.2f} times the ideal; output complete"
        )
    yield (
        "Stepmill has "
        f"{rates['Stepmill'] / max(rates[peer] for peer in PEERS if peer in rates):.1f} "
        "times the fastest peer's rate"
    )
    if rates.keys() >= PEERS.keys():
        draw(HERE.parent / "docs/speed.svg", rates, busy)
