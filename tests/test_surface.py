"""Programs keep working: every line of surface.txt holds in every later release.

`python -m tests.test_surface` adds the lines for what is new, and removes none.
"""

import importlib
import inspect
import re
from pathlib import Path
from pkgutil import iter_modules
from types import SimpleNamespace

import pipeline
from pipeline import plugins
from pipeline.cli.main import build_parser
from pipeline.task import spec
from pipeline.task.imports import OURS, PACKAGES, Importer
from pipeline.task.load import shipped_tasks
from pipeline.task.options import Options

PINNED = Path(__file__).with_name("surface.txt")
WEBLLAMA = "classes formatting functions processing web.client web.server integrations.browsergym"
FOR_THE_RUNNER = {"begin_step", "derive_from", "next_seed", "tidy", "pack", "extra", "run"}
FOR_THE_RUNNER |= {"context", "position", "seed", "visits"}


def arguments(name, function):
    """A line for each, so that a new optional one changes no line."""
    yield name
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        kind = place if p.kind <= p.POSITIONAL_OR_KEYWORD else p.kind.name.lower()
        plain = isinstance(p.default, str | int | float | None) and len(repr(p.default)) < 40
        default = f" = {p.default!r}" if plain else "" if p.default is p.empty else " = ..."
        if p.name not in ("self", "cls"):
            yield f"{name}({kind}: {p.name}{default})"


def members(name, value):
    if not inspect.isclass(value):
        yield from arguments(name, value)
        return
    yield name
    if inspect.isfunction(vars(value).get("__init__")) and value is not pipeline.AgentContext:
        yield from arguments(name, value.__init__)
    is_core = value in (pipeline.Row, pipeline.AgentContext)
    for key in (key for key in vars(value) if key[0] != "_"):
        if not (is_core and key in FOR_THE_RUNNER):
            member = getattr(value, key)
            yield from arguments(f"{name}.{key}", member) if callable(member) else [f"{name}.{key}"]


def python():
    importer = Importer(None)
    importer.merge_packages()
    own = [f"{p}.{m.name}" for p in PACKAGES for m in iter_modules([OURS / p]) if m.name[0] != "_"]
    agents = [
        "pipeline.agents.navigation",
        *(f"pipeline.agents.browser.{m}" for m in WEBLLAMA.split()),
    ]
    for path in ("pipeline", *own, *agents):
        module = importlib.import_module(path)
        for name in getattr(module, "__all__", None) or vars(module):
            value = getattr(module, name)
            home = str(getattr(value, "__module__", ""))
            is_own = hasattr(module, "__all__") or home == path or hasattr(value, "stepmill_form")
            if name[0] != "_" and callable(value) and is_own:
                yield from members(f"{path}.{name}", value)
    for name in plugins.registered("agents"):
        yield from arguments(f"agent {name}", plugins.load("agents", name))
    yield from (f"pipeline.run flag {name}" for name in Options.model_fields)


def commands():
    for words, parser in build_parser()[1].items():
        for action in parser._actions:
            flags = action.option_strings or [action.metavar]
            yield from (f"stepmill {words} {flag}" for flag in flags if action.dest != "help")
    yield from (f"task {name}" for name in shipped_tasks())


def keys():
    for section in (
        spec.BaseConfig,
        spec.Ray,
        spec.Role,
        spec.StepSpec,
        spec.RequestArgs,
        spec.SamplesSpec,
    ):
        for name, field in section.model_fields.items():
            yield f"key {section.__name__}.{field.alias or name}"


def routes():
    from pipeline.agents.browser.web import app as web
    from pipeline.agents.search import app as query

    apps = {"query": query.make_app(SimpleNamespace(), None), "web": web.make_app(print, None)}
    for name, app in apps.items():
        yield from (f"route {name} {m} {r.path}" for r in app.routes for m in r.methods)


def surface():
    return {*python(), *commands(), *keys(), *routes()}


def broken(lines, now):
    """The lines that no longer hold. A required argument may have become optional."""
    return sorted(lines - now - {re.sub(r" = .*\)$", ")", line) for line in now})


def test_nothing_that_was_released_is_gone_and_all_that_is_new_is_pinned():
    pinned, now = set(PINNED.read_text().splitlines()), surface()
    assert broken(pinned, now) == [], "this would break users' programs"
    assert sorted(now - pinned) == [], "run: python -m tests.test_surface"


if __name__ == "__main__":
    lines = {*PINNED.read_text().splitlines(), *surface()}
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)))
