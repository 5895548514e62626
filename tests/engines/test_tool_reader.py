"""The forms in which models write a call, and the text that only mentions one."""

import json

import pytest

from pipeline.engines.tool_reader import read_calls
from pipeline.records.reply import Choice, tool_call

TEXT = {"type": "string"}
TOOLS = {
    "click": {"bid": TEXT},
    "fill": {"bid": TEXT, "value": TEXT},
    "scroll": {"delta_x": {"type": "integer"}, "delta_y": {"type": "integer"}},
    "go_back": {},
}
DEFINITIONS = [
    {"function": {"name": name, "parameters": {"type": "object", "properties": properties}}}
    for name, properties in TOOLS.items()
]
CLICK, FILL = ("click", {"bid": "2"}), ("fill", {"bid": "1", "value": "it's (a) ``` }"})
VALUE = json.dumps(FILL[1]["value"])


def read(text, **more):
    thought, calls = read_calls(Choice(text, **more), DEFINITIONS)
    return thought, [(call.name, call.arguments) for call in calls]


FORMS = {
    '{"thought": "t", "action": {"click": {"bid": "2"}}}': [CLICK],
    'Sure! {"action": {"click": {"bid": "2"}}} That should open it.': [CLICK],
    'I open it.\n```json\n{"action": "click", "bid": 2}\n```\nThen we will see.': [CLICK],
    '{"action": "click", "bid": "2", "value": null, "url": null}': [CLICK],
    '{"action": {"click": {"bid": "2"}, "fill": null}, "answer": null}': [CLICK],
    '{"name": "click", "arguments": "{\\"bid\\": \\"2\\"}"}': [CLICK],
    '{"tool": "Click", "args": {"element_id": 2}}': [CLICK],
    '{"Thought": "t", "Action": "click", "Action Input": {"bid": "2"}}': [CLICK],
    '{"action": {"name": "click", "args": {"id": "2"}}}': [CLICK],
    '{"action": {"type": "click", "bid": "2"}}': [CLICK],
    '{"type": "function", "function": {"name": "click", "arguments": {"bid": "2"}}}': [CLICK],
    '{"type": "tool_use", "id": "x", "name": "click", "input": {"bid": "2"}}': [CLICK],
    '{"reasoning": "t", "click": {"bid": "2"}}': [CLICK],
    '{"action": {"click": "2"}}': [CLICK],
    '{"action": "click(\'2\')"}': [CLICK],
    "{'action': 'click', 'bid': '2', 'value': None,}": [CLICK],
    'click(bid="2")': [CLICK],
    "click(2)": [CLICK],
    'functions.click({"bid": "2"})': [CLICK],
    "The link's there, so I'll click('2') now.": [CLICK],
    'I could call fill("1", "x"), but no.\n\n`click("2")`': [CLICK],
    'Thought: it is not here.\n**Action:** click(bid="2")': [CLICK],
    'It is not open. Action: click("2")': [CLICK],
    'It is not open, so I will click it:\n```\nclick("2")\n```': [CLICK],
    "In order to go on I click.\n```click('2')```": [CLICK],
    "<think>or fill('1', 'x')?</think>\n<action>\nclick('2')\n</action>": [CLICK],
    "I could not find it here, let me see if this works:\nclick('2')": [CLICK],
    'It is not on this page, or not shown:\n{"click": {"bid": "2"}}': [CLICK],
    "<action>click('2')</action>": [CLICK],
    "<tool_call>click(bid='2')</tool_call>": [CLICK],
    'I open it.\n<function_calls>\n<invoke name="click">\n<parameter name="bid">2</parameter>\n'
    '</invoke>\n<invoke name="go_back"></invoke>\n</function_calls>': [CLICK, ("go_back", {})],
    '<invoke name="click"><parameter name="bid" string="true">2</parameter></invoke>': [CLICK],
    """<invoke name="click"><parameter name='bid'>2</parameter></invoke>""": [CLICK],
    '[TOOL_CALLS] [{"name": "click", "arguments": {"bid": "2"}}]': [CLICK],
    'Thought: t\nAction: click\nAction Input: {"bid": "2"}': [CLICK],
    "Action: click('2')\nObservation: a page\nAction: go_back()": [CLICK],
    f'[{{"fill": {{"bid": "1", "text": {VALUE}}}}}, {{"click": {{"bid": "2"}}}}]': [FILL, CLICK],
    f'{{"actions": [{{"action": "fill", "args": ["1", {VALUE}]}}, "click(2)"]}}': [FILL, CLICK],
    f'[fill(bid="1", value={VALUE}), click(bid="2")]': [FILL, CLICK],
    f'1. fill("1", {VALUE})\n2. click("2")': [FILL, CLICK],
    f'fill("1", {VALUE}); click("2")': [FILL, CLICK],
    f'```python\n# both\nfill("1", value={VALUE})\nclick("2")\n```': [FILL, CLICK],
    '```\n{"click": {"bid": "2"}}\n{"go_back": {}}\n```': [CLICK, ("go_back", {})],
    "fill('1', name)\nclick('2')": [("fill", {}), CLICK],  # and the first is reported
    '{"action": "goBack"}': [("go_back", {})],
    '{"action": {"go_back": null}}': [("go_back", {})],
    "scroll(0, -300)": [("scroll", {"delta_x": 0, "delta_y": -300})],
    '{"action": {"clik": {"bid": "2"}}}': [("clik", {"bid": "2"})],
    '{"observation": "o", "action": "click", "bid": "2", "explanation": "e"}': [CLICK],
    f'{{"action": "fill", "bid": "1", "args": {{"value": {VALUE}}}}}': [FILL],
    f'{{"action": "fill", "bid": "1", "input": {VALUE}}}': [FILL],
    'I would like to see the price:\nclick("2")': [CLICK],
    'The link is called Delivery:\nclick("2")': [CLICK],
    # Calls that are recalled, planned, taken back or written twice.
    'Previous action: go_back()\nAction: click("2")': [CLICK],
    'Last action: go_back()\nIt failed.\nNext action: click("2")': [CLICK],
    'Done so far:\n1. click("7")\n2. go_back()\n\nAction: click("2")': [CLICK],
    'The previous action was:\n```\ngo_back()\n```\nNow:\n```\nclick("2")\n```': [CLICK],
    'Plan:\n1. click("2")\n2. go_back()\n\nAction: click("2")': [CLICK],
    'Action: click("2")\nAfter that, the next step will be:\ngo_back()': [CLICK],
    '{"go_back": {}}\n\nWait, that is the ad.\n{"click": {"bid": "2"}}': [CLICK],
    'click("7")\nLet me do this instead:\nclick("2")': [CLICK],
    'I open it.\nclick("2")\n\n```json\n{"action": {"click": {"bid": "2"}}}\n```': [CLICK],
    'Action: click("2")\n<action>click("2")</action>': [CLICK],
    '<thinking>\ngo_back()\nis of no use.\n</thinking>\nclick("2")': [CLICK],
    # And those that are all meant.
    'click("2")\nclick("2")': [CLICK, CLICK],
    'Action: click("2")\nAction: click("2")': [CLICK, CLICK],
    f'First:\n```\nfill("1", {VALUE})\n```\nThen:\n```\nclick("2")\n```': [FILL, CLICK],
    f'fill("1", {VALUE})\nActually, I must also send it.\nclick("2")': [FILL, CLICK],
    f'The last name:\nfill("1", {VALUE})\nA click instead:\nclick("2")': [FILL, CLICK],
    f'Plan:\n1. fill("1", {VALUE})\n2. click("2")': [FILL, CLICK],
}


