"""The files and media that a part has read besides its rows, so that a change to one is noticed."""

import asyncio
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pipeline.media.item import Unusable
from pipeline.media.loader import Digests
from pipeline.media.locate import locate
from pipeline.records.folder import MEDIA_FOLDER
from pipeline.records.inputs import file_version
from pipeline.records.parts import PARTS
from pipeline.records.stored import replacing
from pipeline.task.task import Task

_NAME = ".reads.jsonl"
_FILE, _MEDIA = "file", "media"
_MOST_SHARED = 1000  # more files than this are those of single rows
Versions = dict[tuple[str, str], str]  # by kind and name; empty for what is not there


class ProcessReads:
    """What the functions of this process read. `note` is for `watching_reads`.

    A function may read a file once and keep its text, so the first files count for all later parts.
    """

    def __init__(self, task: Task, ignored: list[Path]) -> None:
        self.shared: Versions = {(_FILE, path): version for path, version in task.reads}
        self.open_parts: list[Versions] = []
        own = [task.save_dir / PARTS, task.save_dir / MEDIA_FOLDER, *ignored]
        self._ignored = tuple(os.path.join(os.path.abspath(folder), "") for folder in own)

    def note(self, path: str) -> None:
        """Remember the version of a file that is about to be read."""
        if (key := (_FILE, path)) not in self.shared and not f"{path}/".startswith(self._ignored):
            version = file_version(path)
            for reads in [self.shared] if len(self.shared) < _MOST_SHARED else self.open_parts[:]:
                reads.setdefault(key, version)


class MediaReads:
    """The `Digests` of a part's journal, which see every local media file that the part uses."""

    def __init__(self, digests: Digests, reads: Versions, roots: list[Path]) -> None:
        self._digests, self._reads, self._roots = digests, reads, roots
        self.add_media = digests.add_media

    async def find_media(self, path: bytes) -> tuple[str, str] | None:
        """See `Digests.find_media`."""
        for name in path.decode(errors="surrogatepass").split("\0"):
            if (key := (_MEDIA, name)) not in self._reads:
                self._reads[key] = await asyncio.to_thread(_version, *key, self._roots)
        return await self._digests.find_media(path)


def write_reads(folder: Path, reads: Versions) -> None:
    """Store what a part has read, less the temporary files that are gone."""
    with replacing(folder / _NAME) as draft, draft.open("w") as file:
        for (kind, name), version in reads.items():
            if kind == _MEDIA or not version or file_version(name):
                print(json.dumps([kind, name, version]), file=file)


def changed_reads(folder: Path, roots: list[Path], checked: Versions) -> Iterator[str]:
    """Yield the files that are not as a part read them. `checked` saves looking at one twice."""
    try:
        with (folder / _NAME).open("rb") as lines:
            for kind, name, version in map(json.loads, lines):
                if (now := checked.get((kind, name))) is None:
                    now = _version(kind, name, roots)
                    if len(checked) < 2 * _MOST_SHARED:
                        checked[kind, name] = now
                if now != version:
                    yield name
    except (OSError, ValueError):
        yield str(folder / _NAME)


def _version(kind: str, name: str, roots: list[Path]) -> str:
    if kind == _FILE:
        return file_version(name)
    with suppress(Unusable, OSError):
        return locate(name, roots)[1]
    return ""
