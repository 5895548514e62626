"""One hash of all that decides a part's results besides its rows: the task, and its code."""

import ast
import glob
import hashlib
import inspect
import json
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from pipeline.records.inputs import file_version
from pipeline.task.fingerprint import compiled, fingerprint
from pipeline.task.imports import OURS, PACKAGES
from pipeline.task.markers import FieldName, OutputFile
from pipeline.task.model import Model
from pipeline.task.reads import library_folders
from pipeline.task.schema import Schema
from pipeline.task.task import Step, Task

# A key that is not listed is taken to change results.
_HARMLESS = {
    *("input_file", "rows", "save_dir", "parts", "models", "on_bad_line", "stop_after_failures"),
    *("retries", "retry_seconds", "request_timeout", "media_timeout", "start_timeout"),
    *("gpu_memory_gb", "ray", "endpoint", "api_key", "api_key_env", "headers", "price"),
    *("requests_per_minute", "tokens_per_minute"),
}
_DEEPEST = 100
_OUR_CODE = str(OURS / "pipeline") + os.sep


def task_digest(task: Task) -> str:
    """Return a hash that is the same in every process, until an edit may change results."""
    walk = _Walk()
    described = [
        version("stepmill"),
        str(task.save_dir.resolve()),  # exports hold the paths of stored media
        fingerprint(task.base.model_dump(exclude=_HARMLESS)),
        task.options.enable_history,
        walk.describe(task.top_level),
        sorted(_source_files(task, walk).values()),
        {name: file_version(name) for step in task.steps for name in _named_files(task, step)},
    ]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:24]


class _Walk:
    """Describes steps as JSON, with the code of the user's functions and the values that it names.

    That covers a notebook's functions, and constants that come from a file or the environment.
    """

    def __init__(self) -> None:
        self.modules: set[str] = set()  # in which the functions and classes are defined
        self.names: set[str] = set()  # that those functions use, and so may import
        self._depth = 0
        self._seen: dict[int, object] = {}

    def describe(self, value: Any) -> Any:
        self._depth += 1
        described = self._describe(value) if self._depth < _DEEPEST else type(value).__name__
        self._depth -= 1
        return described

    def _describe(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Model):
            return value.identity()
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if id(value) in self._seen and not isinstance(value, tuple | frozenset):
            return "as above"
        self._seen[id(value)] = value
        if isinstance(value, dict):
            return [[fingerprint(key), self.describe(item)] for key, item in list(value.items())]
        if isinstance(value, list | tuple):
            return list(map(self.describe, value))
        if isinstance(value, Step):  # its price changes no result
            return [
                self.describe(getattr(value, f.name)) for f in fields(value) if f.name != "price"
            ]
        return self._object(value)

    def _object(self, value: Any) -> Any:
        if isinstance(value, Schema):
            return self.describe([value.json, value.__reduce__()[1]])
        if isinstance(value, BaseModel):
            return self.describe(value.model_dump(exclude_unset=True))
        if is_dataclass(value) and not isinstance(value, type):
            return self.describe([getattr(value, f.name, None) for f in fields(value)])
        if inspect.ismethod(value):
            return self.describe([value.__func__, value.__self__])
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            self.modules.add(value.__module__)
            return [value.__module__, value.__qualname__, self.describe(_members(value))]
        if isinstance(value, classmethod | staticmethod):
            return self.describe(value.__func__)
        if isinstance(value, property):
            return self.describe(value.fget)
        if callable(value) and (inner := getattr(value, "__wrapped__", None)):
            return self.describe(inner)
        if _is_users(type(value).__module__):
            return self.describe([type(value), getattr(value, "__dict__", None)])
        if hasattr(type(value), "shape"):  # the repr of an array or a frame leaves out most of it
            with suppress(Exception):
                return hashlib.sha256(pickle.dumps(value)).hexdigest()
        inner = getattr(value, "func", None), getattr(value, "pattern", None)  # partial, regex
        return [fingerprint(value), self.describe(list(inner))]

    def _function(self, function: FunctionType) -> Any:
        module = str(function.__globals__.get("__name__"))
        self.modules.add(module)
        named: list[Any] = [getattr(function, "__wrapped__", None)]
        if not _is_users(module):
            return [module, function.__qualname__, self.describe(named)]
        named += [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a name that is not yet bound
                named.append(cell.cell_contents)
        self.names.update(names := list(_names(function.__code__)))
        named += map(function.__globals__.get, names)
        opened = set()
        for value in named:  # it grows, by what `settings.LIMIT` or `package.module.f` may mean
            if isinstance(value, ModuleType) and value not in opened and _is_users(value.__name__):
                opened.add(value)
                named += map(vars(value).get, names)
        return [compiled(function.__code__), self.describe(named)]


def _members(kind: type) -> list[Any]:
    """The bases, methods and constants of a user's class, less what Python and libraries add."""
    if not _is_users(kind.__module__):
        return []
    plain = FunctionType, classmethod, staticmethod, property, str, int, float
    return [*kind.__bases__] + [
        member
        for name, member in vars(kind).items()
        if isinstance(member, plain) or not name.startswith(("__", "_abc_"))
    ]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, CodeType) else ()


