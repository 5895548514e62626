"""Read a row's image, video or audio, and bring it into the form that a server takes."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pipeline.media.inline import decode_data_url
from pipeline.media.item import Media, Prepared, Unusable, is_inline, is_url, shown
from pipeline.media.locate import locate
from pipeline.records.pdf import split_page
from pipeline.records.remote import StorageError
from pipeline.task.spec import BaseConfig


def files_to_read(media: Media, base: BaseConfig) -> tuple[str, ...]:
    """Return the media's one file, or as many of its frames as are sent, evenly spread."""
    files, most = media.files, base.video_max_frames
    if len(files) <= most:
        return files
    return tuple(files[round(n * (len(files) - 1) / (most - 1))] for n in range(most))


def stamp_of(media: Media, base: BaseConfig, roots: list[Path]) -> str:
    """Find the media's files, and return a stamp that changes when one of them does."""
    return _stamp(_located(media, base, roots))


def _stamp(located: list[tuple[str, Path, str]]) -> str:
    return ",".join(stamp for *_, stamp in located)


def _located(media: Media, base: BaseConfig, roots: list[Path]) -> list[tuple[str, Path, str]]:
    found = []
    for file in files_to_read(media, base):
        if not is_url(file) and not is_inline(file):
            with _naming_frame(media, file):
                found.append((file, *locate(file, roots)))
    return found


def prepare(
    media: Media, fetched: Mapping[str, bytes], base: BaseConfig, roots: list[Path]
) -> Prepared:
    """Return what is sent for the media, and set its stamp. `fetched` has its URLs' contents."""
    located = _located(media, base, roots)
    media.stamp = _stamp(located)
    try:
        return _prepare(media, fetched, base, {file: path for file, path, _ in located})
    except StorageError as error:
        raise Unusable(error.cause) from None


def _prepare(
    media: Media, fetched: Mapping[str, bytes], base: BaseConfig, paths: dict[str, Path]
) -> Prepared:
    # Imported here, so that a text task does not load Pillow.
    from pipeline.media.clips import prepare_clip
    from pipeline.media.images import prepare_image, prepare_page, read_picture

    def read(file: str) -> bytes:
        if is_url(file):
            data = fetched[file]
        else:
            data = decode_data_url(file) if is_inline(file) else paths[file].read_bytes()
        if not data:
            raise Unusable("it is empty")
        return data

    if not isinstance(media.reference, str):
        from pipeline.media.video import prepare_frames

        frames = []
        for file in files_to_read(media, base):
            with _naming_frame(media, file):
                data = read(file)
                frames.append(
                    (hashlib.sha256(data).digest(), read_picture(data, base.video_max_pixels))
                )
        return prepare_frames(frames, len(media.files) / base.video_fps, base)
    if media.kind != "images":
        return prepare_clip(media.kind, read(media.reference), base)
    if media.stamp and (page := split_page(media.reference)[1]):
        return prepare_page(paths[media.reference], page, base.max_pixels)
    return prepare_image(read(media.reference), base.max_pixels)


@contextmanager
def _naming_frame(media: Media, file: str) -> Iterator[None]:
    try:
        yield
    except Unusable as error:
        if isinstance(media.reference, str):
            raise
        raise Unusable(f'frame "{shown(file)}": {error}') from None
