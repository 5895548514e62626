"""A skill that ignores an argument is refused, and one that uses it, however oddly, is not."""

import asyncio

import pytest

from pipeline.agents.browser.episode.action_spec import ActionError
from pipeline.agents.browser.episode.tree import Element, parse_tree
from pipeline.agents.skills.calls import View
from pipeline.agents.skills.learning.other_values import OtherValues
from pipeline.agents.skills.library import read_library

PAGE = """\
[1] searchbox "Search"
[2] link "Kettle, steel"
[3] text "24.90"
[4] link "Toaster"
[5] text "31.00"
[6] text "In stock"
[7] button "Add Kettle or others"\
"""
VIEW = View(PAGE, {bid: Element(*each, bid) for bid, each in parse_tree(PAGE).items()})
EPISODE = {"goal": "What does the Kettle cost?", "answer": "24.90. In stock."}
HELPER = 'def visit(name):\n    """Visit."""\n    click(find("link", name))\n'
KETTLE = {"name": "Kettle"}
READ = 'lines = read_page().split("\\n"); at = [{} in x for x in lines].index(True)\n'


def review(tmp_path, given, body, views=(VIEW,)):
    code = "".join(f"    {line}\n" for line in body.split("\n"))
    (tmp_path / "lib.py").write_text(f'{HELPER}def f({", ".join(given)}):\n    """Do."""\n{code}')
    skills = read_library(tmp_path / "lib.py")
    asyncio.run(OtherValues(skills, ["f"], EPISODE).review(skills["f"], given, [*views]))


@pytest.mark.parametrize(
    ("given", "body", "cause"),
    [
        (KETTLE, 'print(name); goto("/p/1"); return f"opened {name}"', "`name`, it did the same"),
        (KETTLE, 'if name: visit("Toaster")', "did the same"),
        ({"name": "kettle"}, 'fill("1", name); click(find("link", "Kettle, steel"))', "still used"),
        (KETTLE, 'fill("1", name); click(find("button", "Buy Kettle"))', "still used"),
        (KETTLE, 'if name not in read_page(): return\nvisit("kettle")', 'still used "Kettle"'),
        (KETTLE, READ.format('"Kettle"') + "return [name, lines[at + 1]]", "did the same"),
        (KETTLE | {"n": 2}, 'visit(name); fill("1", "2")', "`n`, it did the same"),
        (KETTLE | {"gift": False}, "visit(name)", "`gift`"),
        ({"names": ["Kettle"]}, 'for name in names: visit("Kettle")', "still used"),
        (KETTLE, "visit(name); return 24.90", "other pages, it still returned 24.9"),
        ({}, 'read_page(); return "It is 24.90"', "still returned"),
    ],
)
def test_refused(tmp_path, given, body, cause):
    with pytest.raises(ActionError, match=cause):
        review(tmp_path, given, body)


@pytest.mark.parametrize(
    ("given", "body"),
    [
        (KETTLE, 'visit(name); click(find("button", "Add Kettle or others")); return "done"'),
        (KETTLE, READ.format("name") + "return lines[at + 1]"),
        (KETTLE, 'try: find("link", name); return True\nexcept RuntimeError: return False'),
        (KETTLE, "if name not in read_page(): raise ValueError(name)\ngo_back()"),
        (KETTLE, 'if "Sold out" in read_page(): fill("1", name)'),
        ({}, 'return "Sold out" if "Sold out" in read_page() else "In stock"'),
        ({}, 'try: find("text", "stock"); return "In stock"\nexcept RuntimeError: return "No"'),
        ({"order": "active"}, 'visit("inactive" if order == "inactive" else "active")'),
        ({"kind": "plain", "note": "Hi"}, 'if kind == "gift": fill("1", note)'),
        ({"user": "admin", "word": "admin"}, 'goto("/admin"); fill("1", user); fill("1", word)'),
        (
            {"most": 25.5},
            "return [x for x in read_page().split('\"') if '.' in x and float(x) < most]",
        ),
        (KETTLE, 'return sum(" link " in x and name in x for x in read_page().splitlines())'),
        ({"day": "2026-03-14"}, 'y, m, d = day.split("-"); fill("1", f"{m}/{d}/{y}")'),
        ({"names": ["a", "b"], "note": None}, 'visit(names[-1])\nif note: fill("1", note)'),
    ],
)
def test_kept(tmp_path, given, body):
    assert review(tmp_path, given, body) is None


def test_actions_end_as_the_real_ones_did(tmp_path):
    views = [VIEW, VIEW, VIEW._replace(error="it is the end"), VIEW._replace(report='"24.90"')]
    body = "while True:\n try: scroll(0, 900)\n except RuntimeError: break\n"
    body += "return find_in_page({}).strip('\"')"
    review(tmp_path, KETTLE, body.format("name"), views)
    with pytest.raises(ActionError, match="still used"):
        review(tmp_path, KETTLE, body.format('"Kettle"'), views)