def _is_users(module: str) -> bool:
    """Whether a module is neither Stepmill's nor an installed library's."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file:
        return module == "__main__"
    return not file.startswith((*library_folders(), _OUR_CODE, str(OURS / "pp_func") + os.sep))


def _source_files(task: Task, walk: _Walk) -> dict[Path, str]:
    """Hash the functions' modules, and all that those import from the task's folders."""
    folders = [folder for folder in task.code if folder != OURS]
    waiting = [
        Path(file)
        for name in walk.modules - {"__main__"}  # a script's functions count, and not its last line
        if (file := getattr(sys.modules.get(name), "__file__", None))
    ]
    for package in (folder / name for folder in folders for name in PACKAGES):
        waiting += [path for path in package.rglob("*") if path.suffix != ".pyc"]
    waiting += [folder / f"{name}.py" for folder in folders for name in walk.names]
    hashes: dict[Path, str] = {}
    while waiting:
        if (path := waiting.pop()) in hashes or not path.is_file():
            continue
        if path.suffix != ".py":
            hashes[path] = f"{path.name}:{file_version(str(path))}"
            continue
        hashes[path] = hashlib.sha256(source := path.read_bytes()).hexdigest()
        if not str(path).startswith((*library_folders(), _OUR_CODE)):
            for module in (folder / name for name in _imports(source) for folder in folders):
                waiting += [module.with_suffix(".py"), *module.rglob("*.py")]
    return hashes


def _imports(source: bytes) -> Iterator[str]:
    """The top-level names that a module imports, also inside its functions."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module.partition(".")[0]


def _named_files(task: Task, step: Step) -> Iterator[str]:
    """The files that a step's arguments name, which a library may read without Python's `open`."""
    functions = [*step.functions, *filter(None, [step.samples.scorer] if step.samples else [])]
    others = [
        name for f in functions for kind in (FieldName, OutputFile) for name in f.marked(kind)
    ]
    arguments = [step.spec.agent_args, step.spec.kind_args, *(f.arguments for f in functions)]
    ours = task.save_dir.resolve()
    for text in _texts(arguments):
        if text in others or text in task.known_names or not text.strip("*?/. \n"):
            continue
        path = os.path.expanduser(text)
        if not os.path.isdir(path):
            is_glob = glob.has_magic(path) and "/" in path
            yield from filter(os.path.isfile, glob.glob(path) if is_glob else [path])
        elif not ours.is_relative_to(Path(path).resolve()):
            yield from map(str, filter(Path.is_file, Path(path).rglob("*")))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike) and "\0" not in str(value):
        yield str(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
