"""Run the `stepmill` command in a fork of a process that has imported it already.

Imports take most of a short command's time, and the tests run thousands of commands.
"""

import gc
import importlib
import inspect
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

SECONDS = 600
CORE = (
    *("pipeline.api", "pipeline.cli.run", "pipeline.cli.check", "pipeline.engines.endpoint.engine"),
    *("pipeline.engines.endpoint.http.direct", "pipeline.engines.endpoint.http.general"),
)
_READ_AT_START = ("PYTHON", "HF_", "SSL_", "FSSPEC_", "OMP_", "LC_", "LANG", "HOME", "TZ", "TMP")
WITH_MODELS = (*CORE, "pipeline.engines.embedded.chat_model", "sentence_transformers")


def read_at_start(env):
    """The variables that Python or an imported library has read before a fork could change them."""
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class Preloaded:
    """The waiting process for one environment. It ends when its input is closed."""

    def __init__(self, env, modules):
        self._lock = threading.Lock()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-P", __file__, *modules]
        self._process = subprocess.Popen(command, env=env, **pipes)

    def run(self, args, cwd, env):
        """Return the command's exit code, and all that it printed."""
        with self._lock, tempfile.NamedTemporaryFile() as log:
            order = [list(map(str, args)), str(cwd), env, log.name]
            print(json.dumps(order), file=self._process.stdin, flush=True)
            return int(self._process.stdout.readline()), Path(log.name).read_text()


def _serve():
    from stepmill.__main__ import main

    for module in sys.argv[1:]:
        importlib.import_module(module)
    inspect.getsource(main.__code__)  # the first such call looks at every module
    gc.freeze()  # or each fork's collections walk, and so copy, all of these objects
    while line := sys.stdin.readline():
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        args, cwd, env, log = json.loads(line)
        os.environ.clear()
        os.environ.update(env)
        os.chdir(cwd)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(1, 2)
        signal.alarm(SECONDS)
        sys.argv = ["stepmill", *args]
        main()


if __name__ == "__main__":
    _serve()
