"""Keep a function's `os.chdir` from moving the run, whose paths may be relative."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable

from pipeline.errors import TaskMistake

_CLONE_FS = 0x200
# Unlike those of `os`, its calls keep the GIL, which a quick function would wait to get back.
_libc = ctypes.PyDLL(None)
_this_thread = threading.local()


def isolate_working_directory() -> Callable[[], object]:
    """Give this thread a working directory of its own, and return what takes it back to the run's.

    Where the system has no such thing (macOS, most containers), the thread's `os.chdir` raises.
    """
    if hasattr(_libc, "unshare") and _libc.unshare(_CLONE_FS) == 0:
        return functools.partial(_libc.chdir, os.getcwdb())
    _this_thread.refuses_in = os.getpid()  # and not in a process that it forks
    _install_hook()
    return lambda: None


@functools.cache
def _install_hook() -> None:
    def refuse(event: str, _: object) -> None:
        if event == "os.chdir" and getattr(_this_thread, "refuses_in", None) == os.getpid():
            raise TaskMistake(
                "on this system os.chdir would move the whole run. Use whole paths, "
                "subprocess.run(..., cwd=...), or @per_row(processes=True)."
            )

    sys.addaudithook(refuse)
