"""Find the file that a row's media path means."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import cast
from urllib.parse import unquote, urlsplit

from pipeline.errors import ConfigError
from pipeline.media.item import MAX_BYTES, TOO_LARGE, Unusable
from pipeline.records.folder import read_run
from pipeline.records.inputs import remote_folder
from pipeline.records.parts import PARTS
from pipeline.records.pdf import split_page
from pipeline.records.remote import RemotePath, StorageError, as_path, is_remote, remote_places
from pipeline.task.task import Task


def media_roots(task: Task) -> list[Path]:
    """The folders in which a relative path is looked for, in order.

    The remote ones come last, and a row's storage URL must lead beneath one of them.
    """
    roots, remote, source = [Path.cwd()], list[Path](), task.source
    # Of shards in several folders, the first one's must not answer for the others' paths.
    folders = {os.path.dirname(file) for file in source.files}
    if folders and is_remote(source.name):
        common = "/".join(os.path.commonprefix([f.split("/") for f in folders]))  # noqa: RUF071
        named = str(remote_folder(source.name))
        remote = [as_path(name) for name in (common, named) if name not in source.versions]
    elif folders:
        roots.append(beside := Path(os.path.commonpath(list(map(os.path.abspath, folders)))))
        with suppress(ConfigError):  # most inputs are no run's output
            earlier = read_run(beside.parent if beside.name == PARTS else beside)["media_roots"]
            # A file that came with the data must not open a bucket to its rows.
            roots += [Path(root) for root in earlier if not is_remote(root)]
    if (given := task.base.media_root) and is_remote(given):
        roots, remote = [], [as_path(given), *remote]
    elif given:
        roots = [Path(os.path.expanduser(given))]
    return list(dict.fromkeys([*(root.resolve() for root in (*roots, task.save_dir)), *remote]))


def has_remote(roots: list[Path]) -> bool:
    """Tell whether any media may lie in a storage service."""
    return any(isinstance(root, RemotePath) for root in roots)


def check_allowed(reference: str, roots: list[Path]) -> None:
    """Refuse a storage URL outside the roots, since the user's credentials would open it."""
    if is_remote(reference) and not remote_places(reference, roots):
        raise Unusable(
            "it is not beneath the input's folder. If the data is trusted, set "
            "base_config.media_root to a folder that holds it"
        )


def locate(reference: str, roots: list[Path]) -> tuple[Path, str]:
    """Return the file, and a stamp that changes when its content does."""
    reference, _ = split_page(reference)
    check_allowed(reference, roots)
    if reference.startswith("file://"):
        reference = unquote(urlsplit(reference).path)
    reference = os.path.expanduser(reference)
    for root in () if is_remote(reference) else roots:
        if isinstance(root, RemotePath):
            continue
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
    for place in remote_places(reference, roots):
        try:
            if not place.is_file():
                continue
        except StorageError as error:
            raise Unusable(error.cause) from None
        if place.stat().st_size > MAX_BYTES:
            raise Unusable(TOO_LARGE)
        return cast(Path, place), f"{str(place)!a}:{place.version}"
    is_whole = os.path.isabs(reference) or is_remote(reference)
    hint = "" if is_whole else ". If it lies elsewhere, set base_config.media_root"
    raise Unusable(f"there is no such file{hint}")
