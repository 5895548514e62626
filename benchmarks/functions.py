"""What `processes=True` gains for a CPU-heavy function, and what each way of calling costs."""

import argparse
import json
import os

from benchmarks.harness import measure, stepmill, workspace

SOURCE = """
from stepmill import per_row

@per_row({options})
def work(row):
    row.user_data["sum"] = sum(n * n for n in range({loops}))
"""
WAYS = {"threads": "", "threads with a timeout": "timeout=600", "processes": "processes=True"}


def seconds(rows: int, loops: int, options: str) -> float:
    """Return how long a task takes whose one step is that function."""
    with workspace(rows) as folder:
        (folder / "work.py").write_text(SOURCE.format(options=options, loops=loops))
        task = {
            "base_config": {"input_file": "in.jsonl", "save_dir": "out"},
            "work": {"model_id_or_path": None, "pp_func": "work.work"},
        }
        (folder / "task.yaml").write_text(json.dumps(task))
        return measure(stepmill(), folder).seconds


def main() -> None:
    """Print each way's time, for a heavy function and for one that does nothing."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400, help="the light function gets 100 times")
    rows = parser.parse_args().rows
    print(f"{os.cpu_count()} cores")
    for name, count, loops in (("heavy", rows, 1_000_000), ("light", 100 * rows, 0)):
        times = {way: seconds(count, loops, options) for way, options in WAYS.items()}
        for way, taken in times.items():
            ratio = taken / times["threads"]
            print(f"{name}, {count:,} rows, {way}: {taken:.1f} s, {ratio:.2f} of the threads' time")


if __name__ == "__main__":
    main()
