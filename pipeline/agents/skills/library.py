"""A library: a Python file of skills, each under a comment that says where it came from."""

import ast
import json
import re
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pipeline.agents.skills import files
from pipeline.agents.skills.calls import ACTIONS, RESERVED
from pipeline.agents.skills.code import BadCode, Skill, read_skill, statements
from pipeline.agents.skills.counts import read_counts
from pipeline.errors import ConfigError
from pipeline.records.stored import check_format

Skills = dict[str, Skill]
NAME = "skills.py"  # in a site's folder
_ORIGIN = "# from: "
_HEAD = f"""# Stepmill skills, format {files.FORMAT}
# A model wrote this code after reading web pages. Stepmill runs it in a sandbox. Don't import it.
"""


def read_library(path: Path) -> Skills:
    """Parse and check a library, without running it. A mistake raises ConfigError with its line."""
    text = files.read_text(path)
    if head := re.search(r"^# Stepmill skills, format (\d{1,9})", text, re.MULTILINE):
        check_format(path, int(head[1]), files.FORMAT)
    skills: Skills = {}
    lines = text.split("\n")
    try:
        for node in statements(text):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue  # a docstring
            skill = read_skill(text, node)
            check_name(skill, skills)
            above = lines[skill.line - 2]
            with suppress(ValueError, TypeError):  # only a comment, and a user may have edited it
                origin = json.loads(above.removeprefix(_ORIGIN))
                skill = replace(skill, origin=dict(origin))
            skills[skill.name] = skill
        for skill in skills.values():
            skill.check_needs([*ACTIONS, *skills])
    except BadCode as error:
        raise ConfigError(f"{path}:{error.line}: {error}") from None
    return skills


def check_name(skill: Skill, others: Container[str]) -> None:
    """Raise BadCode if a skill's name is that of another skill or a built-in action."""
    if skill.name in others or skill.name in RESERVED:
        raise BadCode(f"the name {skill.name} is taken.", skill.line)


def add_skills(path: Path, skills: Iterable[Skill]) -> None:
    """Append the skills that the library lacks. Its present text, with any edits, is unchanged."""
    text, present = (files.read_text(path), read_library(path)) if path.exists() else (_HEAD, {})
    for skill in skills:
        if skill.name not in present:
            text = f"{text.rstrip()}\n\n\n{_ORIGIN}{json.dumps(skill.origin)}\n{skill.source}\n"
    files.write_text(path, text)


def set_aside(path: Path, skills: Skills) -> dict[str, str]:
    """Return the skills that are no longer offered, each with the reason."""
    counts = read_counts(path)
    reasons = {name: why for name, skill in skills.items() if (why := counts.of(skill).set_aside)}
    return _with_callers(reasons, skills)


def _with_callers(reasons: dict[str, str], skills: Skills) -> dict[str, str]:
    while more := {
        name: f"it calls {min(skill.needs.intersection(reasons))}, which is set aside"
        for name, skill in skills.items()
        if name not in reasons and skill.needs.intersection(reasons)
    }:
        reasons |= more
    return reasons


def in_use(path: Path, skills: Skills) -> Skills:
    """Return the skills that are not set aside."""
    return without(skills, set_aside(path, skills))


def without(skills: Skills, names: Iterable[str]) -> Skills:
    """Return the skills without the named ones, and without those that call them."""
    gone = _with_callers(dict.fromkeys(names, ""), skills)
    return {name: skill for name, skill in skills.items() if name not in gone}
