"""Steps written as Python: `click(find("link", "Save"))` works where an element's id would not."""

import ast
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pipeline.agents.browser.episode.actions import BUILT_IN, ActionError, ActionSpec
from pipeline.agents.browser.episode.record import ENDINGS, Action, Step, is_bid
from pipeline.agents.browser.episode.tree import Element, parse_tree
from pipeline.agents.skills.code import BadCode, literal

ACTIONS = (*(name for name in BUILT_IN if name not in ENDINGS), "find", "read_page")
# A stored library may have a skill with the name of any other action, which it then replaces.
RESERVED = (
    *("click", "fill", "select_option", "hover", "press", "scroll", "goto", "go_back"),
    *("tab_focus", "tab_close", "noop", "find", "read_page", *ENDINGS),
)


class Call(NamedTuple):
    """A parsed call of an action or a skill."""

    name: str
    args: list[Any]  # a value may be a Call of `find`
    named: dict[str, Any]


def find(elements: Mapping[str, Element], role: str, name: str = "", nth: int = 0) -> str:
    """Return the id of the `nth` element with this role and name.

    If no name is equal, the names that contain it count, in any case.
    """
    names = {bid: element.name for bid, element in elements.items() if element.role == role}
    found = [bid for bid in names if names[bid] == name]
    found = found or [bid for bid in names if name.lower() in names[bid].lower()]
    try:
        return found[nth]
    except IndexError:
        raise ActionError(f'the page has {len(found)} of {role} "{name[:80]}"') from None


def resolve_find(call: Call, elements: Mapping[str, Element]) -> str:
    """Return the element id that a call of `find` gives on the current page."""
    try:
        return find(elements, *call.args, **call.named)
    except (TypeError, AttributeError):
        raise ActionError("find takes a role, a name and a number") from None


def as_action(
    call: Call, actions: Mapping[str, ActionSpec], elements: Mapping[str, Element]
) -> Action:
    """Turn a call into an action: name its arguments, and resolve each `find` among them."""
    names = list(actions[call.name].parameters) if call.name in actions else []
    args = dict(zip(names, call.args, strict=False))
    if call.name in actions and (len(call.args) > len(names) or args.keys() & call.named.keys()):
        raise ActionError(f"the arguments don't fit {call.name}({', '.join(names)})")
    given = (args | call.named).items()
    values = {
        k: resolve_find(value, elements) if isinstance(value, Call) else value for k, value in given
    }
    return {"name": call.name, "args": values}


def read_call(text: str, node: ast.stmt) -> Call:
    """Return the call that this statement of `text` is."""
    with suppress(ValueError, RecursionError):
        if isinstance(node, ast.Expr):
            return _call(node.value)
    line = text.split("\n")[node.lineno - 1][:100]
    raise BadCode(f"the step `{line}` is not one call with plain values.")


def _call(node: ast.expr) -> Call:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        raise ValueError
    named = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
    return Call(node.func.id, [_value(arg) for arg in node.args], named)


def _value(node: ast.expr) -> Any:
    is_find = isinstance(node, ast.Call) and ast.unparse(node.func) == "find"
    return _call(node) if is_find else literal(node)


def as_python(step: Step) -> str:
    """Format an episode's step as a Python call, with `find` in place of element ids."""
    assert step["action"]
    name, args, page = step["action"]["name"], dict(step["action"]["args"]), step["page"]
    if name == "goto" and (origin := re.match(r"\w+://[^/]+(?=/)", page["url"])):
        args["url"] = re.sub(f"^{re.escape(origin[0])}(?=/)", "", args["url"])  # a site may move
    words = {
        key: _find_call(page["tree"], value) if is_bid(key) else _python([value])
        for key, value in args.items()
    }
    required = BUILT_IN[name].tool.parameters["required"] if name in BUILT_IN else []
    plain = [words.pop(key) for key in required] if words.keys() >= {*required} else []
    return f"{name}({', '.join([*plain, *(f'{key}={word}' for key, word in words.items())])})"


def _find_call(tree: str, bid: Any) -> str:
    shown = parse_tree(tree)
    if str(bid) not in shown or tree.startswith("("):  # its equals above the window are unknown
        return _python([bid])
    nth = [other for other in shown if shown[other] == shown[str(bid)]].index(str(bid))
    return f"find({_python([*shown[str(bid)], *([nth] if nth else [])])})"


def _python(values: Iterable[Any]) -> str:
    return ", ".join(
        json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
        for value in values
    )
