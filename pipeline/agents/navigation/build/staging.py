"""A build works in a hidden folder, so that the benchmark changes only when all of it is ready."""

import fcntl
import filecmp
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.agents.navigation import files
from pipeline.agents.navigation.readers import QP, Wiki
from pipeline.errors import ConfigError, RunError


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """Lock `out` and yield a scratch folder, whose files replace the benchmark on success."""
    replaced = [files.queries_file(out, hops) for hops in files.built_hops(out)]
    for path in filter(Path.exists, [out / files.WIKI, *replaced]):
        with (Wiki if path.name == files.WIKI else QP)(path) as earlier:
            if not earlier.version:
                raise ConfigError(f"{earlier.path} is not Stepmill's own. Name another --out.")
    existed, hidden = out.exists(), out / ".building"
    try:
        hidden.mkdir(parents=True, exist_ok=True)
        with (hidden / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RunError(f"{out} is in use by another build. Wait for that one.") from None
            try:
                shutil.rmtree(scratch := hidden / "files", ignore_errors=True)  # a killed build's
                scratch.mkdir()
                yield scratch
                _publish(scratch, out)
            finally:
                shutil.rmtree(hidden, ignore_errors=True)
    except (OSError, sqlite3.Error) as error:
        raise RunError(f"can't write in {out}: {error}.") from None
    finally:
        if not existed:
            with suppress(OSError):
                out.rmdir()  # only if it is empty


def _publish(scratch: Path, out: Path) -> None:
    """Move the new files into `out`, and delete what was derived from the earlier build."""
    for hops in files.built_hops(out):
        files.queries_file(out, hops).unlink()
        for split in files.SPLITS:
            files.rows_file(out, hops, split).unlink(missing_ok=True)
    for split in files.SPLITS:
        files.tasks_file(out, split).unlink(missing_ok=True)
    wiki = out / files.WIKI
    if wiki.exists() and not filecmp.cmp(wiki, scratch / files.WIKI, shallow=False):
        (out / files.EMBEDDINGS).unlink(missing_ok=True)
    for file in scratch / files.WIKI, *scratch.glob("queries_*"), *scratch.glob("tasks_*"):
        file.replace(out / file.name)
