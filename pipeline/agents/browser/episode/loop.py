"""One episode in the browser, on the tool loop.

    site = find_site(start_url)
    episode = await play(goal, site, ChatPolicy(context))

This journals nothing itself. Call it inside one `context.call`, as `agent: browser` does.
"""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.agent_api.loop import Call, LoopStep, ToolResult, ToolSpec, run_loop
from pipeline.agents.browser.episode.action_spec import ActionError, ActionSpec
from pipeline.agents.browser.episode.chromium import find_chromium
from pipeline.agents.browser.episode.record import (
    FORMAT,
    Action,
    Episode,
    Outcome,
    action,
    had_effect,
)
from pipeline.agents.browser.episode.settings import Settings

if TYPE_CHECKING:
    from pipeline.agents.browser.episode.session import Session

# Chooses the next actions. The episode is the record so far, with the current `page`.
# An ActionError that it raises is a failed step.
Policy = Callable[[Episode, "Session"], Awaitable[LoopStep]]
_NO_ACTION = "the reply has no action. To answer, use send_msg_to_user"
_REASONING_KEPT = 400  # characters, from the end, of a model that thinks and writes no thought


def decision(chosen: Action, thought: str = "") -> LoopStep:
    """Return the step of a policy that chose this one action."""
    return LoopStep([Call(chosen["name"], chosen["args"])], thought)


class Site(NamedTuple):
    """Where an episode starts, and the hooks of a site that sets and scores its own tasks."""

    url: str
    # After the page opened. A text that it returns replaces the goal.
    opened: Callable[["Session"], Awaitable[str | None]] | None = None
    # After each step. True ends the episode, as "finished".
    finished: Callable[["Session"], Awaitable[bool]] | None = None
    # Before the browser closes. It gives the episode's `reward`.
    score: Callable[["Session", Episode], Awaitable[float | None]] | None = None


class Toolkit(NamedTuple):
    """What was learnt about a site: extra actions (skills), and advice for the prompt."""

    actions: Sequence[ActionSpec] = ()  # offered beside the built-in actions
    advice: str = ""  # added to the system prompt
    version: str = ""  # whatever decides how the actions behave, for the journal


async def play(
    goal: str,
    site: Site,
    policy: Policy,
    settings: Settings = Settings(),  # noqa: B008
    kit: Toolkit = Toolkit(),  # noqa: B008
) -> Episode:
    """Run one episode in a new session, and return its record.

    A page that hangs, crashes or is too large raises PageError, which is a RowError.
    """
    find_chromium()
    from pipeline.agents.browser.episode.session import open_session

    async with open_session(site.url, settings, kit.actions) as session:
        if site.opened:
            goal = await site.opened(session) or goal
            await session.observe(renumber=True)
        episode = Episode(
            format=FORMAT,
            goal=goal,
            start_url=site.url,
            actions=[spec.describe() for spec in session.actions.values()],
            advice=_advice(settings, kit),
            steps=[],
            page=session.page,
            ending=None,
            answer=None,
            reward=None,
            blocked=[],
            max_memory=settings.max_memory,
        )
        recorder = _Recorder(episode, session, site, policy)
        await recorder.look()
        tools = [
            replace(spec.tool, run=partial(recorder.act, name))
            for name, spec in session.actions.items()
        ]
        await run_loop(recorder.decide, tools, max_steps=settings.max_steps)
        episode["ending"] = episode["ending"] or "max_steps"
        if site.score:
            await session.accept_prompt()
            episode["reward"] = await site.score(session, episode)
        episode["blocked"] = sorted(session.tabs.blocked)
        return episode


def _advice(settings: Settings, kit: Toolkit) -> str:
    lines = [kit.advice.strip(), "The window is {} by {} pixels.".format(*settings.viewport)]
    if settings.uploads:
        names = json.dumps([*settings.uploads], ensure_ascii=False)
        lines.append(f"Files that you can upload: {names}")
    return "\n".join(filter(None, lines))


@dataclass
class _Recorder:
    """The policy and the tools that the loop runs. Each action becomes a step of the episode."""

    episode: Episode
    session: "Session"
    site: Site
    policy: Policy
    thought: str = ""  # of the latest reply, until its first action is recorded

    async def look(self) -> None:
        page = self.episode["page"] = self.session.page.copy()
        if self.session.settings.screenshots and (screenshot := await self.session.screenshot()):
            page["screenshot"] = screenshot

    async def decide(self, _: list[LoopStep], __: Sequence[ToolSpec]) -> LoopStep:
        """Ask the policy. If one of its calls is not valid, none is made."""
        step, chosen = LoopStep(), None
        try:
            step = await self.policy(self.episode, self.session)
            for call in step.calls:
                self.session.checked(chosen := action(call.name, **call.arguments))
                if call.unreadable is not None:
                    raise ActionError("its arguments can't be read")
            if not step.calls:
                raise ActionError("the reply was too long" if step.is_cut else _NO_ACTION)
        except ActionError as error:
            step.error, step.calls = str(error), []
        said = step.thought if chosen else step.thought or step.text
        self.thought = (said or (step.reasoning or "")[-_REASONING_KEPT:]).strip()
        if not step.calls:
            self._add(Outcome(action=chosen, error=step.error, changed=False, notes=[]))
        return step

    async def act(self, name: str, /, **args: Any) -> ToolResult:
        episode, session = self.episode, self.session
        place = session.page["url"], session.document  # a form may load the same URL again
        self._add(outcome := await session.act(action(name, **args)))
        if session.ended:
            episode["ending"], episode["answer"] = session.ended
        elif self.site.finished and not session.tabs.prompt and await self.site.finished(session):
            episode["ending"] = "finished"
        await self.look()
        # The reply's later calls were written for a page that is gone, or on a false hope.
        failed = bool(outcome["error"])
        has_moved = (session.page["url"], session.document) != place
        is_stale = failed or has_moved or bool(session.tabs.prompt)
        return ToolResult("", bool(episode["ending"]), had_effect(outcome), is_stale, failed)

    def _add(self, outcome: Outcome) -> None:
        page, thought, self.thought = self.episode["page"], self.thought, ""
        self.episode["steps"].append(
            {"page": page, "thought": thought, **outcome, "replayed": False}
        )
