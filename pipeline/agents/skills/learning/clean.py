"""An episode without its failed and needless steps, as lines of Python."""

import re
import textwrap

from pipeline.agents.browser.episode.record import Episode, Step
from pipeline.agents.skills.calls import as_python

FEWEST_STEPS = 3
_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')  # of a page, apart from its ids and positions
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def clean(episode: Episode) -> list[str]:
    """Return a line of Python for each step that mattered, with its thought as a comment."""
    steps: list[Step] = []
    for step in episode["steps"]:
        name, place = _name_and_target(step)
        ends = step is episode["steps"][-1] and episode["ending"] != "max_steps"
        if step["error"] or not (step["changed"] or step["notes"] or ends):
            continue
        is_return = name == "go_back" and steps and _only_left_the_page(steps[-1], step)
        if is_return and not _was_read(episode, steps[-1], step):
            steps.pop()
            continue
        if (
            name in ("fill", "select_option")
            and steps
            and _name_and_target(steps[-1]) == (name, place)
        ):
            steps.pop()
        steps.append(step)
    return [as_python(step) + _comment(step["thought"]) for step in steps]


def _name_and_target(step: Step) -> tuple[str, object]:
    if not (action := step["action"]):
        return "", None
    return action["name"], (step["page"]["url"], action["args"].get("bid"))


def _only_left_the_page(step: Step, following: Step) -> bool:
    """Return whether going back undoes a step: true of a link, but not of a form's button."""
    name = _name_and_target(step)[0]
    by_link = name == "goto" or (name == "click" and step.get("target", "").startswith("link"))
    return by_link and step["page"]["url"] != following["page"]["url"]


def _was_read(episode: Episode, step: Step, following: Step) -> bool:
    """Return whether the agent took a number from the page that it went to and left again."""
    if episode["format"] == 1:  # its journal has the request without these steps
        return False
    before, there = (" ".join(_TEXT.findall(each["page"]["tree"])) for each in (step, following))
    said = f"{following['thought']} {episode['answer'] or ''}"
    new = set(_NUMBER.findall(there)) - set(_NUMBER.findall(before))
    return not new.isdisjoint(_NUMBER.findall(said))


def _comment(thought: str) -> str:
    first = re.split(r"(?<=[.!?])\s", thought.strip(), maxsplit=1)[0]
    return f"  # {textwrap.shorten(first, 100, placeholder='...')}" if first else ""
