"""Both guards, each alone: the reading of a skill's code, and the interpreter that runs it."""

import asyncio
import textwrap
from dataclasses import replace

import pytest

from pipeline.agents.browser.episode.action_spec import ActionError
from pipeline.agents.skills import sandbox
from pipeline.agents.skills.library import read_library
from pipeline.errors import ConfigError


def source(body):
    return f'def skill(n=1):\n    """Try."""\n{textwrap.indent(textwrap.dedent(body), "    ")}\n'


@pytest.fixture
def read(tmp_path):
    def read(body):
        (tmp_path / "lib.py").write_text(source(body))
        return read_library(tmp_path / "lib.py")["skill"]

    return read


@pytest.fixture
def run(read):
    """Runs the body whether or not the first guard would let it through."""

    async def perform(name, args, named):
        if name != "fill":
            raise ActionError("no such element")
        run.calls.append((args, named))

    def run(body, **arguments):
        skill = replace(read("pass"), source=source(body))
        return asyncio.run(sandbox.run_skill(skill, arguments, perform))

    run.calls = []
    return run


def test_ordinary_code_works(read, run):
    body = """
        done = []
        for i, word in enumerate("a b c".split()):
            if i < n and word != "b":
                fill(str(i), value=f"{word.upper()}-{i:02d}")
                done += [word]
        while len(done) < 3:
            done.append(None)
        try:
            click("9")
        except RuntimeError as error:
            return [done, str(error), sorted({k: -k for k in range(2)}.values())]
    """
    assert read(body).needs == {"fill", "click"}
    assert run(body, n=3) == [["a", "c", None], "click: no such element", [-1, 0]]
    assert run.calls == [(["0"], {"value": "A-00"}), (["2"], {"value": "C-02"})]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("import os", "lib.py:3: a skill can't import"),
        ("from os import system", "can't import"),
        ("__import__('os')", 'uses "__import__"'),
        ("open('notes.txt')", 'uses "open"'),
        ("[eval for eval in []]\neval('1')", 'uses "eval"'),
        ("def inner():\n    exec('import os')", 'uses "exec"'),
        ("return (lambda: getattr(n, 'real'))()", 'uses "getattr"'),
        ("return ().__class__.__base__", "can't reach the attribute __base__"),
        ("return f'{n.__class__}'", "can't reach the attribute __class__"),
        ("global click", "can't use global"),
        ("send_msg_to_user('done')", 'uses "send_msg_to_user"'),
        ("clik('3')", 'Did you mean "click"'),
        ("return " + "(" * 300 + ")" * 300, "not Python"),
        ("return " + "-" * 7000 + "1", "nested too deeply"),
        ("n += 1\n" * 2000, "over 8,000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_reading_refuses(read, body, cause):
    with pytest.raises(ConfigError, match=cause):
        read(body)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("import subprocess", "can't reach files or the system"),
        ("import os\nreturn os.getenv('PATH')", "can't reach files or the system"),
        ("return ().__class__.__base__.__subclasses__()", "AttributeError"),
        ("return skill.__globals__", "AttributeError"),
        ("return '{0.__class__.__mro__}'.format(n)", "AttributeError"),
        ("return 'a' * 10**10", "over 64 MB"),
        ("x = []\nwhile True:\n    x.append('a' * 10**6)", "over 64 MB"),
        ("return 9**9**9", "over 64 MB"),
        ("return skill(n)", "RecursionError"),
        ("x = ['a']\nfor _ in range(40):\n    x = [x, x]\nfill(x)", "over 100,000 characters"),
        ("return {1, 2}", "only text, numbers"),
    ],
)
def test_running_stops(run, body, cause):
    with pytest.raises(ActionError, match=cause):
        run(body)


def test_no_file_is_read_or_written(run, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("kept")
    for body in "return open(n).read()", "open(n, 'w').write('x')":
        with pytest.raises(ActionError, match="can't reach files"):
            run(body, n=str(secret))
    assert secret.read_text() == "kept"


def test_an_endless_loop_ends_even_if_it_catches_everything(run, monkeypatch):
    monkeypatch.setattr(sandbox, "SECONDS", 0.2)
    with pytest.raises(ActionError, match="its code ran for over"):
        run("while True:\n  try:\n    while True: pass\n  except BaseException: pass")


def test_print_is_allowed_and_reaches_no_terminal(read, run, capfd):
    assert read("print(n)").needs == set()
    assert run("print('\\x1b[2J')\nreturn n") == 1
    assert capfd.readouterr() == ("", "")
