"""Show a browser episode in the HTML report (this module is a `View`) and in the terminal."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.agents.browser.episode.prompts import outcome_text, page_text
from pipeline.agents.browser.episode.record import Episode, Page, read_episode
from pipeline.errors import RowError
from pipeline.records.folder import step_file
from pipeline.records.row import Record
from pipeline.records.values import as_list
from pipeline.report.page.blocks import Block, block
from pipeline.report.text import one_line, printable

_ENDINGS = {
    "answered": "Answer: {answer}",
    "infeasible": "The agent gave up: {answer}",
    "finished": "The site ended the episode.",
    "max_steps": "The agent had no answer after {count} steps (max_steps).",
}


def field_blocks(value: Any) -> list[Block] | None:
    """Return each page of an episode with the action taken on it, or None for any other value."""
    try:
        return list(_episode(read_episode(value)))
    except (RowError, LookupError, TypeError, AttributeError, ValueError):
        return None  # also for an episode that was edited


def result_field(entry: Record) -> str | None:
    """Return "episode" if the step's trace is that of one finished episode."""
    first = next(iter(as_list(entry.get("trace"))), None)
    finished = isinstance(first, dict) and first.get("function") == "episode" and "result" in first
    return "episode" if finished else None


def describe_episode(folder: Path, step: str) -> str:
    """Return the steps and the ending of a one-row run's episode, for the terminal."""
    if (failed := folder / step_file(step, "failed")).exists():
        return printable(f"The episode failed: {json.loads(failed.read_bytes())['error']}")
    record = json.loads((folder / step_file(step, "post")).read_bytes())
    episode = read_episode(record["user_data"]["episode"])
    lines = [f"Goal: {one_line(episode['goal'])}"]
    lines += (f"{n}. {one_line(outcome_text(one))}" for n, one in enumerate(episode["steps"], 1))
    lines += [*_ending(episode), f"To see each page: stepmill report {folder}"]
    return printable("\n".join(lines))


def _ending(episode: Episode) -> Iterator[str]:
    text = _ENDINGS[episode["ending"] or "max_steps"]
    yield text.format(answer=episode["answer"], count=len(episode["steps"]))
    if episode["reward"] is not None:
        yield f"The site's reward: {episode['reward']:g}"
    if episode["blocked"]:
        yield f"Blocked, since not in allow_origins: {', '.join(episode['blocked'])}"


def _episode(episode: Episode) -> Iterator[Block]:
    yield block("Goal", episode["goal"], "prompt")
    for number, step in enumerate(episode["steps"], 1):
        blocks = list(_page(step["page"]))
        blocks += [block("Thought", step["thought"], "reply")] if step["thought"] else []
        blocks.append(block("Action", outcome_text(step), "error" if step["error"] else "code"))
        if inner := step.get("inner"):
            blocks.append(block("Its calls", "\n".join(map(outcome_text, inner)), "code"))
        yield from (one | {"turn": number} for one in blocks)
    last = [*_page(episode["page"]), block("End", "\n".join(_ending(episode)), "reply")]
    yield from (one | {"turn": len(episode["steps"]) + 1} for one in last)


def _page(page: Page) -> Iterator[Block]:
    if "screenshot" in page:
        yield block("images", page["url"], "media") | {"source": page["screenshot"], "screen": True}
    yield block(f"Page: {page['title']}", page_text(page), "folded")
