"""`agent: navigate`: a model follows a site's links to the page that holds a text."""

import asyncio
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pipeline.agent_api.context import AgentContext
from pipeline.errors import ConfigError, RowError, RunError, need_extras
from pipeline.task.agent import Count

if TYPE_CHECKING:  # it needs an extra
    from pipeline.agents.navigation.walking.site import SiteView


async def navigate(
    task: str,
    context: AgentContext,
    *,
    site: str,
    max_hops: Count = 8,
    choices: Count = 15,
    mode: Literal["ranked", "read"] = "ranked",
    max_steps: Count = 20,
    max_chars: Count = 4000,
) -> str:
    """Return the title of the page where the walk ended.

    The row gets `path`, `titles`, `looked_at` and `found`. docs/navigation.md has the arguments.
    """
    from pipeline.agents.navigation.reading import Walk
    from pipeline.agents.navigation.walking.site import SiteView, open_site

    if not task.strip():
        raise RowError("the query is empty.")
    pages, data = open_site(Path(site)), context.row.user_data
    root = _root(data, len(pages.wiki))
    if mode == "read":
        walk = Walk(pages, task, [root], max_hops, max_chars)
        has_stopped = await walk.run(context, max_steps)
        path, more = walk.path, {"looked_at": len(walk.entered), "stopped": has_stopped}
    else:
        view, has_stopped = SiteView(pages, task, root), True
        path, steps = await _ranked_walk(view, context, max_hops, choices)
        more = {"looked_at": len(view.looked_at), "steps": steps}
    data |= {"path": path, "titles": list(map(pages.title, path)), **more}
    data["found"] = has_stopped and pages.page_contains(path[-1], task)
    return pages.title(path[-1])


async def _ranked_walk(
    view: "SiteView", context: AgentContext, max_hops: int, choices: int
) -> tuple[list[int], Any]:
    """Return the path, and the prompt and the reply for each of its hops, without dead ends."""
    from pipeline.agents.navigation import prompts

    path, tried, steps = [view.root], {view.root}, list[dict[str, str]]()
    # It stops by `bm25`'s rule. Asked whether to stop, small models walk past the page.
    while len(tried) <= max_hops and view.match(path[-1:]).missing[0] > 0:
        prompt, opens = await asyncio.to_thread(prompts.link_prompt, view, path, tried, choices)
        back, reply = [prompts.BACK] * (len(path) > 1), {"action": prompts.BACK}
        if opens:
            reply = await context.chat(prompt, schema=prompts.schema([*opens, *back]))
        if (page := opens.get(reply["action"])) is not None:
            path.append(page)
            tried.add(page)
            steps.append({"prompt": prompt, "response": json.dumps(reply, ensure_ascii=False)})
        elif back:
            del path[-1], steps[-1]
        else:
            break
    return path, steps


def _root(data: dict[str, Any], pages: int) -> int:
    """Return the root page of the row's paths. It is 0 in our builds, but not in WebNav's."""
    match data.get("paths"):
        case [[int(root), *_], *_]:
            if not 0 <= root < pages:
                raise RowError(f"its path starts at page {root}, and the site has {pages:,} pages.")
            return root
    return 0


def _check(site: str, **_: Any) -> None:
    """Open the site, and count its words if that is not done, before a model loads."""
    try:
        need_extras("The navigate agent", "nav")
        from pipeline.agents.navigation.walking.site import open_site

        open_site(Path(site))
    except RunError as error:
        raise ConfigError(str(error)) from None


navigate.check = _check  # type: ignore[attr-defined]
