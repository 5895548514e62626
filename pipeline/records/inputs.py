"""The files that an `input_file` stands for: one, a folder, a glob, or a data set on the hub."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from pipeline.errors import ConfigError, nearest
from pipeline.records.dataset_folder import (
    folder_files,
    glob_files,
    is_description,
    is_run_folder,
    shard_glob,
)
from pipeline.records.readers import is_data

T = TypeVar("T")
HUB = "hf://"
_DIGITS = re.compile(r"\d+")


def _natural(name: object) -> tuple[str, str]:
    """Sorts part-2 before part-10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), str(name)), str(name)


def local_files(location: str, save_dir: Path) -> list[str]:
    """List, in reading order, the files that a path, a folder or a glob stands for."""
    path = Path(os.path.expanduser(location))
    if path.is_file():
        return [str(path)]
    if path.exists() and not path.is_dir():
        raise ConfigError(f"{path}: the input is read twice, so it can't be a pipe. Save it first.")
    if not path.exists() and not glob.has_magic(location):
        hint = nearest(path.name, (other.name for other in path.parent.glob("*")))
        raise ConfigError(
            f"{path}: the input does not exist.{hint or ' Name it with --input_file.'}"
        )
    if path.absolute() != save_dir.absolute() and is_run_folder(path):
        raise ConfigError(
            f"{path} is a run folder. Name a file in it: its export, or its last _post.jsonl."
        )
    pattern = f"{glob.escape(str(path))}/**/*" if path.is_dir() else str(path)
    # A run folder inside the input would make each run read the results of the last.
    ours = f"{save_dir.absolute()}/"
    found = [
        name
        for name in glob.iglob(pattern, recursive=True)
        if not str(Path(name).absolute()).startswith(ours) and os.path.isfile(name)
    ]
    files = folder_files(path, found) if path.is_dir() else glob_files(str(path), found)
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


def hub_files(location: str) -> Iterator[Path]:
    """Download each file into the hub's cache when its turn comes."""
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
    for name in sorted(names, key=_natural):
        yield Path(ask(hf_hub_download, name))
