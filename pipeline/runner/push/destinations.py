"""Where a push goes: a folder of an fsspec file system, or a data set on the hub."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from pipeline.errors import ConfigError, RunError
from pipeline.records.inputs import HUB, check_bucket
from pipeline.records.remote import RemotePath, StorageError, check_url, is_remote, without_secrets

Content = Path | bytes
_AT_ONCE = 8


class Destination(Protocol):
    """A folder in which each file is replaced whole or not at all."""

    def sizes(self) -> dict[str, int]:
        """Return the size of each file, by its name."""

    def read(self, name: str) -> bytes:
        """Return a small file."""

    def write(self, files: Mapping[str, Content]) -> None:
        """Add or replace these files."""

    def remove(self, names: list[str]) -> None:
        """Delete these files."""


def open_destination(url: str, *, public: bool) -> Destination:
    """Return the destination at a user's URL, or raise ConfigError."""
    if url.startswith(HUB):
        return _Hub(url, public=public)
    if not is_remote(url) and not url.startswith("file:///"):
        raise ConfigError(
            f"{url} is no URL. Name one such as s3://BUCKET/FOLDER, hf://datasets/OWNER/NAME or "
            "file:///FOLDER."
        )
    check_url(url)
    if public:
        raise ConfigError("--public is for the hub. A bucket's own policy says who may read it.")
    try:
        check_bucket(url)
    except StorageError as error:
        raise ConfigError(str(error)) from None
    return _Storage(RemotePath(url))


def _local(content: Content) -> Content:
    return content.read_bytes() if isinstance(content, RemotePath) else content


class _Storage:
    def __init__(self, folder: RemotePath) -> None:
        self._folder = folder

    def sizes(self) -> dict[str, int]:
        versions = self._folder.versions()
        return {name: int(version.partition(":")[0]) for name, version in versions.items()}

    def read(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def write(self, files: Mapping[str, Content]) -> None:
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            list(threads.map(self._put, files, files.values()))

    def _put(self, name: str, content: Content) -> None:
        content = _local(content)
        with (self._folder / name).driver() as (fs, path):
            # The drivers of object stores are asynchronous, and an object appears only when whole.
            folder, draft = posixpath.dirname(path), path
            if not fs.async_impl:
                fs.makedirs(folder, exist_ok=True)
                draft = f"{folder}/.{posixpath.basename(path)}.partial"
            if isinstance(content, bytes):
                fs.pipe_file(draft, content)
            else:
                fs.put_file(str(content), draft)
            if draft != path:
                fs.mv(draft, path)

    def remove(self, names: list[str]) -> None:
        def remove_one(name: str) -> None:
            with (self._folder / name).driver() as (fs, path):
                fs.rm_file(path)

        with ThreadPoolExecutor(_AT_ONCE) as threads:
            list(threads.map(remove_one, names))


class _Hub:
    def __init__(self, url: str, *, public: bool) -> None:
        from huggingface_hub import HfApi

        if not (match := re.fullmatch(r"hf://datasets/([\w.-]+/[\w.-]+)/?", url)):
            raise ConfigError("Write a data set on the hub as hf://datasets/OWNER/NAME.")
        self._url, self._api, self._id = url, HfApi(), match[1]
        with self._errors():
            self._api.create_repo(self._id, repo_type="dataset", private=not public, exist_ok=True)
            is_private = self._api.dataset_info(self._id).private
        if not is_private and not public:
            raise ConfigError(f"{url} exists, and anyone can read it. To push there, add --public.")
        if is_private and public:
            raise ConfigError(
                f"{url} exists, and is private. Leave out --public, or change that on the hub."
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except RunError:
            raise
        except Exception as error:  # its HTTP client has its own types
            cause = without_secrets(error)
            if getattr(getattr(error, "response", None), "status_code", 0) in (401, 403):
                remedy = "Set HF_TOKEN to a token that may write there"
                raise ConfigError(f"{self._url}: access is refused ({cause}). {remedy}.") from None
            raise StorageError(self._url, f"the transfer failed ({cause}). Try again") from None

    def sizes(self) -> dict[str, int]:
        with self._errors():
            found = self._api.list_repo_tree(self._id, recursive=True, repo_type="dataset")
            return {file.path: file.size for file in found if hasattr(file, "size")}

    def read(self, name: str) -> bytes:
        with self._errors():
            file = self._api.hf_hub_download(self._id, name, repo_type="dataset")
            return Path(str(file)).read_bytes()

    def write(self, files: Mapping[str, Content]) -> None:
        from huggingface_hub import CommitOperationAdd

        with self._errors():
            added = [CommitOperationAdd(name, _local(content)) for name, content in files.items()]
            message = f"Write {next(iter(files))}" + " and others" * (len(files) > 1)
            self._api.create_commit(self._id, added, commit_message=message, repo_type="dataset")

    def remove(self, names: list[str]) -> None:
        from huggingface_hub import CommitOperationDelete

        with self._errors():
            removed = [CommitOperationDelete(name) for name in names]
            message = "Remove the files of an earlier run"
            self._api.create_commit(self._id, removed, commit_message=message, repo_type="dataset")