@pytest.mark.parametrize("text", FORMS)
def test_a_call_is_read_in_any_usual_form(text):
    assert read(text)[1] == FORMS[text]


@pytest.mark.parametrize(
    "text",
    [
        'The page changed after click("2").',
        'I called click(bid="2"), and the price is 3.',
        "I will not click('2').",
        "I'll either click('2') or go_back().",
        "Should I use `click('2')`?",
        'To press a button, write for example:\n```python\nclick("2")\n```',
        'You can send {"action": "click", "bid": "2"} to press it.',
        "click('2')\nor\ngo_back()",
        "click('2') opens the page.",
        '```python\ndef click(bid): ...\nclick("2")\n```',
        "click(button)",
        "Previous action: click('2')\nThe price is 3.",
        '{"click": 3}',
        '{"scroll": {"top": 3}}',
        "These are the calls that I made:\n- click('2')\n- go_back()",
        "Do not run this:\n```\nclick('2')\n```",
        '{"answer": "done", "log": [{"click": {"bid": "2"}}]}',
        '{"name": "click", "count": 3}',
        '{"action": "buy", "bid": "2"}',
        "[1] and {} and []",
        "{" * 5000,
    ],
    ids=lambda text: text[:40],
)
def test_a_mention_is_not_a_call(text):
    assert read(text) == (text, [])


def test_the_thought_is_what_stands_beside_the_calls():
    assert read('{"thought": "It costs 3.", "action": "go_back"}')[0] == "It costs 3."
    assert read("Thought: It costs 3.\nAction: go_back()")[0] == "It costs 3."
    assert read('{"memory": "It costs 3.", "go_back": {}}')[0] == "It costs 3."
    native = [tool_call("click", {"bid": 2, "value": None}, 0)]
    assert read("It costs 3.", tool_calls=native) == ("It costs 3.", [CLICK])


def test_half_a_list_of_actions_is_not_run():
    assert read('[{"click": {"bid": "2"}}, {"fill": {"bi', finish_reason="length")[1] == []


@pytest.mark.parametrize(
    "inside",
    [
        "<bid>2</bid>",
        '<parameter name="bid">2<parameter name="value">3</parameter>',
        '<parameter name="bid">2</parameter><value>3</value>',
    ],
)
def test_a_tagged_call_never_runs_with_only_some_of_its_arguments(inside):
    [call] = read_calls(Choice(f'<invoke name="fill">{inside}</invoke>'), DEFINITIONS)[1]
    assert call == ("fill", {}, inside)
