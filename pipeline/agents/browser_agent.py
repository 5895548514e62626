"""`agent: browser`, which joins the episode loop, the policies and a skill library."""

import asyncio
import hashlib
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from pipeline.agent_api.context import AgentContext
from pipeline.agents.browser.episode import chromium
from pipeline.agents.browser.episode.login import read_login
from pipeline.agents.browser.episode.loop import Policy, Toolkit, play
from pipeline.agents.browser.episode.origins import allowed_origins
from pipeline.agents.browser.episode.policies import ChatPolicy, RandomPolicy
from pipeline.agents.browser.episode.record import Episode
from pipeline.agents.browser.episode.settings import Settings
from pipeline.agents.browser.episode.sites import find_site
from pipeline.agents.skills.use import load
from pipeline.errors import ConfigError, RowError, RunError
from pipeline.records.values import as_list, field_of
from pipeline.task.agent import Count

_DEFAULTS = Settings()
_AT_ONCE = min(64, 4 * (os.cpu_count() or 1))  # more would starve each other into timeouts


async def browser(
    task: str,
    context: AgentContext,
    *,
    start_url: str | None = None,
    allow_origins: Sequence[str] = _DEFAULTS.allow_origins,
    max_steps: Count = _DEFAULTS.max_steps,
    max_chars: Annotated[int, Field(ge=1500, strict=True)] = _DEFAULTS.max_chars,
    page_timeout: Annotated[float, Field(gt=0, strict=True)] = _DEFAULTS.page_timeout,
    viewport: tuple[Count, Count] = _DEFAULTS.viewport,
    dialogs: Literal["accept", "dismiss"] = _DEFAULTS.dialogs,
    screenshots: StrictBool = _DEFAULTS.screenshots,
    vision: StrictBool = False,
    thoughts: StrictBool = True,
    policy: Literal["chat", "turn", "random"] = "chat",
    policy_args: dict[str, Any] | None = None,
    skills: str | None = None,
    at_once: Count = _AT_ONCE,
    storage_state: str | None = None,
    max_memory: Annotated[int, Field(ge=0, strict=True)] = _DEFAULTS.max_memory,
) -> str:
    """Reach the goal `task` in Chromium, and return the answer.

    The row gets the whole record as `episode`. docs/web.md describes the arguments.
    """
    row = context.row
    login = field_of(row.user_data, "storage_state")
    login = row.media_path(login) if login and isinstance(login, str) else storage_state
    uploads = {
        str(name): row.media_path(str(name))
        for name in as_list(field_of(row.user_data, "uploads") or None)
    }
    shown = viewport, dialogs, screenshots or vision
    settings = Settings(
        allow_origins, max_steps, max_chars, page_timeout, *shown, login, uploads, max_memory
    )
    url = field_of(context.row.user_data, "start_url") or start_url
    if not isinstance(url, str):
        raise RowError('the row has no "start_url". Add that field, or agent_args.start_url.')
    kit = _kit(skills)

    def chooser() -> Policy:
        if policy == "turn":
            from pipeline.agents.browser.turn.policy import make_policy

            return make_policy(context, **policy_args or {})
        if policy == "random":
            return RandomPolicy(context.row.rng)
        return ChatPolicy(context, vision, thoughts)

    async def episode(goal: str, start_url: str, **_: str) -> Episode:
        site = find_site(start_url)
        async with chromium.hold() as shared, AsyncExitStack() as stack:
            with context.waiting():
                await stack.enter_async_context(shared.slots(at_once))
            now = _kit(skills)  # a skill may have been set aside while this row waited
            offered = now if now.version == kit.version else kit
            return await play(goal, site, chooser(), settings, offered)

    # The journal keys an episode by this function's module, name and source text, so all three
    # stay as released. Otherwise users' finished episodes would be played again.
    episode.__module__ = "pipeline.agents.browser.episode.agent"
    episode.traced = _trace_summary  # type: ignore[attr-defined]
    versions = {"skills": kit.version} if skills else {}
    versions |= {"uploads": await asyncio.to_thread(_digest, uploads)} if uploads else {}
    record: Episode = await context.call(episode, goal=task, start_url=url, **versions)
    for page in (*(step["page"] for step in record["steps"]), record["page"]):
        if "screenshot" in page:
            page["screenshot"] = await context.store(page["screenshot"])
    context.row.user_data["episode"] = record
    return record["answer"] or ""


def _digest(uploads: dict[str, str]) -> str:
    """Identify the files' contents, so that a changed one plays its episode again."""
    digest = hashlib.sha256()
    for name, path in uploads.items():
        try:
            with open(path, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise RowError(f'"{name}" in "uploads" can\'t be read: {error.strerror}') from None
    return digest.hexdigest()[:16]


def _trace_summary(record: Episode) -> dict[str, Any]:
    return {"steps": len(record["steps"]), "ending": record["ending"], "answer": record["answer"]}


def _kit(path: str | None) -> Toolkit:
    return load(path) if path else Toolkit()


def _check(**given: Any) -> None:
    """Validate the arguments and find Chromium, before any step runs."""
    try:
        chromium.find_chromium()
        for origin in given.get("allow_origins", ()):
            allowed_origins(origin, "each of allow_origins")
        if given.get("start_url"):
            find_site(given["start_url"])
        read_login(given.get("storage_state"))
        _kit(given.get("skills"))
        if given.get("policy") == "turn":
            from pipeline.agents.browser.turn.policy import check

            check(**given.get("policy_args") or {})
        elif given.get("policy_args"):
            raise ConfigError("policy_args is for `policy: turn`.")
    except (RowError, RunError) as error:
        raise ConfigError(str(error)) from None


browser.check = _check  # type: ignore[attr-defined]
browser.pacing = ("at_once", "page_timeout")  # type: ignore[attr-defined]
