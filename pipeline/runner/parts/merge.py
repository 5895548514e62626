"""Join the parts of a finished run into the files that a run without parts would have written."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.errors import RunError
from pipeline.records.card import CARD, SPARE_CARD
from pipeline.records.codec import to_line
from pipeline.records.dataset_info import DATASET_INFO, notes_of
from pipeline.records.parts import MERGED, part_folder
from pipeline.records.readers import read_good_rows
from pipeline.records.run_files import open_run_file, plain_name
from pipeline.records.run_folder import RunFolder
from pipeline.runner.parts.marks import read_mark, take_replies
from pipeline.runner.parts.totals import Report


def finished_parts(path: Path, run: Report) -> dict[Path, Report]:
    """Return each part's folder and `run.json`. Raise RunError unless all are as they finished."""
    if not run["status"].startswith("done"):
        raise RunError(
            f"{path}: the run has not finished: {run.get('parts_left', 0):,} parts are left. "
            "Wait for it, or run it again; with shards, each of them."
        )
    parts = {}
    for folder in (part_folder(path, name) for name in run.get("parts") or run[MERGED]):
        mark = read_mark(folder)
        changed = next(mark.changed_files(folder), None) if mark and mark.run else folder
        if changed or not (mark and mark.run):
            raise RunError(f"{changed} has been changed or removed. Run the task again.")
        parts[folder] = mark.run
    return parts


def join_parts(parts: dict[Path, Report], run: Report, folder: RunFolder) -> Report:
    """Write the parts' files and replies in `folder`, and return its `run.json`."""
    take_replies(list(parts), folder.journal)
    folder.clear()
    files = {path: set(map(plain_name, own["files"])) for path, own in parts.items()}
    folder.compress = any(files[path] != set(own["files"]) for path, own in parts.items())
    for path, own in parts.items():
        files[path] |= {DATASET_INFO} if "exports" in own else set()
    for name in sorted({name for own in files.values() for name in own} - {CARD, SPARE_CARD}):
        output = folder.create(name, shared=False)
        for path in (path for path in parts if name in files[path]):
            for line in _lines(path / name, parts[path]):
                output.write(0, (), line)
    folder.publish()
    left_out = ("parts", "parts_left", "exports", "before_shards", "digest")
    return {key: value for key, value in run.items() if key not in left_out} | {
        "save_dir": str(folder.path),
        "files": sorted(folder.published),
        **({"exports": folder.exports} if folder.exports else {}),
        MERGED: [path.name for path in parts],
    }


def _lines(path: Path, run: Report) -> Iterator[bytes]:
    if path.name == DATASET_INFO:
        yield from notes_of(path, run.get("exports", {}))
    elif path.suffix == ".parquet":
        yield from map(to_line, read_good_rows(path))
    else:
        with open_run_file(path) as file:
            yield from file
