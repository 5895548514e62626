"""Parse the skills that a model proposes, and decide which of them to keep."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.agents.browser.episode.judge import Verdict
from pipeline.agents.browser.episode.record import ENDINGS, Episode, Outcome
from pipeline.agents.skills.calls import ACTIONS, Call, read_call
from pipeline.agents.skills.code import MOST_CHARACTERS, BadCode, read_skill, statements
from pipeline.agents.skills.library import Skills, check_name

WHOLE_REPLY = "(the reply)"
_MOST_SKILLS, _MOST_STEPS = 8, 50
_NOT_CALLED = "it was not called"
_BLOCK = re.compile(r"^ *```\w* *\n(.*?)(?:^ *```|\Z)", re.DOTALL | re.MULTILINE)


@dataclass
class Proposal:
    """A model's new skills, the steps that test them, and the reasons for any refusals."""

    skills: Skills = field(default_factory=dict)
    steps: list[Call] = field(default_factory=list)  # up to the last call of a new skill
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

    def refuse_unverified(self, episode: Episode, verdict: Verdict) -> None:
        """Refuse the skills that the verification episode did not show to work."""
        calls = list(_outcomes(episode["steps"]))
        faults = {name: _fault(name, calls) for name in self.skills}
        if not verdict.success:
            judged = f"the judge failed the episode: {verdict.reason}"
            faults = {name: fault or judged for name, fault in faults.items()}
        for name, fault in faults.items():
            if fault:
                self.refuse(name, fault)
                self.refused[name] = fault  # its own, rather than that of one that it calls


def read_proposal(reply: str, library: Skills, offered: Skills) -> Proposal:
    """Parse a model's reply, and refuse the skills that break a rule or are never called.

    `offered` is the library without the skills that are set aside.
    """
    reply = reply.replace("\r\n", "\n")
    text = "\n".join(map(textwrap.dedent, _BLOCK.findall(reply) or [reply]))
    proposal, steps = Proposal(), []
    try:
        if len(text) > _MOST_SKILLS * MOST_CHARACTERS:
            raise BadCode("it is too long.")
        for node in statements(text):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                _add(proposal, text, node, library)
            elif not isinstance(node, ast.Import | ast.ImportFrom):  # what uses one is refused
                steps.append(node)
        calls = [read_call(text, node) for node in steps]
        if len(proposal.skills) > _MOST_SKILLS or len(calls) > _MOST_STEPS:
            raise BadCode(f"it has over {_MOST_SKILLS} functions or {_MOST_STEPS} steps.")
    except BadCode as error:
        proposal.refuse_all(str(error))
        return proposal
    known = [*ACTIONS, *offered, *proposal.skills]
    for skill in list(proposal.skills.values()):
        try:
            skill.check_needs(known)
        except BadCode as error:
            proposal.refuse(skill.name, str(error))
    ends = [n for n, call in enumerate(calls, 1) if call.name in proposal.skills]
    proposal.steps = [call for call in calls[: max(ends, default=0)] if call.name not in ENDINGS]
    if not ends:
        proposal.refuse_all(_NOT_CALLED if proposal.skills else "it has no new function")
    return proposal


def _add(
    proposal: Proposal, text: str, node: ast.FunctionDef | ast.AsyncFunctionDef, library: Skills
) -> None:
    try:
        skill = read_skill(text, node)
        if skill.name in library and library[skill.name].source == skill.source:
            return
        check_name(skill, library)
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


def _fault(name: str, outcomes: list[Outcome]) -> str | None:
    calls = [call for call in outcomes if call["action"] and call["action"]["name"] == name]
    for call in calls:
        if call["error"]:
            return f"a call failed: {call['error']}"
        if not call["changed"]:
            return "a call did not change the page"
    return None if calls else _NOT_CALLED
