"""The files that an `input_file` stands for: one, a folder or a glob, here or remote."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import TypeVar, cast

from pipeline.errors import ConfigError, nearest
from pipeline.records.dataset_folder import (
    folder_files,
    glob_files,
    is_description,
    is_run_folder,
    shard_glob,
)
from pipeline.records.earlier_results import latest_results
from pipeline.records.readers import (
    Entry,
    has_outside_reader,
    is_data,
    is_document,
    is_image,
    read_rows,
)
from pipeline.records.remote import (
    RemotePath,
    StorageError,
    changed_error,
    check_url,
    is_remote,
)

T = TypeVar("T")
HUB = "hf://"
_DIGITS = re.compile(r"\d+")


def _natural(name: object) -> tuple[str, str]:
    """Sorts part-2 before part-10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), str(name)), str(name)


def input_files(location: str, save_dir: Path) -> dict[str, str]:
    """Return the input's files in reading order, each with its version.

    An image has none, since its row is only its name.
    """
    if is_remote(location):
        found = _remote_files(location)
        return {name: "" if is_image(Path(name)) else version for name, version in found.items()}
    names = local_files(location.removeprefix("file://"), save_dir)
    return {name: "" if is_image(Path(name)) else file_version(name) for name in names}


def read_version(name: str, version: str) -> Iterator[Entry]:
    """Yield a file's rows as they are in this version, or raise RunError once it has changed."""
    if is_remote(name):
        yield from read_rows(cast(Path, RemotePath(name, version)))
        return

    def check() -> None:
        if version and file_version(name) != version:
            raise changed_error(name)

    # Stepmill's readers of data files notice a change by themselves, once the file is open.
    path, is_watched = Path(name), False
    watches = not has_outside_reader(path) and not is_document(path)
    try:
        for entry in read_rows(path):
            if not is_watched:
                check()
                is_watched = watches
            yield entry
    except ConfigError:
        check()
        raise
    check()


def remote_folder(location: str) -> RemotePath:
    """Return the part of a URL that comes before its first wildcard."""
    steps = takewhile(lambda step: not glob.has_magic(step), location.split("/"))
    return RemotePath("/".join(steps))


def is_folder(location: str) -> bool:
    """Tell whether a user's path or URL is a folder. Raise ConfigError if that can't be known."""
    if not is_remote(location):
        return os.path.isdir(os.path.expanduser(location))
    check_url(location)
    try:
        return RemotePath(location).is_dir()
    except StorageError as error:
        raise ConfigError(str(error)) from None


def check_bucket(url: str) -> None:
    """Raise ConfigError if the bucket of a URL does not exist."""
    bucket = "/".join(url.split("/")[:3])
    if not url.startswith("http") and not bucket.endswith("/") and not RemotePath(bucket).exists():
        raise ConfigError(f"{url}: there is no bucket {bucket}. Check its name, and the endpoint.")


def _remote_files(location: str) -> dict[str, str]:
    check_url(location)
    if glob.has_magic(location.split("/")[2]):
        raise ConfigError(f"{location}: a bucket's name can't have a wildcard.")
    try:
        return _list_remote(location)
    except StorageError as error:
        raise ConfigError(f"{location}: {error.cause}.") from None


def _list_remote(location: str) -> dict[str, str]:
    path, folder = RemotePath(location), remote_folder(location)
    if not location.endswith("/") and path.is_file():
        return {str(path): path.version}
    pattern = str(path).removeprefix(str(folder)).lstrip("/")
    if pattern and path.is_dir():  # its name only looks like a glob
        folder, pattern = path, ""
    if not pattern and is_run_folder(cast(Path, folder)):
        raise _run_folder_error(folder)
    with_hidden = "/." in f"/{pattern}"
    versions = {
        f"{folder}/{name}": version
        for name, version in folder.versions(pattern).items()
        if (with_hidden or "/." not in f"/{name}") and not name.endswith("_$folder$")
    }
    if not versions:
        check_bucket(location)
        raise ConfigError(f"{location}: the input does not exist. Name it with --input_file.")
    if chained := next((name for name in versions if "::" in name), None):
        raise ConfigError(f'{chained}: a name with "::" can\'t be read. Rename the file.')
    names = list(versions)
    files = glob_files(location, names) if pattern else folder_files(cast(Path, folder), names)
    if not files:
        raise ConfigError(f"{location}: there is no data file, image or document there.")
    return {name: versions[name] for name in sorted(files, key=_natural)}


