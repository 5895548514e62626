"""Notice which files a task's own code reads, by Python's audit events."""

import functools
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

_EVENTS = frozenset(("open", "os.listdir", "os.scandir", "sqlite3.connect"))
_TASK_CODE = ("pp_func", "prompt_func", "pipeline.agents")
_RUNNER_CODE = (
    *("importlib._bootstrap", "_frozen_importlib"),
    *("pipeline.runner", "pipeline.task", "pipeline.media", "pipeline.engines"),
)
_listeners: list[Callable[[str], None]] = []


@contextmanager
def watching_reads(listener: Callable[[str], None]) -> Iterator[None]:
    """Give `listener` the path of each file or folder that is about to be read, in any thread."""
    _install()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@functools.cache
def library_folders() -> tuple[str, ...]:
    """Return the folders of Python's own modules and of installed packages."""
    folders = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), *site.getsitepackages()]
    return tuple(os.path.join(folder, "") for folder in (*folders, site.getusersitepackages()))


@functools.cache
def _install() -> None:
    """Once, since a hook can't be removed."""
    ignored = (*library_folders(), "/dev/", "/proc/", "/sys/")

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not _listeners:
            return
        if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
            return
        with suppress(TypeError, ValueError, OSError):  # such as a file descriptor for a path
            path = os.path.abspath(os.fsdecode(args[0]))
            if not path.startswith(ignored) and _is_task_code(sys._getframe().f_back):
                for listener in _listeners[:]:
                    listener(path)

    sys.addaudithook(hook)


def _is_task_code(frame: FrameType | None) -> bool:
    """Whether the nearest caller that is no library belongs to the task, and not to the runner."""
    while frame:
        module, file = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
        if module.startswith(_TASK_CODE):
            return True
        if module.startswith(_RUNNER_CODE):
            return False
        if not (module.startswith("pipeline.") or file.startswith((*library_folders(), "<frozen"))):
            return True
        frame = frame.f_back
    return False
