"""`labels.jsonl`: one line for each label, only ever appended to."""

import fcntl
import json
import os
import time
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError, RunError
from pipeline.records.codec import to_line
from pipeline.records.folder import stamp
from pipeline.records.row import Record
from pipeline.records.stored import check_format

NAME, FORMAT = "labels.jsonl", 1
LABELS = ("good", "bad", "unsure")
_TYPES = {"key": str, "media": str, "note": str, "seed": int, "shown": list, "hidden": list}


class Labels:
    """The labels in a run folder. Of several for the same content, the last one counts."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / NAME
        self.by_key: dict[str, dict[str, Record]] = {}  # then by the hash of its images
        self.last: Record | None = None
        self.unreadable: list[int] = []  # line numbers
        self._stamp = ""
        self.refresh()

    def refresh(self) -> None:
        """Read the file again if it has changed, as when another review has added to it."""
        try:
            if (now := stamp(self.path) if self.path.exists() else "") == self._stamp:
                return
            lines = self.path.read_bytes().splitlines() if now else []
        except OSError as error:
            raise ConfigError(f"{self.path}: {error.strerror}. Check its permissions.") from None
        self.by_key, self.last, self.unreadable = {}, None, []
        is_foreign = False
        for number, line in enumerate(lines, 1):
            if line.strip() and not self._take(value := _decoded(line)):
                self.unreadable.append(number)
                is_foreign |= value is not None or not b'{"format"'.startswith(line[:9])
        if is_foreign and not self.last:
            raise ConfigError(
                f"{self.path}:{self.unreadable[0]}: this is not a label of `stepmill review`, "
                "which keeps its labels under that name, in UTF-8. Give the file another name."
            )
        self._stamp = now

    def _take(self, label: Any) -> bool:
        if not isinstance(label, dict) or type(label.get("format")) is not int:
            return False
        check_format(self.path, label["format"], FORMAT)
        if label.get("label") not in LABELS or any(
            type(label.get(k)) is not t for k, t in _TYPES.items()
        ):
            return False
        self.last = {key: value for key, value in label.items() if key != "content"}
        # Moved to the end, so that the order is that of labelling.
        versions = self.by_key.pop(label["key"], {})
        self.by_key[label["key"]] = versions | {label["media"]: self.last}
        return True

    def add(self, fields: Record) -> None:
        """Append a label, and return once it is on disk."""
        label = {
            "format": FORMAT,
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            **fields,
        }
        try:
            with self.path.open("a+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self.refresh()
                size = file.seek(0, os.SEEK_END)
                is_cut = size and os.pread(file.fileno(), 1, size - 1) != b"\n"  # by a crash
                file.write(b"\n" * bool(is_cut) + to_line(label))
                file.flush()
                os.fsync(file.fileno())
                self._take(label)
                self._stamp = stamp(self.path)
        except OSError as error:
            raise RunError(
                f"{self.path} can't be written: {error.strerror}. "
                "Check the folder's permissions and the space on its disk."
            ) from None


def _decoded(line: bytes) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
