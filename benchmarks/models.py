"""A real small model, on the CPU or on whatever GPU there is."""

import asyncio
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil

from benchmarks.harness import HERE, measure
from pipeline.engines.vllm.server import VllmServer
from pipeline.task.model import Model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGINE = {"dtype": "float32", "enforce_eager": True, "max_model_len": 2048}
VLLM = ENGINE | {"enable_prefix_caching": False}  # each round has the same prompts
ROUNDS = 5
TOPICS = ("tides", "bread", "chess", "bees", "glass", "trains", "snow", "jazz")
ASKS = ("Explain {}.", "Write a poem about {}.", "Give one fact on {}.", "Who likes {}?")
PROMPTS = [ask.format(topic) for topic in TOPICS for ask in ASKS]
MAX_TOKENS = 48
# Notes when each reply came, so that the model's load can be left out.
CLOCK = """
import time
from pipeline import per_row

@per_row
def stamp(row):
    row.emit("times.jsonl", [time.time(), time.process_time()])
"""


class Batch(NamedTuple):
    """What answering all the prompts once took. The last three are CPU seconds."""

    tokens: int
    seconds: float
    client: float
    engine: float = 0
    api_server: float = 0

    @property
    def rate(self) -> float:
        """Tokens a second."""
        return self.tokens / self.seconds


def _through_stepmill(model_args: dict[str, object], *flags: str) -> Batch:
    """Measure the second step. A first step of one token absorbs the model's load."""
    model = {"model_id_or_path": MODEL, "model_args": model_args}
    task = {
        "base_config": {"input_file": "in.jsonl", "save_dir": "out"},
        "load": {**model, "prompt": "Hi", "args": {"max_tokens": 1}, "pp_func": "clock.stamp"},
        "ask": {
            **model,
            "prompt": "{q}",
            "args": {"max_tokens": MAX_TOKENS},
            "pp_func": "clock.stamp",
        },
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "task.yaml").write_text(json.dumps(task))
        (folder / "clock.py").write_text(CLOCK)
        (folder / "in.jsonl").write_text("\n".join(json.dumps({"q": q}) for q in PROMPTS))
        measure([sys.executable, "-m", "pipeline", "run", "task.yaml", *flags], folder)
        stamps = sorted(map(json.loads, (folder / "out/times.jsonl").read_text().splitlines()))
        tokens = json.loads((folder / "out/run.json").read_text())["steps"]["ask"][
            "completion_tokens"
        ]
    return Batch(tokens, stamps[-1][0] - stamps[0][0], stamps[-1][1] - stamps[0][1])


def embedded() -> Iterator[str]:
    """Measure the embedded engine's tokens a second, batched and one request at a time."""
    batched = _through_stepmill(ENGINE, "--engine=transformers").rate
    single = _through_stepmill(ENGINE, "--engine=transformers", "--concurrency=1").rate
    yield (
        f"{batched:.0f} tokens/s, one request at a time {single:.0f}: {batched / single:.1f} times"
    )


async def _through_aiohttp(url: str) -> Batch:
    """Send all the prompts at once, with nothing around the requests."""

    async def ask(prompt: str, max_tokens: int) -> int:
        messages = [{"role": "user", "content": prompt}]
        body = {"model": MODEL, "messages": messages, "max_tokens": max_tokens, "temperature": 0}
        async with session.post(f"{url}/chat/completions", json=body) as response:
            return (await response.json())["usage"]["completion_tokens"]

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await ask("Hi", 1)
        started, cpu = time.time(), time.process_time()
        tokens = await asyncio.gather(*(ask(prompt, MAX_TOKENS) for prompt in PROMPTS))
        return Batch(sum(tokens), time.time() - started, time.process_time() - cpu)


def _server_cpu() -> tuple[float, float]:
    """Return the CPU seconds of the running vLLM's engine processes, and of its others."""
    seconds = {True: 0.0, False: 0.0}
    for process in psutil.Process().children(recursive=True):
        title = " ".join(process.cmdline())
        seconds["EngineCore" in title or "Worker" in title] += sum(process.cpu_times()[:2])
    return seconds[True], seconds[False]


async def _against_one_server(log: Path) -> dict[str, list[Batch]]:
    """Let Stepmill and a bare client take turns with one `vllm serve`."""
    server = VllmServer(Model(MODEL), VLLM, [], log)
    url = f"{server.url}/v1"
    clients: dict[str, Callable[[], Awaitable[Batch]]] = {
        "a bare client": partial(_through_aiohttp, url),
        "Stepmill": partial(asyncio.to_thread, _through_stepmill, VLLM, f"--endpoint={url}"),
    }
    batches: dict[str, list[Batch]] = {name: [] for name in clients}
    try:
        await server.start(600)
        for name in [*clients] * ROUNDS:
            before, batch, after = _server_cpu(), await clients[name](), _server_cpu()
            engine, api_server = after[0] - before[0], after[1] - before[1]
            batches[name].append(batch._replace(engine=engine, api_server=api_server))
    finally:
        await server.stop()
    return batches


def vllm() -> Iterator[str]:
    """Compare tokens a second with vLLM's offline batch call, and show who uses the CPU.

    Needs `vllm` on PATH, with the `python` of its environment beside it.
    """
    command = shutil.which("vllm")
    if command is None:
        yield "skipped, since there is no vllm on PATH"
        return
    with tempfile.TemporaryDirectory() as name:
        folder, job = Path(name), json.dumps([MODEL, VLLM, PROMPTS, MAX_TOKENS, ROUNDS])
        batches = asyncio.run(_against_one_server(folder / "vllm.log"))
        script = HERE / "peers/run_vllm_offline.py"
        measure([Path(command).with_name("python"), script, job], folder)
        offline = [Batch(*batch) for batch in json.loads((folder / "batches.json").read_text())]
    theirs = sorted(batch.rate for batch in offline)[ROUNDS // 2]
    for name, rounds in {"the offline batch call": offline, **batches}.items():
        rounds = sorted(rounds, key=lambda batch: batch.rate)
        batch = rounds[ROUNDS // 2]
        yield (
            f"{name}: {batch.rate:.0f} tokens/s ({rounds[0].rate:.0f} to {rounds[-1].rate:.0f}), "
            f"{batch.rate / theirs:.2f} times; CPU seconds in {batch.seconds:.1f} s: engine "
            f"{batch.engine:.2f}, API server {batch.api_server:.2f}, client {batch.client:.2f}"
        )
    first = _through_stepmill(VLLM, "--engine=vllm").rate
    yield (
        f"the first batch of a server that Stepmill starts: {first:.0f} tokens/s, "
        f"the first offline call {offline[0].rate:.0f}: {first / offline[0].rate:.2f} times"
    )
