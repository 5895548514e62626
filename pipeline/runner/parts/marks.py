"""What a part's folder says about itself: which rows it is for, and whether it is finished."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.records import journal
from pipeline.records.folder import PREVIOUS, RUN_FILE
from pipeline.records.inputs import file_version
from pipeline.records.journal import Journal, ReadOnlyJournal
from pipeline.records.parts import PARTS
from pipeline.records.stored import check_format, replacing

FORMAT = 1
_NAME = ".part.json"

log = logging.getLogger("stepmill")


class Mark(NamedTuple):
    """The content of a part's `.part.json`. The last three are there once it has finished."""

    setting: str | int  # `base_config.parts`
    rows: str  # the digest of the rows whose replies its journal holds
    key: str = ""  # of all that decided its results
    run: dict[str, Any] | None = None  # its `run.json`
    files: dict[str, str] | None = None  # the version of each of its results

    def write(self, folder: Path) -> None:
        """Store it in the part's folder."""
        with replacing(folder / _NAME) as draft:
            draft.write_text(json.dumps({"format": FORMAT, **self._asdict()}))

    def finished(self, folder: Path, key: str, run: dict[str, Any]) -> "Mark":
        """Return the mark of the part whose results are now in the folder."""
        files = {name: file_version(str(folder / name)) for name in (*run["files"], RUN_FILE)}
        return self._replace(key=key, run=run, files=files)

    def changed_files(self, folder: Path) -> Iterator[str]:
        """Yield the results that were edited or removed since the part finished."""
        for name, version in (self.files or {}).items():
            if file_version(str(folder / name)) != version:
                yield str(folder / name)


def read_mark(folder: Path) -> Mark | None:
    """Return a part's mark. One that is damaged says that nothing is known about the part."""
    try:
        values = json.loads((folder / _NAME).read_bytes())
        check_format(folder / _NAME, values.pop("format"), FORMAT)
        return Mark(**values)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, KeyError, AttributeError):
        return Mark("", "")


def read_marks(save_dir: Path) -> dict[str, Mark]:
    """Return the marks of all parts in a run folder, by name."""
    found = ((folder.name, read_mark(folder)) for folder in sorted((save_dir / PARTS).glob("*")))
    return {name: mark for name, mark in found if mark}


def take_replies(folders: list[Path], whole: Journal) -> None:
    """Copy the replies of these parts to the journal that all parts read."""
    if folders[1:]:
        log.info("Copying the replies of %s parts to %s.", f"{len(folders):,}", whole.path)
    for folder in folders:
        if (folder / journal.NAME).exists():
            with closing(ReadOnlyJournal(folder)) as replies:
                whole.absorb([replies])


def retire(save_dir: Path, names: list[str], whole: Journal) -> None:
    """Keep the replies of parts that the input no longer has, and move their results away."""
    if not names:
        return
    take_replies([save_dir / PARTS / name for name in names], whole)
    places = (save_dir / PREVIOUS / f"{number}.{PARTS}" for number in count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir(parents=True)
    for name in names:
        shutil.move(save_dir / PARTS / name, place / name)
        for path in (place / name).glob(f"{journal.NAME}*"):
            with suppress(OSError):
                path.unlink()
    log.warning(
        "this run does not have %s of the earlier parts, such as %s. Their replies are kept, "
        "and their results were moved to %s.",
        f"{len(names):,}",
        names[0],
        place,
    )
