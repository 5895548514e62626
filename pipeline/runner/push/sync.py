"""Bring a destination up to date, in an order that leaves no unfinished result looking whole."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pipeline.errors import ConfigError, RunError
from pipeline.records.card import CARD
from pipeline.records.dataset_folder import PUSH_NOTE
from pipeline.records.stored import check_format, file_digest
from pipeline.runner.push.contents import MEDIA_NAME, Contents
from pipeline.runner.push.destinations import Destination, open_destination

FORMAT = 1  # of the note
_BATCH_FILES, _BATCH_BYTES = 1000, 2**30  # on the hub, a batch is a commit
# It lists a file that is not there, so that `datasets` refuses the folder.
_UNFINISHED_CARD = b"""---
configs:
- config_name: default
  data_files: the-push-has-not-finished.jsonl
---

Files are missing here: `stepmill push` has not finished. The same command goes on.
"""

log = logging.getLogger("stepmill")


def push(folder: Path, url: str, *, public: bool) -> tuple[int, int]:
    """Push a finished run. Return how many files were sent, and how many the data set has."""
    try:
        with tempfile.TemporaryDirectory(prefix="stepmill-push-") as scratch:
            contents = Contents(folder, Path(scratch))
            destination = open_destination(url, public=public)
            if contents.failed:
                log.warning("%s rows have failed, and are in no export.", f"{contents.failed:,}")
            sent = _update(destination, url, contents)
    except OSError as error:
        raise RunError(
            f"{error.filename or url}: {error.strerror}. Push again; if the disk is full, "
            "set TMPDIR to a folder with room for the exports."
        ) from None
    return sent, len(contents.files) + len(contents.media) + 1


def _update(destination: Destination, url: str, contents: Contents) -> int:
    """At every moment, a file that the note lists is either missing or has the note's digest."""
    wanted = {name: file_digest(path) for name, path in contents.files.items()}
    wanted[CARD] = hashlib.sha256(contents.card).hexdigest()
    there = destination.sizes()
    known, is_finished = _read_note(destination, url) if PUSH_NOTE in there else ({}, False)
    if foreign := sorted(wanted.keys() & there.keys() - known.keys()):
        raise ConfigError(
            f"{url} has a {foreign[0]} that no push wrote. Remove it, or push to another URL."
        )
    paths = contents.media | contents.files
    stale = {name for name in known if name != CARD and known[name] != wanted.get(name)}
    stale |= {name for name in there if known and MEDIA_NAME.fullmatch(name) and name not in paths}
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    missing = {
        name: sizes[name] for name in paths if name in stale or there.get(name) != sizes[name]
    }
    if is_finished and known == wanted and CARD in there and not stale and not missing:
        return 0

    destination.write({PUSH_NOTE: _note({CARD: "", **known}, finished=False)})
    destination.write({CARD: _UNFINISHED_CARD})
    for names in _batches(dict.fromkeys(sorted(stale & there.keys()), 0)):
        destination.remove(names)
    destination.write({PUSH_NOTE: _note(wanted, finished=False)})
    sent = 0
    for names in _batches(missing):
        log.info("Sending files %s to %s of %s.", sent + 1, sent + len(names), len(missing))
        try:
            destination.write({name: paths[name] for name in names})
        finally:
            _check_unchanged(destination, contents, wanted, names)
        sent += len(names)
    destination.write({CARD: contents.card})
    destination.write({PUSH_NOTE: _note(wanted, finished=True)})
    return sent + 1


def _check_unchanged(
    destination: Destination, contents: Contents, wanted: dict[str, str], sent: list[str]
) -> None:
    """If a run has replaced the files meanwhile, those just sent may not have their digests."""
    try:
        contents.check_unchanged()
    except RunError:
        unknown = dict.fromkeys(wanted.keys() & set(sent), "")
        destination.write({PUSH_NOTE: _note(wanted | unknown, finished=False)})
        raise


def _note(files: dict[str, str], *, finished: bool) -> bytes:
    return json.dumps({"format": FORMAT, "finished": finished, "files": files}, indent=1).encode()


def _read_note(destination: Destination, url: str) -> tuple[dict[str, str], bool]:
    try:
        note = json.loads(destination.read(PUSH_NOTE))
        check_format(Path(PUSH_NOTE), note["format"], FORMAT)
        return dict(note["files"]), note["finished"] is True
    except (ValueError, KeyError, TypeError):
        raise ConfigError(f"{url}: its {PUSH_NOTE} is damaged. Push to another URL.") from None


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    batch, total = list[str](), 0
    for name, size in sizes.items():
        if batch and (len(batch) == _BATCH_FILES or total + size > _BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(name)
        total += size
    if batch:
        yield batch
