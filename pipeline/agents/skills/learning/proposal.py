"""Parse the skills that a model proposes, and decide which of them to keep."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pipeline.agents.browser.episode.record import ENDINGS, Episode, Outcome
from pipeline.agents.skills.calls import ACTIONS
from pipeline.agents.skills.code import MOST_CHARACTERS, BadCode, Skill, read_skill, statements
from pipeline.agents.skills.library import Skills, check_name
from pipeline.engines.tool_forms import json_value
from pipeline.engines.tool_reader import json_pieces

WHOLE_REPLY = "(the reply)"
_MOST_SKILLS, _MOST_STEPS = 8, 50
_NOT_CALLED = "it was not called"
_BLOCK = re.compile(r"(?:^ *|(?<=[.:] ))(```|~~~)(\w*)[^\n]*\n(.*?)(?:\1 *$|\Z)", re.S | re.M)
_CODE_LINE = re.compile(r"[\s)\]#]|$|(def|for|while|if|elif|else|try|except|import)\b|\w+(\(| =)")


@dataclass
class Proposal:
    """A model's new skills, the steps that test them, and the reasons for any refusals."""

    skills: Skills = field(default_factory=dict)
    script: Skill | None = None  # the rewritten episode, up to the last call of a new skill
    refused: dict[str, str] = field(default_factory=dict)

    def refuse(self, name: str, reason: str) -> None:
        """Refuse a skill, and every proposed skill that calls it."""
        if self.skills.pop(name, None):
            self.refused[name] = reason
            for other in [other for other, skill in self.skills.items() if name in skill.needs]:
                self.refuse(other, f"it calls {name}, which was refused")

    def refuse_all(self, reason: str) -> None:
        """Refuse every remaining skill, or the reply itself if it has none."""
        self.refused |= dict.fromkeys(
            self.skills or ([] if self.refused else [WHOLE_REPLY]), reason
        )
        self.skills = {}

    def refuse_unverified(self, episode: Episode) -> None:
        """Refuse the skills that the verification episode did not show to work."""
        faults = {name: _fault(skill, episode) for name, skill in self.skills.items()}
        for name, fault in faults.items():
            if fault:
                self.refuse(name, fault)
                self.refused[name] = fault  # its own, rather than that of one that it calls


def read_proposal(reply: str, library: Skills, offered: Skills) -> Proposal:
    """Parse a model's reply, and refuse the skills that break a rule or are never called.

    `offered` is the library without the skills that are set aside.
    """
    text, proposal, steps = _code_in(reply.replace("\r\n", "\n")), Proposal(), []
    try:
        if len(text) > _MOST_SKILLS * MOST_CHARACTERS:
            raise BadCode("it is too long.")
        for node in statements(text):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                _add(proposal, text, node, library)
            elif isinstance(node, ast.If) and "__name__" in _names(node.test):
                steps += node.body
            elif not isinstance(node, ast.Import | ast.ImportFrom):  # what uses one is refused
                steps.append(node)
        if len(proposal.skills) > _MOST_SKILLS or len(steps) > _MOST_STEPS:
            raise BadCode(f"it has over {_MOST_SKILLS} functions or {_MOST_STEPS} steps.")
        known = [*ACTIONS, *offered, *proposal.skills]
        for skill in list(proposal.skills.values()):
            try:
                skill.check_needs(known)
            except BadCode as error:
                proposal.refuse(skill.name, str(error))
        ends = [n for n, node in enumerate(steps, 1) if _names(node) & proposal.skills.keys()]
        if not ends:
            raise BadCode(_NOT_CALLED if proposal.skills else "it has no new function")
        body = textwrap.indent("\n".join(map(ast.unparse, steps[: ends[-1]])), " ")
        source = f'def the_episode():\n "As the model rewrote it."\n{body}'
        proposal.script = read_skill(source, statements(source)[0])
        proposal.script.check_needs([*known, *ENDINGS, *library, *proposal.refused])
    except BadCode as error:
        proposal.refuse_all(str(error))
    except RecursionError:
        proposal.refuse_all("it is nested too deeply.")
    return proposal


def _code_in(reply: str) -> str:
    """Return the Python of a reply: in fences, in the texts of a JSON value, or among prose."""
    found = _BLOCK.findall(reply)
    if blocks := [code for _, kind, code in found if re.fullmatch(r"(py\w*)?", kind, re.I)]:
        reply = "\n".join(map(textwrap.dedent, blocks))
    if not re.search(r"^ *def ", reply, re.MULTILINE):
        for piece in json_pieces(reply):
            with suppress(ValueError, RecursionError):
                if "def " in (held := "\n".join(_texts(json_value(piece)))):
                    return _code_in(held)
    reply = textwrap.dedent(reply)
    try:
        statements(reply)
    except BadCode:
        if not blocks:
            return "\n".join(filter(_CODE_LINE.match, reply.split("\n"))) or reply
    return reply


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from [value] if re.search(r"\w\(", value) else []
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _add(
    proposal: Proposal, text: str, node: ast.FunctionDef | ast.AsyncFunctionDef, library: Skills
) -> None:
    try:
        skill = read_skill(text, node)
        if skill.name in library and library[skill.name].source == skill.source:
            return
        check_name(skill, [*library, *ACTIONS])
        proposal.skills[skill.name] = skill
    except BadCode as error:
        proposal.skills.pop(node.name, None)
        proposal.refused[node.name] = str(error)
    else:
        proposal.refused.pop(node.name, None)  # as in Python, the last definition counts


def _outcomes(steps: Sequence[Outcome]) -> Iterator[Outcome]:
    for step in steps:
        yield step
        yield from _outcomes(step.get("inner", []))


def _fault(skill: Skill, episode: Episode) -> str | None:
    steps = episode["steps"]
    calls = [c for c in _outcomes(steps) if c["action"] and c["action"]["name"] == skill.name]
    for call in calls:
        if call["error"]:
            return f"a call failed: {call['error']}"
        # Only a step notes its value. What an inner call returns is tested with its caller.
        if not (call["changed"] or (skill.returns and (call["notes"] or call not in steps))):
            return "a call did not change the page" + " or return a value" * skill.returns
    causes = [f", after: {step['error']}" for step in steps if step["replayed"] and step["error"]]
    return None if calls else _NOT_CALLED + "".join(causes[:1])
