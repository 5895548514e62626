"""Playwright's accessibility snapshot, as the few lines that a model needs."""

import bisect
import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from pipeline.agents.browser.episode.record import Target

FIELDS = {"textbox", "searchbox", "spinbutton", "slider", "combobox"}
_WRAPPERS = {"generic", "paragraph", "rowgroup", "list", "listitem", "group", "main"}
_STATES = ("checked", "selected", "expanded", "pressed", "disabled")
_LONGEST = 600  # characters of text on a line
# A line ends with the text, or else after an option, after a word, or anywhere.
_PIECE = re.compile(r".{1,600}\Z|.{300,597} \| |.{1,599} |.{600}", re.DOTALL)
_LINE = re.compile(r'^ *\[(\d+)\] (\S+)(?: ("(?:[^"\\]|\\.)*"))?', re.MULTILINE)
_MARK = re.compile("\u2063([\\d.]+)\u2063")  # by prepare.js
_Node = dict[str, Any]


class Element(NamedTuple):
    """An element that an action can target."""

    role: str
    name: str
    ref: str  # Playwright's
    options: tuple[str, ...] = ()  # of a select
    format: str = ""  # of the value of a date field and the like
    scrolls: bool = False

    def __str__(self) -> str:
        return f"{self.role} {_quoted(self.name[:80])}" if self.name else self.role


class _Box(NamedTuple):
    left: float = 0  # from the viewport's
    top: float = 0
    height: float = 0
    ref: str = ""  # of its element


class Line(NamedTuple):
    """A line of the tree, and where its text is on the page."""

    text: str
    top: float
    ref: str  # the element that holds the text
    share: float = 0  # how far down that element
    bid: str | None = None
    is_spare: bool = False  # it is shown only if there is room


class Tree:
    """A page's accessibility tree as lines of text, with an id for each element.

    `hints` are those of prepare.js. `ids` numbers one document's elements as they first appear. So
    a number stays with its element, and a page gets the same numbers however it was reached.
    """

    def __init__(self, nodes: list[Any], hints: dict[str, _Node], ids: dict[str, str]) -> None:
        self._ids = ids
        self.elements: dict[str, Element] = {}
        if hints:
            _attach(nodes, hints)
        self._lines = list(self._walk(nodes, "", _Box(), _Box()))
        self.whole = "\n".join(line.text for line in self._lines)

    def target(self, bid: str) -> Target:
        """Return an element by role and name."""
        role, name = self.elements[bid][:2]
        equal = [other for other, element in self.elements.items() if element[:2] == (role, name)]
        return {"role": role, "name": name, "nth": equal.index(bid)}

    def find(self, text: str) -> list[tuple[Line, str]]:
        """Return each line on which the text begins, in any case, with the words around it."""
        plain = [_plain(_LINE.sub(r"\3", line.text)) + " " for line in self._lines]
        starts, whole, found = [0, *accumulate(map(len, plain))], "".join(plain), {}
        wanted = re.escape(_plain(json.dumps(text, ensure_ascii=False)))
        for match in re.finditer(wanted, whole, re.IGNORECASE) if wanted else ():
            if (n := bisect.bisect(starts, match.start()) - 1) not in found:
                end = starts[bisect.bisect_left(starts, match.end())]
                words = whole[max(starts[n], match.start() - 80) : min(end, match.end() + 120)]
                found[n] = self._lines[n], f'"{words.strip()}"'
        return list(found.values())

    def window(self, room: int) -> tuple[str, list[str]]:
        """Return at most `room` characters of the tree, and the ids in them.

        Of a longer page, lines are taken from the viewport's top downward. They are chosen by
        position, since fixed headers and columns break the document order.
        """
        lines, kept = self._lines, set()
        for n in sorted(range(len(lines)), key=lambda n: _priority(lines[n])):
            if (room := room - len(lines[n].text) - 1) < -1:
                break
            kept.add(n)
        shown = [lines[n] for n in sorted(kept)]
        rest = [line for n, line in enumerate(lines) if n not in kept and not line.is_spare]
        above = sum(line.top < 0 for line in rest)
        below = len(rest) - above
        text = [f"({above} lines above: scroll up)"] if above else []
        text += [line.text for line in shown]
        text += [f"({below} lines below: scroll down)"] if below else []
        return "\n".join(text), [line.bid for line in shown if line.bid]

    def _walk(
        self, nodes: list[Any], indent: str, box: _Box, frame: _Box, owner: str = ""
    ) -> Iterator[Line]:
        """`box` is the parent's, and `frame` that of the frame around it."""
        names = {owner, *(node.get("name") for node in nodes if isinstance(node, dict))}
        for node in nodes:
            if isinstance(node, str):
                if node not in names:  # else it is a label, and stands on its element's line
                    yield from _pieces(node, indent, box)
                continue
            if ref := node.get("ref"):  # what has none has no box either
                at = node["box"]
                box = _Box(frame.left + at["x"], frame.top + at["y"], at["height"], ref)
            hint, children = node.get("hint", {}), node.get("children", [])
            role, name = hint.get("role", node["role"]), node.get("name", "")
            text, clickable = hint.get("text", node.get("text", "")), node.get("cursor")
            inner = box if role == "iframe" else frame
            scrolled, height = hint.get("content", (0, box.height))
            content = box._replace(top=box.top - scrolled, height=height)
            if role in _WRAPPERS:
                if not (clickable or hint) and (node.get("ariaHidden") or not (name or text)):
                    yield from self._walk(children, indent, box, inner)
                    continue
                role = "pane" if hint and (children or not text) else "text"
                role = "clickable" if clickable or "icon" in hint else role
            if role not in FIELDS and role != "pre" and not name:
                name, text = text, ""
            options = [child for child in children if _is_option(child)]
            labels = tuple(map(_label, options))
            first, *more = list(_pieces(name, indent + " ", content)) or [
                Line("", box.top, box.ref)
            ]
            words = [role, first.text.lstrip()]
            if role == "pre":
                more += _pieces(text, indent + " ", content, by_line=True)
            elif text := text or ", ".join(_label(o) for o in options if o.get("selected")):
                value, *further = _pieces(text, indent + " ", content)
                words.append(f"value={value.text.lstrip()}")
                more += further
            elif node.get("placeholder"):
                words.append(f"placeholder={_quoted(node['placeholder'])}")
            if listed := list(_pieces(" | ".join(labels), indent + " ", box)):
                words.append(f"options={listed[0].text.lstrip()}")
                words += [f"({len(labels)} in all; find_in_page searches them)"] * bool(listed[1:])
                more += [line._replace(share=0, is_spare=True) for line in listed[1:]]
            words += _details(node, role, name, box)
            bid = None
            if ref:
                bid = self._ids.setdefault(ref, str(len(self._ids) + 1))
                scrolls = role == "iframe" or "scrolled" in hint
                self.elements[bid] = Element(
                    role, name, ref, labels, hint.get("format", ""), scrolls
                )
                words.insert(0, f"[{bid}]")
            top = max(0, box.top) if scrolled and box.top + box.height > 0 else first.top
            yield Line(indent + " ".join(filter(None, words)), top, box.ref, bid=bid)
            yield from more
            rest = [child for child in children if not _is_option(child)]
            if "text" in hint:
                rest = list(_controls(rest))
            yield from self._walk(rest, indent + " ", content, inner, name)


