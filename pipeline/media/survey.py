"""Look for missing and unreadable media in a task's input. No http(s) URL is fetched."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pipeline.errors import RowError
from pipeline.media.item import Media, Unusable, as_reference
from pipeline.media.locate import check_allowed, has_remote, locate, media_roots
from pipeline.media.prepare import prepare, stamp_of
from pipeline.records import journal
from pipeline.records.row import Row
from pipeline.records.values import as_list, field_of
from pipeline.task.task import Task

OPENED, _SHOWN = 200, 10


@dataclass
class MediaSurvey:
    """How many media an input names, and which of them can't be used."""

    files: int = 0
    urls: int = 0
    bad: int = 0
    examples: list[str] = field(default_factory=list)

    def note(self, where: str, media: Media, error: Exception) -> None:
        """Count one that can't be used, and keep the first few as examples."""
        self.bad += 1
        if len(self.examples) < _SHOWN:
            self.examples.append(f"{where}: {media}: {getattr(error, 'strerror', None) or error}.")


def survey_media(task: Task, fields: set[tuple[str, str]]) -> MediaSurvey:
    """Look for every media file, and decode the first few, since all could take hours."""
    survey, roots = MediaSurvey(), media_roots(task)
    with ThreadPoolExecutor() as threads:
        opened: list[tuple[str, Media, Future[bool]]] = []
        for where, media in _references(task, fields) if fields else ():
            if media.is_url:
                survey.urls += 1
                continue
            try:
                if has_remote(roots) and survey.files >= OPENED:  # each would take a request
                    survey.urls += 1
                    check_allowed(media.files[0], roots)
                    continue
                survey.files += 1
                stamp_of(media, task.base, roots)
                if len(opened) < OPENED:
                    job = threads.submit(
                        lambda media: bool(prepare(media, {}, task.base, roots)), media
                    )
                    opened.append((where, media, job))
            except (Unusable, OSError) as error:
                survey.note(where, media, error)
        for where, media, job in opened:
            if isinstance(problem := job.exception(), Exception):
                survey.note(where, media, problem)
    return survey


def sample_media(task: Task, fields: set[tuple[str, str]], roots: list[Path]) -> list[str]:
    """Return some media paths, to check that a Ray worker sees the same files."""
    found, count = [], _SHOWN if has_remote(roots) else OPENED
    for _, media in islice(_references(task, fields), count) if fields else ():
        if media.is_inline:
            found.append(
                str((task.save_dir if task.base.parts else task.run_dir).resolve() / journal.NAME)
            )
        elif not media.is_url:
            with suppress(Unusable, OSError):
                locate(media.files[0], roots)
                found.append(media.files[0])
    return list(dict.fromkeys(found))


def _references(task: Task, fields: set[tuple[str, str]]) -> Iterator[tuple[str, Media]]:
    for file, line, value in task.source.values(lambda *_: None):
        data = Row.from_value(value).user_data
        found = (
            (kind, _reference(kind, item))
            for kind, name in sorted(fields)
            for item in as_list(field_of(data, name) or None)
        )
        for kind, reference in dict.fromkeys(found):
            yield f"{file}:{line}", Media(kind, reference)


def _reference(kind: str, value: object) -> str | tuple[str, ...]:
    try:
        return as_reference(kind, value)
    except RowError:
        return str(value)  # reported as a missing file
