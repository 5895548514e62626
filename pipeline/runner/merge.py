"""Join the folders of shards or parts into the folder that one run would have written."""

import heapq
import re
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from typing import Any

from pipeline.engines.hardware import allow_many_files
from pipeline.errors import ConfigError, RunError
from pipeline.records.folder import ORDER, RUN_FILE, SHARDS, current_run, keep_inputs, shard_folder
from pipeline.records.journal import Journal, ReadOnlyJournal
from pipeline.records.output import UNCONVERTED
from pipeline.records.parts import MERGED
from pipeline.records.run_files import open_run_file, plain_name
from pipeline.records.run_folder import RunFolder
from pipeline.runner.parts.merge import finished_parts, join_parts
from pipeline.runner.parts.totals import live_run
from pipeline.runner.stats.counts import COSTS, add_up_runs

_SHOWN = 50


def merge_folder(path: Path) -> dict[str, Any]:
    """Return the `run.json` of the whole. The shards' or parts' folders stay as they are."""
    run = {}
    with suppress(ConfigError):
        run = live_run(path)
    if "parts" not in run and MERGED not in run:
        return _merge_shards(path)
    parts = finished_parts(path, run)
    with closing(RunFolder(path, list(run["steps"]))) as folder, _explaining_errors(folder):
        folder.save_run(whole := join_parts(parts, run, folder))
    return whole


@contextmanager
def _explaining_errors(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise folder.journal.explain(error) from None
    except OSError as error:
        raise RunError(f"{error.filename or folder.path}: {error.strerror}.") from None


def _merge_shards(path: Path) -> dict[str, Any]:
    runs = _finished(path)
    first = next(iter(runs.values()))
    allow_many_files()
    with closing(RunFolder(path, list(first["steps"]))) as folder, ExitStack() as locks:
        files = {shard: set(map(plain_name, run["files"])) for shard, run in runs.items()}
        names = sorted({name for own in files.values() for name in own})
        folder.compress = any(files[shard] != set(run["files"]) for shard, run in runs.items())
        keep_inputs(path, first["shard"]["inputs"], first["steps"], folder.journal.files())
        with _explaining_errors(folder):
            journals: list[Journal] = [
                locks.enter_context(closing(ReadOnlyJournal(shard))) for shard in runs
            ]
            folder.journal.absorb(journals)
            folder.keep_larger_run(sum(run["input_rows"] for run in runs.values()))
            folder.clear()
            folder.has_started = True  # an earlier merge must not pass for one of these shards
            (path / RUN_FILE).unlink(missing_ok=True)  # it would say "done" if this broke off
            for name in names:
                output = folder.create(name.removesuffix(UNCONVERTED), shared=False)
                parts = [_lines(shard, name) for shard in runs if name in files[shard]]
                for _, line in heapq.merge(*parts, key=itemgetter(0)):
                    output.write(0, (), line)
            folder.publish()
            folder.save_run(whole := _whole(list(runs.values()), folder))
    return whole


def _finished(path: Path) -> dict[Path, dict[str, Any]]:
    found = (re.fullmatch(r"\d+-of-(\d+)", shard.name) for shard in (path / SHARDS).glob("*"))
    counts = sorted({int(match[1]) for match in found if match})
    if not counts:
        raise ConfigError(
            f"{path} has no shards or parts. Name the save_dir of runs with --shard I/N, "
            "or with base_config.parts."
        )
    if counts[1:]:
        raise ConfigError(
            f"{path / SHARDS} has shards of {' and of '.join(map(str, counts))}. "
            "Move away those that you don't want merged."
        )
    folders = [shard_folder(path, number, counts[0]) for number in range(counts[0])]
    runs = {shard: current_run(shard) for shard in folders if (shard / RUN_FILE).exists()}
    states = [runs[shard]["status"] if shard in runs else "not started" for shard in folders]
    if late := [f"{n} ({state})" for n, state in enumerate(states) if not state.startswith("done")]:
        raise RunError(
            f"{len(late)} of the {counts[0]} shards have not finished: {', '.join(late[:_SHOWN])}. "
            f"Wait for them, or run each again with --shard I/{counts[0]}."
        )
    digests = [run["shard"]["digest"] for run in runs.values()]
    if other := [str(number) for number, digest in enumerate(digests) if digest != digests[0]]:
        raise RunError(
            f"shard {', '.join(other[:_SHOWN])} had another task or input than shard 0. "
            "Run all shards again with one command; they keep the replies that still hold."
        )
    return runs


def _lines(shard: Path, name: str) -> Iterator[tuple[int, bytes]]:
    """Yield each line with the input position of its row."""
    with (shard / ORDER / name).open("rb") as positions, open_run_file(shard / name) as lines:
        try:
            yield from zip(map(int, positions), lines, strict=True)
        except ValueError:
            raise RunError(f"{shard / name} has been changed. Run that shard again.") from None


def _whole(runs: list[dict[str, Any]], folder: RunFolder) -> dict[str, Any]:
    first = {key: value for key, value in runs[0].items() if key != "shard"}
    first |= add_up_runs(runs, COSTS)
    if not all("budget" in run for run in runs):
        first.pop("budget", None)
    return first | {
        "status": max(run["status"] for run in runs),  # "done_with_failures" is after "done"
        "input_rows": sum(run["input_rows"] for run in runs),
        "save_dir": str(folder.path),
        "files": sorted(folder.published),
        **({"exports": folder.exports} if folder.exports else {}),
    }
