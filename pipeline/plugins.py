"""Find agents, readers, engines, operations and commands by their entry points.

The built-in ones are registered in pyproject.toml, as an outside package registers its own.
"""

import functools
import pkgutil
import tomllib
from importlib.metadata import entry_points
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from pipeline.errors import ConfigError, StepmillError, explain

Group = Literal["agents", "commands", "engines", "operations", "readers", "views"]
_PROJECT_FILE = Path(__file__).parents[1] / "pyproject.toml"


def registered(group: Group) -> dict[str, str]:
    """Return the names in `stepmill.GROUP`, each with its `module:object`. Nothing is imported."""
    return _registry().get(f"stepmill.{group}", {})


@functools.cache
def load(group: Group, name: str) -> Any:
    """Import and return the object that is registered under this name."""
    target = registered(group)[name]
    try:
        return pkgutil.resolve_name(target)
    except StepmillError:
        raise
    except Exception as error:
        raise ConfigError(
            f'"{name}" is registered in stepmill.{group} as {target}, which can\'t be imported: '
            f"{explain(error)}. Reinstall or remove its package."
        ) from None


@functools.cache
def _registry() -> dict[str, dict[str, str]]:
    """A built-in name is never replaced, so installing a package changes no existing task."""
    installed = entry_points()
    built_in, others = _checkout_entry_points(), dict[str, dict[str, str]]()
    is_checkout = bool(built_in)
    name_of = functools.cache(attrgetter("name"))  # each reading parses the package's metadata
    for group in (group for group in installed.groups if group.startswith("stepmill.")):
        for point in installed.select(group=group):
            is_ours = point.dist is not None and name_of(point.dist) == "stepmill"
            if not (is_ours and is_checkout):
                (built_in if is_ours else others).setdefault(group, {})[point.name] = point.value
    for group, points in others.items():
        own = built_in.get(group, {})
        built_in[group] = own | {name: to for name, to in points.items() if name not in own}
    return built_in


def _checkout_entry_points() -> dict[str, dict[str, str]]:
    """`python run.py` works in a clone that is not installed, or was before it was updated."""
    if not _PROJECT_FILE.is_file():
        return {}
    project = tomllib.loads(_PROJECT_FILE.read_text(encoding="utf-8")).get("project", {})
    return project.get("entry-points", {}) if project.get("name") == "stepmill" else {}
