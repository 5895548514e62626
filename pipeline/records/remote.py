"""Files behind an fsspec URL such as `s3://BUCKET/KEY`, with as much of `Path` as readers use."""

import errno
import io
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from urllib.parse import unquote

from pipeline.errors import ConfigError, RunError, StepmillError, missing_extra

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_URL = re.compile(r"(?!file://)[a-z][\w+.:-]*://", re.IGNORECASE)
_URL_SECRET = re.compile(r"^[^/]*//[^/]*:[^/]*@|\?[^/]*=")
_SECRET_NAME = re.compile("KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING")
_EXTRAS = {
    **dict.fromkeys(("s3", "s3a"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "azure"),
}
_CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gcs": "GOOGLE_APPLICATION_CREDENTIALS",
    "azure": "AZURE_STORAGE_CONNECTION_STRING",
}
_REFUSED = re.compile(r"credential|authenticat|forbidden|\b40[13]\b|account_name", re.IGNORECASE)
# Each driver has its own name for what changes with a file's content.
_VERSION_KEYS = ("ETag", "etag", "mtime", "Last-Modified", "last_modified", "modify", "created")
_LEAST_AHEAD, _MOST_AHEAD = 2**19, 2**23


class StorageError(RunError):
    """A storage service did not give or take a file. `cause` says why, without the URL."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"{url}: {cause}.")
        self.url, self.cause = url, cause

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url, self.cause)


def changed_error(name: object) -> StorageError:
    """Return the error for an input file that is no longer what it was at the start."""
    return StorageError(str(name), "it has changed during the run. Run the task again")


def is_remote(name: str) -> bool:
    """Tell whether a name is a URL, and not a file on this machine."""
    return "://" in name and bool(_URL.match(name))


def as_path(name: str) -> Path:
    """Return a `Path`, or for a URL the `RemotePath` that stands in for one."""
    return cast(Path, RemotePath(name)) if is_remote(name) else Path(name)


def check_url(url: str) -> None:
    """Raise ConfigError for a user's URL that holds a secret, is chained, or has no driver."""
    import fsspec

    scheme = url.partition("://")[0]
    if _URL_SECRET.search(url):
        raise ConfigError(
            f"The {scheme}:// URL has a password or a query, which the results would hold too. "
            "Give credentials in the environment, or in fsspec's configuration."
        )
    if "::" in url:
        raise ConfigError(f"{url}: chained URLs are not read. Name the storage itself.")
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        if scheme in _EXTRAS:
            raise missing_extra(f"{scheme}://", _EXTRAS[scheme]) from None
        raise ConfigError(f"{url}: its driver is missing. {error}.") from None
    except ValueError:
        raise ConfigError(f"{url}: {scheme}:// is not known. Use s3://, gs:// or az://.") from None


def without_secrets(error: BaseException) -> str:
    """Return the first line of a driver's error, less signed queries and the environment's keys."""
    text = re.sub(r"\?\S*=\S*", "", str(error).strip().partition("\n")[0]) or type(error).__name__
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, "***")
    return text.rstrip(".")[:300]


def version_of(info: dict[str, Any]) -> str:
    """Return an object's size and ETag, from fsspec's description of it."""
    tag = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "").strip('"')
    return f"{info['size']}:{tag}"


class _Status(NamedTuple):
    st_size: int


