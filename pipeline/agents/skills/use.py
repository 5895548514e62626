"""Skills as actions of a browser episode."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.agents.browser.episode.action_spec import ActionError, ActionSpec
from pipeline.agents.browser.episode.loop import Toolkit
from pipeline.agents.browser.episode.record import Outcome, is_bid
from pipeline.agents.skills.calls import ACTIONS, READS, Call, View, as_action
from pipeline.agents.skills.code import Skill
from pipeline.agents.skills.counts import count_call
from pipeline.agents.skills.library import Skills, in_use, read_library
from pipeline.errors import StepmillError, need_extras

if TYPE_CHECKING:
    from pipeline.agents.browser.episode.session import Session

OnCall = Callable[[Skill, str | None], None]  # with the error
Perform = Callable[[Call], Awaitable[Any]]
# Gets a call that worked: its arguments, and the page at its start and after each of its actions.
Review = Callable[[Skill, dict[str, Any], list[View]], Awaitable[None]]
_LONGEST_VALUE = 2000  # characters of a returned value in a prompt
STEPS, DEPTH, SECONDS = 100, 4, 300  # for one call by the agent, with the skills that it calls
_ADVICE = "The last actions in this list do several steps at once. Prefer one that fits the goal."
_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array"}

log = logging.getLogger("stepmill")


def load(file: str) -> Toolkit:
    """Load the library of `agent_args.skills` as a toolkit, which serves one episode at a time."""
    need_extras("A library of skills", "browser")
    path = Path(file).expanduser()
    return library_kit(path, read_library(path))


def library_kit(path: Path, skills: Skills) -> Toolkit:
    """Return a toolkit of the skills that are not set aside, which counts their calls."""

    def on_call(skill: Skill, error: str | None) -> None:
        try:
            count_call(path, skill, error)
        except (OSError, StepmillError) as why:  # a library may well be read-only
            log.warning("a call of %s was not counted: %s", skill.name, why)

    # The version covers those set aside too, so that finished episodes are not done again.
    return SkillActions(in_use(path, skills), on_call).kit()._replace(version=_version(skills))


def _version(skills: Skills) -> str:
    return " ".join(skill.digest for skill in skills.values())


def _schema(parameter: Parameter) -> dict[str, Any]:
    optional = parameter.default is not Parameter.empty
    named = parameter.annotation if isinstance(parameter.annotation, str) else ""
    outer = re.findall(r"\w+", re.sub(r"list\[.*\]", "list", named.lower()))
    kinds = [kind for name, kind in _TYPES.items() if name in outer] or list(_TYPES.values())
    if is_bid(parameter.name):
        kinds = ["string"]
    kinds += ["null"] if parameter.default is None else []
    schema = {"type": kinds[0] if len(kinds) == 1 else kinds}
    return schema | ({"default": parameter.default} if optional else {})


def view_of(session: "Session") -> View:
    """Return the whole of the current page, however little of it a prompt shows."""
    text = session.page["tree"] if session.tabs.prompt else session.tree.whole
    return View(text, session.elements)


class Caller:
    """Runs skills within the limits of one call by the agent."""

    def __init__(self, skills: Skills) -> None:
        self.skills = skills
        self.depth, self._steps, self._deadline = 0, 0, 0.0

    async def call(self, skill: Skill, arguments: dict[str, Any], perform: Perform) -> Any:
        """Return the skill's value, or raise ActionError. `perform` makes each of its calls."""
        from pipeline.agents.skills.sandbox import LimitExceeded, run_skill

        async def limited(name: str, args: list[Any], named: dict[str, Any]) -> Any:
            self._steps += 1
            if self._steps > STEPS:
                raise LimitExceeded(f"it took over {STEPS} steps")
            if time.monotonic() > self._deadline:
                raise LimitExceeded(f"it took over {SECONDS} s")
            if name in self.skills and self.depth >= DEPTH:
                raise LimitExceeded(f"skills call each other more than {DEPTH} deep")
            if name not in ACTIONS and name not in self.skills:
                raise LimitExceeded(f'"{name}" is no browser action or skill')
            return await perform(Call(name, args, named))

        if not self.depth:
            self._steps, self._deadline = 0, time.monotonic() + SECONDS
        self.depth += 1
        try:
            return await run_skill(skill, arguments, limited)
        finally:
            self.depth -= 1


class SkillActions:
    """Skills as the actions of one episode at a time. The session records their inner calls."""

    def __init__(
        self, skills: Skills, on_call: OnCall | None = None, review: Review | None = None
    ) -> None:
        self._caller, self._on_call, self._review = Caller(skills), on_call, review
        self._views: list[View] = []
        self._returned: Any = None

    def kit(self) -> Toolkit:
        """Return a toolkit with an action for each skill."""
        actions = [
            ActionSpec(
                name,
                skill.summary,
                {key: _schema(parameter) for key, parameter in skill.signature.parameters.items()},
                partial(self._run, skill),
            )
            for name, skill in self._caller.skills.items()
        ]
        return Toolkit(actions, _ADVICE if actions else "", _version(self._caller.skills))

    def value_of(self, outcome: Outcome) -> Any:
        """Return the value of the latest call: a skill's own, or what an action reported."""
        if outcome["action"] and outcome["action"]["name"] in self._caller.skills:
            return self._returned
        return " ".join(outcome["notes"]) or None

    async def _run(self, skill: Skill, session: "Session", /, **arguments: Any) -> str | None:
        if not self._caller.depth:
            self._views = [view_of(session)]
        start = len(self._views) - 1
        try:
            value = await self._caller.call(skill, arguments, partial(self._perform, session))
            if self._review:
                await self._review(skill, arguments, self._views[start:])
        except ActionError as error:
            await self._count(skill, str(error))
            raise
        await self._count(skill, None)
        self._returned = value
        if value is None or self._caller.depth:
            return None
        text = json.dumps(value, ensure_ascii=False)
        if len(text) > _LONGEST_VALUE:
            text = f"{text[:_LONGEST_VALUE]}… (cut: it has {len(text):,} characters)"
        return f"It returned {text}."

    async def _count(self, skill: Skill, error: str | None) -> None:
        if self._on_call:
            await asyncio.to_thread(self._on_call, skill, error)

    async def _perform(self, session: "Session", call: Call) -> Any:
        if call.name in READS:
            return view_of(session).read(call)
        outcome = await session.act(as_action(call, session.actions))
        if call.name not in self._caller.skills:
            view = view_of(session)._replace(report=self.value_of(outcome), error=outcome["error"])
            self._views.append(view)
        if outcome["error"]:
            raise ActionError(outcome["error"])
        return self.value_of(outcome)
