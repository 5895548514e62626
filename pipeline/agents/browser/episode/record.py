"""An episode as JSON. With the same pages and replies, it is the same in every run."""

import json
from typing import Any, Literal, NotRequired, TypedDict, cast

from pipeline.errors import RowError
from pipeline.records.stored import check_format

FORMAT = 2  # format 1 lacks the fields that are marked below, and is read as it is
ENDINGS = ("send_msg_to_user", "report_infeasible")
Ending = Literal["answered", "infeasible", "finished", "max_steps"]  # finished: the site said so


class Action(TypedDict):
    """A call of a browser action, by name and arguments."""

    name: str
    args: dict[str, Any]


class Page(TypedDict):
    """What the agent observed of a page."""

    url: str
    title: str
    tree: str  # lines like: [3] button "Search"
    tabs: NotRequired[list[str]]  # when several are open
    screenshot: NotRequired[str]  # a JPEG: a data URL, and in a row a path under the run folder


class Target(TypedDict):
    """An element as it is found again on a later visit, when its id may differ."""

    role: str
    name: str
    nth: int  # among those of the whole page with this role and name, from 0


class Outcome(TypedDict):
    """An action and its result."""

    action: Action | None  # None: the reply named no action
    error: str | None
    changed: bool  # the page, a tab, a scroll position, or what the mouse or keyboard holds
    notes: list[str]  # dialogs, new tabs, and what an added action returned
    target: NotRequired[str]  # the element that `bid` named, as in: button "Search"
    elements: NotRequired[dict[str, Target]]  # by the argument that named each; from format 2
    inner: NotRequired[list["Outcome"]]  # the calls that an added action made


class Step(Outcome):
    """One step of an episode: the page, the policy's thought, the action and its result."""

    page: Page  # before the action
    thought: str
    replayed: bool  # to verify a skill; no policy chose it


class Episode(TypedDict):
    """The whole record of an episode, as a row stores it."""

    format: int
    goal: str
    start_url: str
    actions: list[str]  # a line for each that was on offer
    advice: str
    steps: list[Step]
    page: Page  # the latest
    ending: Ending | None  # None while it runs
    answer: str | None
    reward: float | None  # the site's own. No policy or judge is shown it
    blocked: list[str]  # the origins that pages requested and were refused
    vision: NotRequired[bool]  # from format 2: whether the model saw the screenshots
    max_memory: NotRequired[int]  # from format 2: characters of earlier thoughts in a prompt


def action(name: str, /, **args: Any) -> Action:
    """Make an `Action`."""
    return {"name": name, "args": args}


def is_bid(parameter: str) -> bool:
    """Return whether a parameter with this name takes an element's id."""
    return parameter == "bid" or parameter.endswith("_bid")


def had_effect(outcome: Outcome) -> bool:
    """Return whether an action did anything: changed the page, told something, or answered."""
    if outcome["error"] or not outcome["action"]:
        return False
    return bool(outcome["changed"] or outcome["notes"] or outcome["action"]["name"] in ENDINGS)


def as_call(action: Action | None) -> str:
    """Format an action as a call, as in `fill(bid="3", value="tea")`."""
    if action is None:
        return "(no action)"
    args = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in action["args"].items())
    return f"{action['name']}({', '.join(args)})"


def read_episode(value: Any) -> Episode:
    """Return a stored value as an episode, or raise RowError if it is none."""
    version = value.get("format") if isinstance(value, dict) else None
    if isinstance(version, int):
        check_format("the episode", version, FORMAT, RowError)
    if version not in (1, FORMAT) or Episode.__required_keys__ - value.keys():
        raise RowError("this is no episode. A step with `agent: browser` stores one as `episode`.")
    return cast(Episode, value)
