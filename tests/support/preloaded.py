"""Run the `stepmill` command in a fork of a process that has imported it already.

Imports take most of a short command's time, and the tests run thousands of commands.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

SECONDS = 600


class Preloaded:
    """The waiting process for one environment. It ends when its input is closed."""

    def __init__(self, env):
        self.env, self._lock = dict(env), threading.Lock()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([sys.executable, "-P", __file__], env=env, **pipes)

    def run(self, args, cwd):
        """Return the command's exit code, and all that it printed."""
        with self._lock, tempfile.NamedTemporaryFile() as log:
            order = [list(map(str, args)), str(cwd), log.name]
            print(json.dumps(order), file=self._process.stdin, flush=True)
            return int(self._process.stdout.readline()), Path(log.name).read_text()


def _serve():
    import pipeline.api
    import pipeline.engines.endpoint.engine
    import pipeline.engines.endpoint.http.direct
    import pipeline.engines.endpoint.http.general  # noqa: F401
    from stepmill.__main__ import main

    while line := sys.stdin.readline():
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        args, cwd, log = json.loads(line)
        os.chdir(cwd)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(1, 2)
        signal.alarm(SECONDS)
        sys.argv = ["stepmill", *args]
        main()


if __name__ == "__main__":
    _serve()
