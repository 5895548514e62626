"""Steps written as Python: `click(find("link", "Save"))` works where an element's id would not."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pipeline.agents.browser.episode.action_spec import ActionError, ActionSpec
from pipeline.agents.browser.episode.actions import BUILT_IN
from pipeline.agents.browser.episode.record import ENDINGS, Action, Step, is_bid
from pipeline.agents.browser.episode.tree import Element, parse_tree

READS = ("find", "read_page")
ACTIONS = (*(name for name in BUILT_IN if name not in ENDINGS), *READS)
# A stored library may have a skill with the name of any other action, which it then replaces.
RESERVED = (
    *("click", "fill", "select_option", "hover", "press", "scroll", "goto", "go_back"),
    *("tab_focus", "tab_close", "noop", *READS, *ENDINGS),
)


class Call(NamedTuple):
    """A call that sandboxed code makes, of an action or a skill."""

    name: str
    args: list[Any]
    named: dict[str, Any]


class View(NamedTuple):
    """A whole page, as a skill reads it."""

    text: str
    elements: Mapping[str, Element]
    report: str | None = None  # of the action that led to it
    error: str | None = None  # likewise

    def read(self, call: Call) -> str:
        """Return the result of a call of `find` or `read_page`."""
        try:
            return self.find(*call.args, **call.named) if call.name == "find" else self.text
        except (TypeError, AttributeError):
            raise ActionError("find takes a role, a name and a number") from None

    def find(self, role: str, name: str = "", nth: int = 0) -> str:
        """Return the id of the `nth` element with this role and name.

        If no name is equal, the names that contain it count, in any case.
        """
        names = {bid: each.name for bid, each in self.elements.items() if each.role == role}
        found = [bid for bid in names if names[bid] == name]
        found = found or [bid for bid in names if name.lower() in names[bid].lower()]
        try:
            return found[nth]
        except IndexError:
            raise ActionError(f'the page has {len(found)} of {role} "{name[:80]}"') from None


def named_arguments(call: Call, names: list[str]) -> dict[str, Any]:
    """Return all of a call's arguments by name. `names` are those of the parameters."""
    args = dict(zip(names, call.args, strict=False))
    if len(call.args) > len(names) or args.keys() & call.named.keys():
        raise ActionError(f"the arguments don't fit {call.name}({', '.join(names)})")
    return args | call.named


def as_action(call: Call, actions: Mapping[str, ActionSpec]) -> Action:
    """Turn a call into an action. One that does not exist is left for the session to refuse."""
    spec = actions.get(call.name)
    return {"name": call.name, "args": named_arguments(call, [*spec.parameters]) if spec else {}}


def as_python(step: Step) -> str:
    """Format an episode's step as a Python call, with `find` in place of element ids."""
    assert step["action"]
    name, args, page = step["action"]["name"], dict(step["action"]["args"]), step["page"]
    if name == "goto" and (origin := re.match(r"\w+://[^/]+(?=/)", page["url"])):
        args["url"] = re.sub(f"^{re.escape(origin[0])}(?=/)", "", args["url"])  # a site may move
    words = {
        key: _find_call(step, key, value) if is_bid(key) else _python([value])
        for key, value in args.items()
    }
    required = BUILT_IN[name].tool.parameters["required"] if name in BUILT_IN else []
    if name == "scroll":  # as in the requests that stored journals answer
        required = ["delta_x", "delta_y"]
    plain = [words.pop(key) for key in required] if words.keys() >= {*required} else []
    return f"{name}({', '.join([*plain, *(f'{key}={word}' for key, word in words.items())])})"


def _find_call(step: Step, argument: str, bid: Any) -> str:
    if target := step.get("elements", {}).get(argument):
        role, name, nth = target["role"], target["name"], target["nth"]
    elif str(bid) in (shown := parse_tree(step["page"]["tree"])):  # format 1
        role, name = shown[str(bid)]
        nth = [other for other in shown if shown[other] == shown[str(bid)]].index(str(bid))
    else:
        return _python([bid])
    return f"find({_python([role, name, *([nth] if nth else [])])})"


def _python(values: Iterable[Any]) -> str:
    return ", ".join(
        json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
        for value in values
    )