def prompt_text(message: str, default: str) -> str:
    """Return what stands in place of the tree while a `prompt()` dialog blocks the page."""
    return f"dialog {_quoted(message)} value={_quoted(default)}\n(Use answer_dialog.)"


def parse_tree(tree: str) -> dict[str, tuple[str, str]]:
    """Return the role and name of each element in a tree's text, by id."""
    return {bid: (role, json.loads(name or '""')) for bid, role, name in _LINE.findall(tree)}


def bid_of_label(bid: Any) -> Any:
    """Return the id in a label such as `Find [4]`. Any other value is returned as it is."""
    numbers = re.findall(r"\[(\d+)\]", str(bid))
    return numbers[-1] if numbers else bid


def _attach(nodes: list[Any], hints: dict[str, _Node]) -> None:
    """Replace each mark by its hint. Children go first: a parent's name may quote theirs."""
    for node in (node for node in nodes if isinstance(node, dict)):
        _attach(node.get("children", []), hints)
        for field in node.keys() & {"name", "placeholder"}:
            for key in hints.keys() & _MARK.findall(node[field]):
                node["hint"] = hints.pop(key)
            node[field] = _MARK.sub("", node[field]).strip()


def _controls(nodes: list[Any]) -> Iterator[_Node]:
    """Yield the links and the like among nodes whose text is already shown."""
    for node in (node for node in nodes if isinstance(node, dict)):
        is_control = node.get("cursor") or node["role"] in ("link", "button", "checkbox", *FIELDS)
        yield from [node] if is_control else _controls(node.get("children", []))


def _priority(line: Line) -> tuple[bool, bool, float]:
    return line.is_spare, line.top < 0, 0 if line.is_spare else abs(line.top)


def _pieces(text: str, indent: str, box: _Box, *, by_line: bool = False) -> Iterator[Line]:
    """Split a long text into lines spread over its box, so that scrolling reaches them all."""
    rows = text.splitlines() if by_line else [text] if text else []
    for number, row in enumerate(rows):
        size = len(row) or 1
        for start, stop in [piece.span() for piece in _PIECE.finditer(row)] or [(0, 1)]:
            share, end = ((number + at / size) / len(rows) for at in (start, stop))
            top, bottom = box.top + box.height * share, box.top + box.height * end
            yield Line(
                indent + _quoted(row[start:stop]), 0 if top < 0 < bottom else top, box.ref, share
            )


def _is_option(node: Any) -> bool:
    """Return whether a node is an option of a closed select, which can't be clicked."""
    return isinstance(node, dict) and node["role"] == "option" and "ref" not in node


def _label(option: dict[str, Any]) -> str:
    return str(option.get("name", ""))


def _details(node: _Node, role: str, name: str, box: _Box) -> Iterator[str]:
    hint = node.get("hint", {})
    if node.get("url") and not any(map(str.isalnum, name)):  # an icon, perhaps a font's glyph
        yield f"url={_quoted(node['url'][:200])}"
    for key in "icon", "format", "scrolled":
        if hint.get(key):
            yield f"{key}={_quoted(hint[key][:100])}"
    if (hint.get("placed") or role == "slider") and "box" in node:
        yield f"x={box.left} y={box.top} width={node['box']['width']} height={box.height}"
    yield hint.get("state", "")
    if node.get("active") and role in FIELDS:
        yield "focused"
    for state in _STATES:
        if node.get(state):
            yield "mixed" if node[state] == "mixed" else state


def _plain(line: str) -> str:
    return " ".join(re.sub(r'\\[nt]|\\?"', " ", line).split())


def _quoted(text: str) -> str:
    """Quote text as JSON, so that a page's text can't pass for a line of the tree."""
    return json.dumps(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…", ensure_ascii=False)
