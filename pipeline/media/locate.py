"""Find the file that a row's media path means."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pipeline.errors import ConfigError
from pipeline.media.item import MAX_BYTES, TOO_LARGE, Unusable
from pipeline.records.folder import read_run
from pipeline.records.parts import PARTS
from pipeline.records.pdf import split_page
from pipeline.task.task import Task


def media_roots(task: Task) -> list[Path]:
    """The folders in which a relative path is looked for, in order."""
    roots = [Path.cwd()]
    # Of shards in several folders, the first one's must not answer for the others' paths.
    if folders := {os.path.dirname(file) for file in task.source.files}:
        roots.append(beside := Path(os.path.commonpath(list(map(os.path.abspath, folders)))))
        with suppress(ConfigError):  # most inputs are no run's output
            roots += map(
                Path,
                read_run(beside.parent if beside.name == PARTS else beside).get("media_roots", ()),
            )
    if task.base.media_root:
        roots = [Path(os.path.expanduser(task.base.media_root))]
    return list(dict.fromkeys(root.resolve() for root in (*roots, task.save_dir)))


def locate(reference: str, roots: list[Path]) -> tuple[Path, str]:
    """Return the file, and a stamp that changes when its content does."""
    reference, _ = split_page(reference)
    if reference.startswith("file://"):
        reference = unquote(urlsplit(reference).path)
    reference = os.path.expanduser(reference)
    for root in roots:
        path = root / reference
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError, ValueError):
            continue
        if not stat.S_ISREG(status.st_mode):
            raise Unusable("it is not a regular file")
        if status.st_size > MAX_BYTES:
            raise Unusable(TOO_LARGE)
        return path, f"{root!a}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    hint = "" if os.path.isabs(reference) else ". If it lies elsewhere, set base_config.media_root"
    raise Unusable(f"there is no such file{hint}")
