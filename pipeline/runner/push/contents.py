"""The files of a finished run as a data set that needs nothing else on this machine."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filetype

from pipeline.errors import ConfigError, RunError
from pipeline.media.item import Unusable
from pipeline.media.locate import locate
from pipeline.records.card import CARD, SPARE_CARD, dataset_card
from pipeline.records.codec import to_line
from pipeline.records.dataset_info import DATASET_INFO
from pipeline.records.folder import MEDIA_FOLDER, RUN_FILE
from pipeline.records.inputs import file_version
from pipeline.records.readers import read_good_rows
from pipeline.records.remote import as_path, is_remote, remote_places
from pipeline.records.row import MEDIA, Record
from pipeline.runner.parts.merge import finished_parts
from pipeline.runner.parts.totals import live_run

MEDIA_NAME = re.compile(rf"{MEDIA_FOLDER}/[0-9a-f]{{2}}/[0-9a-f]{{30}}(\.\w+)?")
_MEDIA_COLUMNS = {name for kind in MEDIA for name in (kind, kind[:-1])}
_MEDIA_TYPES, _HEAD_BYTES = ("image/", "video/", "audio/"), 8192


class Contents:
    """What a push sends, by name at the destination. Exports name their media by those names."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        """Exports with media are rewritten in `scratch`. Raise unless the run has finished."""
        self._folder, self._scratch = folder, scratch
        self._read = {folder / RUN_FILE: file_version(str(folder / RUN_FILE))}
        self._run = run = live_run(folder)
        self._roots = [*map(as_path, run["media_roots"]), folder.absolute()]
        self._names: dict[str, str] = {}  # of the media, by the path that an export has
        self.files: dict[str, Path] = {}
        self.media: dict[str, Path] = {}
        self.failed = sum(step["rows_failed"] for step in run["steps"].values())
        for place, own in self._result_folders().items():
            for name, facts in own.get("exports", {}).items():
                self._add_export(place / name, facts["rows"])
            if DATASET_INFO in own["files"]:
                self.files[self._name(place / DATASET_INFO)] = self._watched(place / DATASET_INFO)
        cards = [folder / name for name in (SPARE_CARD, CARD) if (folder / name).is_file()]
        self.card = cards[0].read_bytes() if cards else dataset_card(run).encode(errors="replace")

    def check_unchanged(self) -> None:
        """Raise RunError if a run has been at work in the folder since it was read."""
        for path, version in self._read.items():
            if file_version(str(path)) != version:
                raise RunError(f"{path} has changed during the push. Push again.")

    def _result_folders(self) -> dict[Path, Record]:
        folder, run = self._folder, self._run
        if "shard" in run and "parts" not in run:
            raise ConfigError(f"{folder} is one shard. Merge the shards, and push their save_dir.")
        if not run["status"].startswith("done"):
            raise ConfigError(
                f"{folder}: the run has not finished. Wait for it, or run it again, and then push."
            )
        if not run.get("exports"):
            raise ConfigError(
                f"{folder}: the run has exported no row. Add std.export to the task's last step, "
                "and run it again, which asks no model."
            )
        return finished_parts(folder, run) if "parts" in run else {folder: run}

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()

    def _watched(self, path: Path) -> Path:
        if not (version := file_version(str(path))):
            raise ConfigError(f"{path} has been removed. Run the task again.")
        self._read[path] = version
        return path

    def _add_export(self, path: Path, rows: int) -> None:
        count, has_media = 0, False
        for row in _rows(self._watched(path)):
            count += 1
            has_media |= self._relative(path, row) != row
        if count != rows:
            raise ConfigError(
                f"{path} has {count:,} rows, and the run wrote {rows:,}. Run the task again."
            )
        self.files[self._name(path)] = self._rewritten(path) if has_media else path

    def _rewritten(self, path: Path) -> Path:
        lines = self._scratch / f"{len(self.files)}.jsonl"
        with lines.open("wb") as file:
            file.writelines(to_line(self._relative(path, row)) for row in _rows(path))
        if path.suffix != ".parquet":
            return lines
        from pipeline.records.parquet import convert

        convert(lines, table := lines.with_suffix(".parquet"), path.name)
        lines.unlink()
        return table

    def _relative(self, export: Path, row: Record) -> Record:
        def replaced(column: str, value: Any) -> Any:
            if isinstance(value, list):
                return [replaced(column, item) for item in value]
            if not isinstance(value, str) or not (value.startswith("/") or is_remote(value)):
                return value
            return self._names.get(value) or self._add_medium(export, column, value) or value

        return {column: replaced(column, value) for column, value in row.items()}

    def _add_medium(self, export: Path, column: str, reference: str) -> str | None:
        """Only a file whose content is a medium is sent, since a model may have written a path."""
        if is_remote(reference) and not remote_places(reference, self._roots):
            return None
        try:
            path, stamp = locate(reference, self._roots)
            with path.open("rb") as file:
                mime = filetype.guess_mime(file.read(_HEAD_BYTES)) or ""
        except (Unusable, OSError) as error:
            if column not in _MEDIA_COLUMNS:
                return None
            cause = getattr(error, "strerror", None) or error
            raise ConfigError(f'{export}: "{reference}" can\'t be sent: {cause}.') from None
        if not mime.startswith(_MEDIA_TYPES) and not (column in _MEDIA_COLUMNS and _is_image(path)):
            return None
        digest = hashlib.sha256(os.fsencode(f"{path}:{stamp}")).hexdigest()
        ending = path.suffix.lower() if re.fullmatch(r"\.\w+", path.suffix, re.ASCII) else ""
        name = self._names[reference] = f"{MEDIA_FOLDER}/{digest[:2]}/{digest[2:32]}{ending}"
        self.media[name] = path
        return name


def _is_image(path: Path) -> bool:
    """For the formats that a step can send and `filetype` does not know."""
    from pipeline.media.images import open_image

    try:
        with open_image(path.read_bytes()):
            return True
    except Unusable:
        return False


def _rows(path: Path) -> Iterator[Record]:
    if path.suffix == ".parquet":
        yield from read_good_rows(path)
        return
    with path.open("rb") as lines:
        try:
            yield from map(json.loads, lines)
        except ValueError:
            raise ConfigError(f"{path} is damaged. Run the task again.") from None
