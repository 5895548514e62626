"""Run one episode of a task: reset the site, play, and apply the task's own check."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from playwright.async_api import Error

from pipeline.agent_api.context import AgentContext
from pipeline.agents.browser.episode.chromium import first_line
from pipeline.agents.browser.episode.loop import Policy, Site, Toolkit, play
from pipeline.agents.browser.episode.policies import ChatPolicy
from pipeline.agents.browser.episode.record import Episode
from pipeline.agents.browser.episode.session import Session
from pipeline.agents.browser.episode.settings import Settings
from pipeline.agents.browser.episode.sites import find_site
from pipeline.agents.skills.learning.replay import Replay
from pipeline.agents.skills.tasks.score import answer_of, page_meets
from pipeline.agents.skills.tasks.task import WebTask, run_command
from pipeline.errors import RowError

_CHECK_SECONDS = 300


@dataclass
class Player:
    """Plays tasks in the browser, with the same settings for each. Its name is in journal keys."""

    settings: Settings
    thoughts: bool

    async def attempt(
        self, task: WebTask, context: AgentContext, kit: Toolkit, script: Replay | None = None
    ) -> Episode:
        """Reset the site and play the task, as one journalled tool call.

        A `script` makes its calls before the model takes over. Such an episode is not scored.
        """
        settings = self.settings._replace(
            allow_origins=[*self.settings.allow_origins, *task.allow_origins],
            max_steps=self.settings.max_steps + (script.most_steps if script else 0),
            storage_state=task.login,
        )
        policy: Policy = ChatPolicy(context, thoughts=self.thoughts)
        policy, replay = (partial(script.decide, policy), script) if script else (policy, ())

        # Its module, name and source text are in the journal's key: an edit plays episodes again.
        async def episode(**_: Any) -> Episode:
            if task.reset:
                await run_command(task.reset, task.folder, (0,))
            record = await play(task.intent, _site(task, not replay), policy, settings, kit)
            for step in record["steps"][: len(replay)]:
                step["replayed"] = True
            return record

        episode.traced = lambda record: {"ending": record["ending"]}  # type: ignore[attr-defined]
        # The timeout changes no finished episode, and the later settings follow from the task.
        untimed = settings._replace(page_timeout=0)[: Settings._fields.index("storage_state")]
        key_parts = [task.model_dump(), untimed, self.thoughts, kit.version, kit.advice]
        key_parts.append(script.key if script else [])
        played: Episode = await context.call(episode, given=key_parts)
        return played


def _site(task: WebTask, scored: bool) -> Site:
    site = find_site(task.start_url)
    is_checked = scored and (task.check or task.eval)
    return site._replace(score=partial(_score, task)) if is_checked else site


async def _score(task: WebTask, session: Session, episode: Episode) -> float:
    """Apply the task's command and page checks. The answer is checked in `Stages.score`."""
    page = session.tabs.front
    if task.check:
        told = {"STEPMILL_ANSWER": answer_of(episode), "STEPMILL_URL": page.url}
        if await run_command(task.check, task.folder, (0, 1), **told):
            return 0
    try:
        async with asyncio.timeout(_CHECK_SECONDS):
            return float(not task.eval or await page_meets(task.eval, page))
    except TimeoutError:
        raise RowError(f"the task's page checks took over {_CHECK_SECONDS} s") from None
    except Error as error:
        raise RowError(f"a page check could not be made: {first_line(error)}") from None
