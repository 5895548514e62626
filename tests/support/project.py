"""A user's folder, and the real command line run in it."""

import functools
import json
import os
import resource
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from PIL import Image

from tests.support.preloaded import CORE, SECONDS, Preloaded, read_at_start

REPO = Path(__file__).parents[2]
BASE = "base_config: {input_file: in.jsonl, save_dir: out}\n"
ASK = 'ask: {model_id_or_path: m, prompt: "{q}"}\n'


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def limited(kind, amount):
    return lambda: resource.setrlimit(kind, (amount, amount))


def usual_env():
    return {**os.environ, "CUDA_VISIBLE_DEVICES": "", "PYTHONDONTWRITEBYTECODE": "1"}


@functools.cache
def first_env():
    """The environment before any test has changed it, since conftest.py asks first."""
    return usual_env()


@functools.cache
def preloaded(modules):
    return Preloaded(first_env(), modules)


def checked(exit_code, output, wanted):
    assert exit_code == wanted, output
    assert "Traceback" not in output, output
    assert "never retrieved" not in output and "never awaited" not in output, output
    return output


class Project:
    def __init__(self, path, url):
        self.path, self.url, self.out = path, url, path / "out"
        self.env = usual_env()
        self.processes = []
        self.modules = CORE  # those that are imported before the command is forked

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def task(self, steps=ASK):
        """Write task.yaml. Its steps start on line 2, unless it brings its own base_config."""
        steps = textwrap.dedent(steps).lstrip("\n")
        self.write("task.yaml", steps if "base_config" in steps else BASE + steps)

    def rows(self, *rows):
        """Write the input. A text stands for {"q": text}."""
        values = ({"q": row} if isinstance(row, str) else row for row in rows)
        self.write("in.jsonl", "".join(json.dumps(value) + "\n" for value in values).encode())

    def numbered(self, count):
        self.rows(*map(str, range(count)))

    def functions(self, source):
        head = "from stepmill import Drop, Row, per_group, per_row, per_stream\n"
        self.write("pp_func/my.py", head + textwrap.dedent(source))

    def image(self, name, colour="red", size=(64, 48)):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, colour).save(self.path / name)
        return (self.path / name).read_bytes()

    def spawn(self, *args, **options):
        command = [Path(sys.executable).with_name("stepmill"), *args]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = subprocess.Popen(command, cwd=self.path, env=self.env, **pipes, **options)
        self.processes.append(process)
        return process

    def start(self, *args, **options):
        flags = ["--endpoint", self.url] if self.url else []
        return self.spawn("run", "task.yaml", *flags, *args, **options)

    @staticmethod
    def finish(process, code=0):
        output, _ = process.communicate(timeout=SECONDS)
        return checked(process.returncode, output, code)

    def cli(self, *args, code=0, **options):
        if options or read_at_start(self.env) != read_at_start(first_env()):
            return self.finish(self.spawn(*args, **options), code)
        return checked(*preloaded(self.modules).run(args, self.path, self.env), code)

    def run(self, *args, code=0, **options):
        """Run task.yaml, check the exit code and the accounts, and return what it printed."""
        flags = ["--endpoint", self.url] if self.url else []
        output = self.cli("run", "task.yaml", *flags, *args, code=code, **options)
        if code in (0, 3) and "--save_dir" not in args:
            self.check_accounts()
        return output

    def check_accounts(self):
        run = self.report()
        arriving = {None: run["input_rows"]}  # by block; its first step sees each round
        for name, step in run["steps"].items():
            block = step.get("flow", {}).get("block")
            assert step["rows_in"] == arriving.get(block, step["rows_in"])
            assert step["rows_in"] == step["passed"] + step["dropped"] + step["failed"]
            arriving[block] = step["rows_out"]
            for kind in ("dropped", "failed"):
                assert len(self.read(f"{name}_{kind}")) == step[f"rows_{kind}"] >= step[kind]
            if (self.out / f"{name}_post.jsonl").exists():
                assert len(self.read(f"{name}_post")) == step["rows_out"]
        assert not list(self.out.glob("*.partial*"))

    def report(self):
        return json.loads((self.out / "run.json").read_text())

    def counts(self, step, *names):
        return tuple(self.report()["steps"][step][name] for name in names)

    def read(self, name):
        path = self.out / f"{name}.jsonl"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    def column(self, name, field="q"):
        return [record["user_data"][field] for record in self.read(name)]

    def responses(self, step="ask"):
        return [record["history"][step]["response"] for record in self.read(f"{step}_post")]

    def files(self, folder="out"):
        return {path.name: path.read_bytes() for path in (self.path / folder).glob("*.jsonl")}
