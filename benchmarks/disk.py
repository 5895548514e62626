"""Disk and peak memory for long replies, wide fan-outs, endless replies and similar texts."""

import argparse
import asyncio
import json
import random
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aiohttp import web

from benchmarks.harness import measure, workspace
from pipeline.records.similar import SimilarTexts

REPLY_BYTES, STEPS = 8000, 10
RUN = [sys.executable, "-m", "pipeline", "run", "task.yaml"]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@contextmanager
def endpoint(handler: Handler) -> Iterator[str]:
    """Serve chat requests on loopback, and yield the flag that names the server."""
    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_post("/v1/chat/completions", handler)
    loop.run_until_complete((runner := web.AppRunner(app, handler_cancellation=True)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"--endpoint=http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()


def megabytes_in(folder: Path, pattern: str = "*") -> float:
    """Return the size of a run's files."""
    return sum(path.stat().st_size for path in (folder / "out").glob(pattern)) / 1e6


def long_replies(rows: int, texts: list[Path], compress: bool, files: str) -> Iterator[str]:
    """Ten steps, each of whose replies is 8 kB from a random place in the texts."""
    text = "\n".join(path.read_text(errors="ignore") for path in texts)
    if len(text) < 2e6:
        sys.exit("Give at least 2 MB of text, or the compressor will find replies that repeat.")

    async def reply(request: web.Request) -> web.Response:
        start = random.Random(await request.read()).randrange(len(text) - REPLY_BYTES)
        content = text[start : start + REPLY_BYTES].encode()[:REPLY_BYTES].decode(errors="ignore")
        choice = {"message": {"content": content}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]})

    replies = rows * STEPS * REPLY_BYTES / 1e6
    keys = [f"base_config.compress={compress}", f"base_config.step_files={files}"]
    # With the input in each prompt, so that no two rows share a request.
    keys += [f"r{k}.prompt=Step {k} of {{r0}}: {{r{k - 1}}}" for k in range(1, STEPS + 1)]
    with workspace(rows, STEPS) as folder, endpoint(reply) as flag:
        usage = measure([*RUN, flag, *keys], folder)
        yield (
            f"{rows:,} rows, compress {compress}, step_files {files}: "
            f"{megabytes_in(folder) / replies:.2f} times the replies' bytes "
            f"(journal {megabytes_in(folder, 'journal*') / replies:.2f}), "
            f"{usage.megabytes:.0f} MB of memory, {usage.cpu_seconds:.0f} CPU s"
        )


def split(counts: list[int]) -> Iterator[str]:
    """One row with a list of items of 100 characters, split and then passed through `dedup`."""
    for keep_list in (True, False):
        for count in counts:
            with workspace(0, 0) as folder:
                items = [f"{n:08} {'an item ' * 11}end" for n in range(count)]
                (folder / "in.jsonl").write_text(json.dumps({"items": items}))
                cut = {"pp_func.std.split": {"field": "items", "keep_list": keep_list}}
                task = json.loads((folder / "task.yaml").read_text())
                task["cut"] = {"pp_func": [cut, {"pp_func.std.dedup": {"field": "item"}}]}
                (folder / "task.yaml").write_text(json.dumps(task))
                usage = measure(RUN, folder)
                yield (
                    f"{count:,} items, keep_list {keep_list}: {usage.megabytes:.0f} MB of memory, "
                    f"{megabytes_in(folder, '*.jsonl'):.1f} MB of files"
                )


def endless_replies(rows: int) -> Iterator[str]:
    """Every reply is 100 MB, and comes without a Content-Length."""

    async def reply(request: web.Request) -> web.StreamResponse:
        await (response := web.StreamResponse()).prepare(request)
        with suppress(ConnectionError):
            for _ in range(1000):
                await response.write(b" " * 100_000)
        return response

    with workspace(rows, 1) as folder, endpoint(reply) as flag:
        usage = measure([*RUN, flag, "base_config.stop_after_failures=0"], folder, exit_code=3)
        yield f"{rows} replies of 100 MB: {usage.megabytes:.0f} MB of memory"


def one_opening(counts: list[int], texts: list[Path]) -> Iterator[str]:
    """Texts of 60 common words and 12 of their own. Every tenth is an earlier one, edited."""
    words = texts[0].read_text(errors="ignore")[:2_000_000].lower().split()
    for count in counts:
        rng, made = random.Random(0), list[str]()
        for n in range(count):
            own = " ".join([*words[500:560], *rng.choices(words, k=12)])
            made.append(rng.choice(made)[:-6] + " okay" if n % 10 == 9 else own)
        index, started = SimilarTexts(0.8), time.process_time()
        found = [index.find_or_add(text, "earlier") for text in made][9::10]
        yield (
            f"{count:,} texts: {time.process_time() - started:.1f} CPU s, "
            f"{found.count('earlier')} of {len(found)} edited copies found"
        )


def main() -> None:
    """Run the named measurements, or all of them."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.disk", description=__doc__)
    measurements = {
        "plain": lambda: long_replies(args.rows, args.text, False, "all"),
        "compressed": lambda: long_replies(args.rows, args.text, True, "all"),
        "last": lambda: long_replies(args.rows, args.text, True, "last"),
        "split": lambda: split(args.items),
        "endless": lambda: endless_replies(args.endless_rows),
        "opening": lambda: one_opening(args.texts, args.text),
    }
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(measurements)}")
    parser.add_argument("--text", type=Path, nargs="+", required=True, help="files of real text")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--items", type=int, nargs="+", default=[1000, 3000])
    parser.add_argument("--endless-rows", type=int, default=200)
    parser.add_argument("--texts", type=int, nargs="+", default=[1000, 3000, 10_000])
    args = parser.parse_args()
    for name in args.names or measurements:
        for line in measurements[name]():
            print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
