"""Identify and load media off the event loop, once for all rows that need them at a time."""

import asyncio
import time
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pipeline.errors import RowError
from pipeline.media.item import Media, Unusable, as_reference, is_url
from pipeline.media.locate import has_remote
from pipeline.media.prepare import files_to_read, prepare, stamp_of
from pipeline.task.spec import BaseConfig

if TYPE_CHECKING:
    from pipeline.media.download import Downloader

T = TypeVar("T")

_MEMORY_BYTES = 2**30
_LOADS_AT_ONCE = 64
_MAX_MEMORY_WAIT = 5

# The media that one input row and its offspring have used. They stay loaded while it lives.
MediaInUse = set[Media]


class Digests(Protocol):
    """A store of each media file's stamp and digest, so that a rerun need not read the file."""

    async def find_media(self, path: bytes) -> tuple[str, str] | None:
        """Return the stamp and the digest that a file had when it was last read."""

    def add_media(self, path: bytes, stamp: str, digest: str) -> None:
        """Remember a file's stamp and digest."""


class MediaLoader:
    """Finds, hashes and prepares media in threads, once for the rows that share them."""

    def __init__(self, base: BaseConfig, roots: list[Path], digests: Digests) -> None:
        self._base, self._roots, self._digests = base, roots, digests
        self._known: weakref.WeakValueDictionary[tuple[str, object], Media] = (
            weakref.WeakValueDictionary()
        )
        self._downloader: Downloader | None = None
        threads = _LOADS_AT_ONCE if has_remote(roots) else None  # those mostly wait
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="media")
        self._loads, self._memory = asyncio.Semaphore(_LOADS_AT_ONCE), asyncio.Lock()
        self._bytes = 0
        self.used = False
        self._budgets = {
            "images": f"images:{base.max_pixels}",
            "videos": f"videos:{base.video_fps}:{base.video_max_frames}:{base.video_max_pixels}",
            "audios": "audios",
        }

    async def identify(self, kind: str, reference: Any, in_use: MediaInUse) -> Media:
        """Return the media with its digest. A file that the journal knows is not read."""
        key = kind, as_reference(kind, reference)
        media = self._known.get(key) or self._known.setdefault(key, Media(*key))
        in_use.add(media)
        self.used = True
        if not media.digest:
            await _alone(media, lambda: self._identify(media, in_use))
        return media

    async def load(self, media: Media, in_use: MediaInUse) -> None:
        """Prepare the media for sending, and keep them while `in_use` is held."""
        if not media.prepared:
            await _alone(media, lambda: self._load(media, in_use))

    async def _identify(self, media: Media, in_use: MediaInUse) -> None:
        if media.digest:
            return
        if media.is_url or media.is_inline:
            return await self._load(media, in_use)
        name = "\0".join(media.files).encode(errors="surrogatepass")
        budget = self._budgets[media.kind]
        if known := await self._digests.find_media(name):
            media.stamp = await self._in_thread(stamp_of, media, self._base, self._roots)
            if known[0] == f"{media.stamp}:{budget}":
                media.digest = known[1]
                return
        await self._load(media, in_use)
        self._digests.add_media(name, f"{media.stamp}:{budget}", media.digest)

    async def _load(self, media: Media, in_use: MediaInUse) -> None:
        if media.prepared:
            return
        # A row that holds memory must go on in order to free it, so only new rows wait.
        is_new = not any(other.prepared for other in in_use)
        async with self._loads if is_new else nullcontext():
            if is_new and self._bytes > _MEMORY_BYTES:
                await self._wait_for_memory()
            urls = filter(is_url, dict.fromkeys(files_to_read(media, self._base)))
            fetched = {url: await self._fetch(url) for url in urls}
            prepared = await self._in_thread(prepare, media, fetched, self._base, self._roots)
        if media.digest not in ("", prepared.digest):
            raise Unusable("it changed during the run")
        media.digest, media.prepared = prepared.digest, prepared
        self._count(len(prepared.base64))
        weakref.finalize(media, self._count, -len(prepared.base64))

    def _count(self, size: int) -> None:
        self._bytes += size

    async def _wait_for_memory(self) -> None:
        async with self._memory:
            until = time.monotonic() + _MAX_MEMORY_WAIT
            while self._bytes > _MEMORY_BYTES and time.monotonic() < until:
                await asyncio.sleep(0.01)

    async def _in_thread(self, function: Callable[..., T], *args: Any) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, function, *args)
        except OSError as error:
            raise Unusable(f"it can't be read ({error.strerror})") from None

    async def _fetch(self, url: str) -> bytes:
        from pipeline.media.download import Downloader  # aiohttp is slow to import

        self._downloader = self._downloader or Downloader(
            self._base.media_timeout, allow_private=self._base.allow_private_urls
        )
        return await self._downloader.fetch(url)

    async def close(self) -> None:
        """Stop the threads and the downloads."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        if self._downloader:
            await self._downloader.close()


async def _alone(media: Media, work: Callable[[], Awaitable[None]]) -> None:
    async with media.lock:
        try:
            await work()
        except Unusable as error:
            raise RowError(f"{media}: {error}") from None
