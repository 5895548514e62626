"""Run a command, and end its whole process group when it, or our parent, ends.

A parent that is killed can't clean up, and a server, such as vLLM, would live on. This file runs
as a script, `supervisor.py PARENT_PID COMMAND...`, and needs only the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable

_GRACE_SECONDS = 5


def _signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _end_group(group: int, reap: Callable[[], object] = lambda: None) -> None:
    _signal_group(group, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while time.monotonic() < deadline and _signal_group(group, 0):
        reap()
        time.sleep(0.05)
    _signal_group(group, signal.SIGKILL)


def _start_backup(group: int) -> int:
    """Fork a process that ends the group if we are killed, as Ray kills a worker's children."""
    own = os.getpid()
    if backup := os.fork():
        return backup
    os.setpgid(0, 0)
    while os.getppid() == own:
        time.sleep(0.1)
    _end_group(group)
    os._exit(0)


def supervise(parent: int, command: list[str]) -> int:
    """Run the command until it or `parent` ends, and return its exit code."""
    stop: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: stop.append(number))
    server = subprocess.Popen(command, process_group=0)
    backup = _start_backup(server.pid)
    while not stop and os.getppid() == parent and server.poll() is None:
        time.sleep(0.1)
    _end_group(server.pid, server.poll)
    code = server.wait()
    os.kill(backup, signal.SIGKILL)
    os.waitpid(backup, 0)
    return 128 - code if code < 0 else code


if __name__ == "__main__":
    sys.exit(supervise(int(sys.argv[1]), sys.argv[2:]))