def _run_folder_error(folder: object) -> ConfigError:
    return ConfigError(
        f"{folder} is a run folder. Name a file in it: its export, or its last _post.jsonl."
    )


def local_files(location: str, save_dir: Path) -> list[str]:
    """List, in reading order, the files that a path, a folder or a glob stands for."""
    path = Path(os.path.expanduser(location))
    if path.is_file():
        return latest_results([str(path)])
    if path.exists() and not path.is_dir():
        raise ConfigError(f"{path}: the input is read twice, so it can't be a pipe. Save it first.")
    if not path.exists() and not glob.has_magic(location):
        hint = nearest(path.name, (other.name for other in path.parent.glob("*")))
        raise ConfigError(
            f"{path}: the input does not exist.{hint or ' Name it with --input_file.'}"
        )
    if path.absolute() != save_dir.absolute() and is_run_folder(path):
        raise _run_folder_error(path)
    pattern = f"{glob.escape(str(path))}/**/*" if path.is_dir() else str(path)
    # A run folder inside the input would make each run read the results of the last.
    ours = f"{save_dir.absolute()}/"
    found = [
        name
        for name in glob.iglob(pattern, recursive=True)
        if not str(Path(name).absolute()).startswith(ours) and os.path.isfile(name)
    ]
    files = folder_files(path, found) if path.is_dir() else glob_files(str(path), found)
    files = latest_results(files)
    if not files:
        raise ConfigError(
            f"{location}: there is no data file, image or document there, outside the save_dir."
        )
    return sorted(files, key=_natural)


def file_version(name: str) -> str:
    """Return a text that changes when a file does, without reading it. Empty if there is none."""
    try:
        status = os.stat(name)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}"


def hub_files(location: str, commits: set[str] | None = None) -> Iterator[Path]:
    """Download each file into the hub's cache when its turn comes.

    All must be of one commit, which `commits` keeps from one reading to the next.
    """
    from huggingface_hub import hf_hub_download, list_repo_files

    match = re.fullmatch(r"hf://(?:datasets/)?([^/]+/[^/@]+)(?:@([^/]+))?/?(.*?)/?", location)
    if not match:
        raise ConfigError(
            f"{location}: write it as hf://datasets/OWNER/NAME, or with /FILES after."
        )
    repository, revision, inside = match.groups()

    def ask(call: Callable[..., T], *args: str) -> T:
        try:
            return call(repository, *args, repo_type="dataset", revision=revision)
        except Exception as error:
            cause = str(error).strip().splitlines()[0] if str(error) else type(error).__name__
            raise ConfigError(
                f"{location}: the data set can't be fetched: {cause}\n"
                "Check its name; for a private or gated one, set HF_TOKEN."
            ) from None

    listed = ask(list_repo_files)
    saved = {name.replace("dataset_info", "state") for name in listed if is_description(name)}
    every = [n for n in listed if is_data(Path(n)) and not is_description(n) and n not in saved]
    names = [n for n in every if not inside or fnmatchcase(n, inside) or n.startswith(f"{inside}/")]
    # Shards differ only in their numbers. Other files are other splits, which nobody wants mixed.
    splits = sorted(set(map(shard_glob, names or every)))
    if not names or (len(splits) > 1 and not glob.has_magic(inside)):
        choices = "".join(f"\n  {HUB}datasets/{repository}/{split}" for split in splits[:20])
        raise ConfigError(f"{location}: name the files to read. There are:{choices or ' none'}")
    commits = set() if commits is None else commits
    for name in sorted(names, key=_natural):
        path = Path(ask(hf_hub_download, name))
        commits.add(path.parents[name.count("/")].name)
        if len(commits) > 1:
            raise changed_error(location)
        yield path
