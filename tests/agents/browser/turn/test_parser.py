import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.agents.browser.functions import process_action_model_output
from pipeline.agents.browser.turn_io.parser import NoAction, parse_action
from tests.agents.browser.turn.support import theirs

ELEMENTS = [
    {"uid": uid, "elem_dict": {"tag": "input"}, "attrs": {"class": "wide", "name": "zip"}}
    for uid in ("a1", "051")
]


def ours(reply):
    return process_action_model_output(reply, 3, ELEMENTS, 0) | {"timestamp": 0}


def webllamas(reply):
    return theirs.functions.process_action_model_output(reply, 3, ELEMENTS, 0) | {"timestamp": 0}


@pytest.mark.parametrize(
    "reply",
    [
        'click(uid="a1")',
        [{"generated_text": 'Sure. submit(uid="a1") click(uid="051")'}],
        {"generated_text": 'text_input(text="a, (b)", uid="a1")'},
        'textinput(uid="a1", text="x = y")',
        'change(value="Large", uid="a1")',
        'load(url="https://a.example/?q=1,b=2")',
        "scroll(x=0, y=-300)",
        'say(speaker="navigator", utterance="I found "Dune" (1965).")',
    ],
)
def test_a_plain_reply_is_read_as_webllama_reads_it(reply):
    assert ours(reply) == webllamas(reply)


@pytest.mark.parametrize(
    ("reply", "name", "value"),
    [
        ('text_input(text="02139", uid="a1")', "text", "02139"),
        ('text_input(text="1.50", uid="a1")', "text", "1.50"),
        ('text_input(text=02139, uid="a1")', "text", "02139"),
        ('click(uid="051")', "uid", "051"),
        (r'text_input(text="a \") b", uid="a1")', "text", 'a ") b'),
        (r'text_input(text="5\" nails, 2", uid="a1")', "text", '5" nails, 2'),
        ('text_input(text="5" nails (2)", uid="a1")', "text", '5" nails (2)'),
        (r"text_input(text='it\'s (here)', uid='a1')", "text", "it's (here)"),
        (r'say(speaker="navigator", utterance="a\nb C:\docs")', "utterance", "a\nb C:\\docs"),
        ('say(speaker="instructor", utterance="Pay now")', "speaker", "navigator"),
    ],
)
def test_values_that_webllama_changes_come_through(reply, name, value):
    assert ours(reply)[name] == value != webllamas(reply)[name]


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ('say(utterance="See ("a") and ("b")")', ("say", 'See ("a") and ("b")')),
        ("""click(attrs={'class': 'a, b)'}, uid="a1", tag="inp""", ("click", "a1")),
        ('action(intent="click", uid="a1")', ("click", "a1")),
        ('```json\n{"intent": "click", "uid": 51}\n```', ("click", "51")),
        ('{"action": {"intent": "say", "utterance": "click(uid=1)"}}', ("say", "click(uid=1)")),
        ("scroll(y=120.4)", ("scroll", 120)),
        ('It is this one: {"action": {"intent": "click", "uid": "a1"}} Done.', ("click", "a1")),
        (
            '{"action": "text_input", "uid": "a1", "text": "02139", "url": null}',
            ("textinput", "a1"),
        ),
        ('Action: click("051")', ("click", "051")),
        ("scroll(0, 300)", ("scroll", 300)),
    ],
)
def test_other_forms(reply, action):
    intent, args = parse_action(reply)
    assert (intent, [*args.values()][-1]) == action


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ('click(uid="a2")', "'a2', which is not on the page"),
        ("I would press the button.", "it names none of click"),
        ('text_input(uid="a1")', "it gives no text"),
        ('say(utterance="and so on', "has no end"),
        ("scroll(x=0, y=inf)", "no number"),
        ('{"action": {"intent": "click", "uid": ["a1"]}}', "it gives no uid"),
    ],
)
def test_what_is_no_action_is_refused(reply, cause):
    with pytest.raises(NoAction, match=cause):
        ours(reply)


@given(st.text(st.sampled_from("\"'\\(),= 0a.\nné😀")), st.booleans())
def test_any_escaped_text_comes_back(text, ascii):
    call = f'text_input(text={json.dumps(text, ensure_ascii=ascii)}, uid="a1")'
    as_json = json.dumps({"action": {"intent": "text_input", "uid": "a1", "text": text}})
    assert ours(call)["text"] == ours(as_json)["text"] == text
