import pickle

import pytest

from pipeline import Row, RowError
from pipeline.task.expression import Expression
from pipeline.task.fan_out import fans_out

DATA = {
    "n": "9",
    "m": "10",
    "code": "007",
    "text": "two words",
    "len": 3,
    "meta": {"lang": "en", "items": [1, 2]},
    "Image URL": "u",
    "trap": "{0.__class__} __import__('os')",
    "both": "field",
}
HISTORY = {
    "judge": {"response": '{"ok": true}', "parsed": {"ok": True, "parts": [{"n": 1}, {"n": 2}]}},
    "ask": {"response": ["A", "B"], "reasoning": "hm"},
    "both": {"response": "step"},
}


def value(text):
    return Expression(text).evaluate(Row(DATA, HISTORY), frozenset({"skipped"}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n < m and n < 10 and 8 < n <= 9.0 and n == 9 and n in [9] and n != 8", True),
        ("code == '7' or n not in (9, 1)", False),
        (
            "[n * 2, n + 1, m - n, n + m, '-' * 2, max(n, m), sum([n, m])]",
            [18, 10, 1, "910", "--", "10", 19],
        ),
        ("len(text.split()) + len", 5),
        ("list(zip(ask, meta.items))", [["A", 1], ["B", 2]]),
        ("[[i, a, b] for i, (a, b) in enumerate(zip(ask, ask), 1)][1]", [2, "B", "B"]),
        ("max(text.split(), key=len)", "words"),
        ("text[:3] + text[-1]", "twos"),
        (
            "[meta.lang, meta['items'][1], meta.items, sorted(meta.keys())[0]]",
            ["en", 2, [1, 2], "items"],
        ),
        ("image_url + user_data['Image URL'] + user_data.get('none', '!')", "uu!"),
        ("[both, user_data.both, history.both]", ["field", "field", "step"]),
        (
            "[judge.parsed.ok, judge.ok, ask[1], ask.reasoning, ask.tool_calls]",
            [True, True, "B", "hm", None],
        ),
        ("[part.n for part in judge.parsed.parts if part.n > 1]", [2]),
        ("sorted(judge.parsed.parts, key=lambda part: -part.n)[0].n", 2),
        ("skipped is None and not skipped.parsed.ok and skipped[0] is None", True),
        ("f'{trap}!'", DATA["trap"] + "!"),
        ("n > 1\n  and m > 1", True),
    ],
)
def test_values(text, expected):
    assert value(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"), [("zip(ask, [1])", "is shorter"), ("enumerate(text)", "not a list")]
)
def test_lists_are_not_cut_short_or_made_of_characters(text, cause):
    with pytest.raises(RowError, match=cause):
        value(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n >", "not a Python expression"),
        ("n = 1", "not a Python expression"),
        ("n) + (m", "not a Python expression"),
        ("judge.ok == true", "write True"),
        ("open('x')", 'no function "open"'),
        ("trap.format(n)", 'method "format"'),
        ("meta.items.append(1)", 'method "append"'),
        ("text.__class__()", "__class__"),
        ("(x := 1)", "not allowed"),
        ("[1 for meta.lang in text]", "plain variables"),
    ],
)
def test_what_is_refused_before_any_row(text, cause):
    with pytest.raises(ValueError, match=cause):
        Expression(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("txet", 'which the row lacks. Did you mean "text"'),
        ("text > 3", r'`text > 3` \(text = "two words"\) failed: TypeError'),
        ("skipped.score > 3", "skipped.score = None"),
        ("text.__class__", 'text has no field "__class__"'),
    ],
)
def test_an_expression_that_raises_is_quoted(text, message):
    with pytest.raises(RowError, match=message):
        value(text)


def test_an_expression_reaches_a_ray_worker():
    sent = pickle.loads(pickle.dumps(Expression("n + 1")))
    assert sent.evaluate(Row(DATA), frozenset()) == 10


def changes(row):
    row.user_data["a"] = 1


def keeps_some(row):
    if row.response or row.parsed:
        yield row


def keeps_the_first_match(row):
    for word in "ab":
        if word in row.response:
            yield row
            return


def lists_some(row):
    return [row] if row.response else []


def once_or_twice(row):
    yield row
    if row.response:
        yield row


def for_each(row):
    for _ in row.response:
        yield row


def one_or_a_list(row):
    return row if row.response else [row.copy(), row.copy()]


@pytest.mark.parametrize("function", [changes, keeps_some, keeps_the_first_match, lists_some])
def test_filters_open_no_group(function):
    assert fans_out(function) is False


@pytest.mark.parametrize("function", [once_or_twice, for_each, one_or_a_list])
def test_a_function_that_can_give_several_rows_always_opens_a_group(function):
    assert fans_out(function) is True