class RemotePath:
    """One version of a remote file, or a folder. Reading gives that version whole, or raises."""

    def __init__(self, url: str, version: str = "") -> None:
        self._url, self._version = url.rstrip("/"), version
        self.name, self.suffix = PurePosixPath(url).name, PurePosixPath(url).suffix
        self._block = 0, b""  # the last one fetched, since readers open a file several times

    def __str__(self) -> str:
        return self._url

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemotePath) and self._url == other._url

    def __hash__(self) -> int:
        return hash(self._url)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._url, self._version)

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(f"{self._url}/{name}")

    @property
    def parent(self) -> "RemotePath":
        """The folder that holds it. That of a bucket is the bucket."""
        return RemotePath(posixpath.dirname(self._url)) if self._url.count("/") > 2 else self

    def holds(self, url: str) -> bool:
        """Tell whether a URL leads beneath this folder, however a driver may read it."""
        steps = re.split(r"[/\\]", unquote(url))
        return url.startswith(f"{self._url}/") and "::" not in url and ".." not in steps

    @cached_property
    def _place(self) -> tuple[Any, str]:
        import fsspec

        return cast(tuple[Any, str], fsspec.url_to_fs(self._url))

    @contextmanager
    def driver(self) -> Iterator[tuple[Any, str]]:
        """Yield its fsspec file system and its path there, and word any error from them."""
        try:
            self._place[0].invalidate_cache()  # a kept listing would hide a change
            yield self._place
        except StepmillError:
            raise
        except FileNotFoundError as error:
            if isinstance(error.__cause__, OSError):  # HTTP's driver says so for any failure
                raise StorageError(self._url, without_secrets(error.__cause__)) from None
            raise FileNotFoundError(errno.ENOENT, "there is no such file") from None
        except Exception as error:  # each driver has its own types
            cause, extra = without_secrets(error), _EXTRAS.get(self._url.partition(":")[0], "")
            if isinstance(error, PermissionError) or _REFUSED.search(cause):
                usual = f" Set {_CREDENTIALS[extra]}" if extra else " Check the credentials"
                raise StorageError(self._url, f"access is refused ({cause}).{usual}") from None
            raise StorageError(self._url, f"the transfer failed ({cause}). Try again") from None

    def _info(self) -> dict[str, Any]:
        try:
            with self.driver() as (fs, path):
                return dict(fs.info(path))
        except FileNotFoundError:
            return {"type": None}

    def _current_version(self) -> str:
        if (info := self._info())["type"] != "file":
            return ""
        if info["size"] is None:
            raise StorageError(self._url, "the server does not give its size. Download it first")
        return version_of(info)

    @property
    def version(self) -> str:
        """What identifies its content, as first seen. Empty if it is no file."""
        self._version = self._version or self._current_version()
        return self._version

    def exists(self) -> bool:
        """As `Path.exists`."""
        return self._info()["type"] is not None

    def is_dir(self) -> bool:
        """As `Path.is_dir`."""
        return bool(self._info()["type"] == "directory")

    def is_file(self) -> bool:
        """As `Path.is_file`."""
        return bool(self.version)

    def stat(self) -> _Status:
        """As `Path.stat`, with only the size."""
        if not self.version:
            raise FileNotFoundError(errno.ENOENT, "there is no such file")
        return _Status(int(self.version.partition(":")[0]))

    def versions(self, pattern: str = "") -> dict[str, str]:
        """Return the version of each file below it, or of those that match, by relative name."""
        try:
            with self.driver() as (fs, path):
                inside = f"{path.rstrip('/')}/"
                found = (fs.glob if pattern else fs.find)(inside + pattern, detail=True)
        except FileNotFoundError:
            return {}
        return {
            name.removeprefix(inside): version_of(info)
            for name, info in found.items()
            if info["type"] == "file" and name.startswith(inside) and not name.endswith("/")
        }

    def glob(self, pattern: str) -> Iterator["RemotePath"]:
        """As `Path.glob`, for files."""
        return (RemotePath(f"{self}/{name}", v) for name, v in self.versions(pattern).items())

    def fetch(self, start: int, end: int) -> bytes:
        """Return these bytes of its version, all of them."""
        version, size = self.version, self.stat().st_size
        try:
            with self.driver() as (fs, path):
                span = {} if end - start == size else {"start": start, "end": end}
                data: bytes = fs.cat_file(path, **span)
        except (StorageError, FileNotFoundError):
            if self._current_version() == version:
                raise
            raise changed_error(self) from None
        if self._current_version() != version:
            raise changed_error(self)
        if len(data) != end - start:
            cause = f"the server sent {len(data):,} bytes in place of {end - start:,}. Try again"
            raise StorageError(self._url, cause)
        return data

    def read_at(self, at: int, most: int) -> memoryview:
        """Return some bytes from here, fetching further ahead the longer reads go on in order."""
        start, data = self._block
        if not start <= at < start + len(data):
            if at >= (size := self.stat().st_size):
                return memoryview(b"")
            ahead = min(2 * len(data), _MOST_AHEAD) if at == start + len(data) else 0
            end = min(size, at + max(most, ahead, _LEAST_AHEAD))
            self._block = start, data = at, self.fetch(at, end)
        return memoryview(data)[at - start :][:most]

    def read_bytes(self) -> bytes:
        """As `Path.read_bytes`."""
        return self.fetch(0, self.stat().st_size)

    def open(self, mode: str = "rb") -> io.BufferedReader:
        """Open it for reading bytes."""
        return io.BufferedReader(_Stream(self))


class _Stream(io.RawIOBase):
    """fsspec's own files take a short reply for the end, and go on in a file that is replaced."""

    def __init__(self, path: RemotePath) -> None:
        self._path, self._size, self._at = path, path.stat().st_size, 0

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        data = self._path.read_at(self._at, len(view))
        view[: len(data)] = data
        self._at += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def remote_places(reference: str, roots: list[Path]) -> list[RemotePath]:
    """Return where a row's URL or relative path may lead, beneath the remote ones of `roots`."""
    folders = [root for root in cast(list[object], roots) if isinstance(root, RemotePath)]
    urls = [reference]
    if not is_remote(reference) and not reference.startswith(("/", "~")):
        joined = (f"{folder}/{reference}".partition("://") for folder in folders)
        urls = [f"{scheme}://{posixpath.normpath(path)}" for scheme, _, path in joined]
    return [RemotePath(url) for url in urls if any(folder.holds(url) for folder in folders)]
