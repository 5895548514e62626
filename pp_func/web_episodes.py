"""From browser episodes to training conversations."""

from typing import Annotated, Literal

from pydantic import Field

from pipeline import Drop, Row, per_row
from pipeline.agents.browser.episode import prompts
from pipeline.agents.browser.episode.record import Step, had_effect, read_episode
from pipeline.errors import RowError
from pipeline.records.chat.markers import place
from pipeline.records.chat.model import Chat, Turn
from pipeline.records.export import Export
from pipeline.records.values import as_list
from pipeline.task.markers import Conversation, FieldName
from pp_func import std


@per_row
def keep_ended(row: Row, *, screenshot: bool = True) -> None:
    """Drop an episode that gave up or ran out of steps, and pass any other to the judge.

    If the agent had `vision`, the judge gets the last `screenshot` too.
    """
    episode = read_episode(row.user_data.get("episode"))
    if episode["ending"] == "max_steps":
        raise Drop(f"the agent had no answer after {len(episode['steps'])} steps")
    if episode["ending"] == "infeasible":
        raise Drop("the agent gave up")
    row.query_items = [episode]
    if screenshot and episode.get("vision") and "screenshot" in episode["page"]:
        row.images = [episode["page"]["screenshot"]]


@per_row
def keep_success(row: Row) -> None:
    """Keep an episode that the judge passed, unless the site's own reward says that it failed."""
    row.user_data["verdict"] = row.parsed
    row.history[row.step]["query_items"] = []  # a second copy of the episode
    if not row.parsed["success"]:
        raise Drop("the judge found the goal not reached")
    if (reward := row.user_data["episode"]["reward"]) is not None and reward <= 0:
        raise Drop(f"the judge passed it, but the site's reward is {reward:g}")


@per_row
def export(
    row: Row,
    *,
    file: Annotated[str, Field(pattern=r"^[^./][^/]*\.(jsonl|parquet)$")] = "train.jsonl",
    format: Literal["messages", "sharegpt", "llava"] = "messages",
    screenshots: bool = False,
    chat: Annotated[str | None, FieldName, Conversation] = None,
) -> None:
    """Write a conversation for each step that had an effect.

    With `chat`, the name of the agent's step, this is `std.export`: what the model saw and said.
    Otherwise, and for an episode of format 1 or `screenshots` that the model did not see, the
    prompts are written again from the row's `episode`, and the replies from its actions.
    """
    episode = read_episode(row.user_data.get("episode"))
    steps, vision = episode["steps"], episode.get("vision")  # None: no record of a chat model
    if chat and vision is not None and (vision or not screenshots):
        media_as: Literal["markers"] | None = "markers" if screenshots else None
        std.export(row, file=file, format=format, chat=chat, media_as=media_as)
        return
    if screenshots and "screenshot" not in episode["page"]:
        raise RowError("the episode has no screenshots. Set agent_args.screenshots to true.")
    if any(_is_by_uid(step) for step in steps):
        raise RowError("the episode is from `policy: turn`, whose ids are not in these prompts")
    thoughts = any(step["thought"] for step in steps)
    system = prompts.system(episode, thoughts=thoughts)
    for number, step in enumerate(steps):
        if step["action"] and had_effect(step):
            question = prompts.question(episode, steps[:number], step["page"])
            reply = prompts.reply(
                step["action"], step["thought"] if thoughts else None, step["page"]["tree"]
            )
            media = (
                {"images": as_list(step["page"].get("screenshot"))} if screenshots or vision else {}
            )
            turns = [Turn("system", system), Turn("user", question), Turn("assistant", reply)]
            Export(file, format).conversation(row, Chat(place(turns, media)))


def _is_by_uid(step: Step) -> bool:
    """An action that worked on an element, though not on one of the accessibility tree."""
    named = step["action"] and "bid" in step["action"]["args"]
    return bool(named and not step["error"] and "target" not in step)
