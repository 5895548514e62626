"""Measure what docs/performance.md reports: python -m benchmarks [NAME ...]."""

import argparse
import compileall
from pathlib import Path

from benchmarks import cluster, images, models, side_by_side, text, versions
from benchmarks.harness import HERE


def main() -> None:
    """Run the named measurements, or all of them, and print their results."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    measurements = {
        "peers": lambda: side_by_side.compare(args.peer_envs, args.peer_rows, args.peer),
        "overhead": text.overhead,
        "http-clients": text.http_clients,
        "long-tail": text.long_tail,
        "slow-reply": text.slow_reply,
        "slow-function": text.slow_function,
        "slowing-function": text.slowing_function,
        "loop": text.loop,
        "replicas": text.unequal_replicas,
        "level": text.adaptive_concurrency,
        "memory": text.memory,
        "start": text.start,
        "prefix-cache": images.prefix_cache,
        "photos": images.photos,
        "image-memory": images.memory,
        "ray": cluster.scaling,
        "embedded": models.embedded,
        "vllm": models.vllm,
    }
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(measurements)}")
    parser.add_argument(
        "--peer-envs", type=Path, default=HERE / ".peers", help="where they are installed"
    )
    parser.add_argument("--peer-rows", type=int, default=20_000, help="rows for the instant server")
    parser.add_argument(
        "--peer", action="append", choices=side_by_side.PEERS, help="run only this one"
    )
    parser.add_argument("--against", type=Path, help="compare with the checkout in this folder")
    args = parser.parse_args()
    if args.against:
        measurements = {"versions": lambda: versions.compare(args.against)}
    if unknown := set(args.names) - measurements.keys():
        parser.error(f"there is no measurement {', '.join(sorted(unknown))}")
    compileall.compile_dir(HERE.parent / "pipeline", quiet=1)  # as pip does when it installs
    for name in args.names or measurements:
        for line in measurements[name]():
            print(f"{name}: {line}", flush=True)


main()
