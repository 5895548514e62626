"""Find the functions that a task names, in the user's folders before ours."""

import importlib
import importlib.machinery
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

from pipeline import plugins
from pipeline.errors import explain, nearest

PACKAGES = ("pp_func", "prompt_func")
OURS = Path(__file__).resolve().parents[2]
_DOTTED = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", re.ASCII)


class NotFound(Exception):
    """A dotted path names nothing callable. The message says why, and what may be meant."""


def is_dotted_path(text: str) -> bool:
    """Whether a text has the form `module.name`."""
    return bool(_DOTTED.fullmatch(text))


class Importer:
    """Imports a task's functions: from the working folder, the task's folder, then ours."""

    def __init__(
        self,
        config: Path | None,
        folders: list[Path] | None = None,
        objects: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self._objects = objects or {}  # those that a task holds in place of their paths
        folders = list(folders or [Path.cwd()])
        if config is not None:
            home = config.resolve().parent
            folders += [home, home.parent] if home.name in ("config", "configs") else [home]
        self.folders = [*dict.fromkeys(folder for folder in folders if folder != OURS), OURS]
        # Helper modules are imported from these, also later, from inside a function.
        sys.path[:] = dict.fromkeys([*map(str, self.folders[:-1]), *sys.path])
        # A notebook runs many tasks in one process, and edits their functions in between.
        for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def find(self, path: str) -> Callable[..., Any]:
        """Return the function or class with this dotted path, or raise NotFound."""
        if path in self._objects:
            return self._objects[path]
        if not is_dotted_path(path):
            raise NotFound(f'"{path}" is not a dotted path such as pp_func.mine.my_function.')
        module_name, _, name = path.rpartition(".")
        try:
            with chdir("."):  # a module's own os.chdir is undone
                self.merge_packages()
                module = importlib.import_module(module_name)
        except (Exception, SystemExit) as error:
            absent = error.name if isinstance(error, ModuleNotFoundError) else None
            if absent and f"{module_name}.".startswith(f"{absent}."):
                raise NotFound(self._no_module(path, absent)) from None
            raise NotFound(f"importing {module_name} failed: {explain(error)}") from None
        function: Callable[..., Any] | None = getattr(module, name, None)
        if not callable(function):
            others = [key for key, value in vars(module).items() if callable(value)]
            raise NotFound(f'{module_name} has no function "{name}".{nearest(name, others)}')
        return function

    def find_plugin(self, group: plugins.Group, name: str) -> Callable[..., Any]:
        """Return what is registered under this name, or what has this dotted path."""
        known = plugins.registered(group)
        if name not in known and not is_dotted_path(name.replace(":", ".", 1)):
            hint = nearest(name, known) or f" Give a dotted path, or one of: {', '.join(known)}."
            raise NotFound(f'there is no {group.removesuffix("s")} "{name}".{hint}')
        return self.find(known.get(name, name).replace(":", "."))

    def merge_packages(self) -> None:
        """Make each package the union of its folders, even if one has an `__init__.py`."""
        starts = []
        for name in (name for name in PACKAGES if name not in sys.modules):
            folders = [str(folder / name) for folder in self.folders]
            if inits := [f"{f}/__init__.py" for f in folders if Path(f, "__init__.py").is_file()]:
                spec = importlib.util.spec_from_file_location(name, inits[0])
            else:
                spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
            assert spec
            spec.submodule_search_locations = list(dict.fromkeys(folders + _installed(name)))
            sys.modules[name] = importlib.util.module_from_spec(spec)
            if inits and spec.loader:
                starts.append((spec.loader, sys.modules[name]))
        for loader, package in starts:
            loader.exec_module(package)

    def _no_module(self, path: str, absent: str) -> str:
        parent, _, name = absent.rpartition(".")
        folders = getattr(sys.modules[parent], "__path__", []) if parent else []
        others = [module.name for module in pkgutil.iter_modules(folders)] if parent else PACKAGES
        return f'"{path}" can\'t be imported: there is no module {absent}.{nearest(name, others)}'


def _installed(package: str) -> list[str]:
    """The folders of that name on PYTHONPATH."""
    return [str(Path(entry, package)) for entry in sys.path if Path(entry, package).is_dir()]
