"""Finding one's way in the report: labels, search, keys, the address, images and small windows."""

import json

from hypothesis import given
from hypothesis import strategies as st

from pipeline.report.page.reasons import Reason
from tests.report.test_measure import classify
from tests.report.test_page import detail, ids, words
from tests.support.billing import priced
from tests.support.server import completion, error

JUDGE = """
early: {pp_func: {pp_func.std.keep: {where: n != 0}}}
judge:
  model_id_or_path: m
  prompt: "{n}"
  schema: {type: object, properties: {why: {type: string}, score: {type: integer}}}
  pp_func: [pp_func.std.save, {pp_func.std.keep: {field: score, min_score: 3}}]
"""
IN_SIGHT = """mark => {
    const box = mark.getBoundingClientRect();
    return document.elementFromPoint(box.left + 2, box.top + 4) === mark;
}"""


def judged(project, server, *args):
    scores = [50, 1, 2, 3, 4, 5]
    server.script = lambda call: json.dumps(
        {"why": "5 words\n" * 300, "score": scores[int(call.prompt) % 6]}
    )
    project.task(JUDGE)
    project.rows(*({"n": n} for n in range(18)))
    project.run(*args)


def test_reasons_search_keys_and_the_address(project, server, report):
    judged(project, server)
    page = report()
    assert words(page.locator(".tally .what")) == [
        "score 1 or 2 is below 3",
        "`n != 0` (n = 0) is false",
    ]
    assert words(page.locator("#charts figcaption b")) == ["score", "Reply length"]
    for query in ('"score": 5', "“score”: 5", '{"score":5}'):
        page.fill("#search", query)
        assert ids(page) == [5, 11, 17]
        assert page.locator("#detail mark").first.evaluate(IN_SIGHT)
        assert words(page.locator(".item mark")) == ['"score": 5'] * 3
    page.fill("#search", '"n": 1')
    assert ids(page) == [1] and words(page.locator("#detail mark")) == ["1"]

    page.locator(".tally").first.click()
    dropped = [1, 2, 7, 8, 13, 14]
    page.locator(".item").nth(2).click()
    page.get_by_role("link", name="Steps").click()
    page.reload()
    assert ids(page) == dropped and detail(page).startswith("000000000007")
    page.keyboard.press("Escape")
    assert ids(page) == dropped and "No row is open" in detail(page)
    assert page.inner_text(".item:focus .id") == "000000000007"
    page.keyboard.press("Enter")
    assert detail(page).startswith("000000000007")
    page.go_back()
    page.go_back()
    assert ids(page) == dropped and "1 or 2" in page.inner_text("#focus")
    page.go_back()
    assert page.input_value("#search") == '"n": 1' and ids(page) == [1]


@given(st.lists(st.integers(-20, 20).map(lambda n: n / 4), min_size=1))
def test_a_reasons_label_covers_all_its_values(values):
    reason = Reason(f"score {values[0]} is below 9")
    for value in values:
        reason.add(f"score {value} is below 9")
    named = reason.label().removeprefix("score ").removesuffix(" is below 9")
    if len(set(values)) > 3:
        assert named == f"{min(values)} to {max(values)}"
    else:
        assert set(named.replace(" or ", ", ").split(", ")) == set(map(str, values))


def test_a_comparison_counts_a_drop_in_another_step_and_names_the_run(project, server, report):
    judged(project, server, "--save_dir", "before")
    project.task(JUDGE.replace("n != 0", "n > 3"))
    project.run()
    page = report("--compare", "before")
    assert words(page.locator("#changes .tally"))[:3] == [
        "3 Outcome differs in all",
        "2 of these A dropped in early B dropped in judge",
        "1 of these A dropped in early B passed",
    ]
    page.locator("#changes .tally").first.click()
    assert ids(page) == [1, 2, 3]
    page.locator("#changes .tally").nth(1).click()
    assert page.inner_text("#focus") == "A dropped in early, B dropped in judge ×"
    assert words(page.locator(".item"))[0].endswith("A dropped in early B dropped in judge")
    page.locator("#reasons .tally").first.click()
    assert page.inner_text("#focus") == "B: dropped in judge: score 1 or 2 is below 3 ×"
    page.select_option("#step", "A: Ended in early")
    assert ids(page) == [1, 2]


def test_failed_prompts_images_chats_and_a_narrow_window(project, server, report):
    call = {"id": "c", "function": {"name": "add", "arguments": '{"a":2}'}}
    chat = [
        {"role": "user", "content": "2+2?"},
        {"role": "assistant", "reasoning_content": "Easy.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "4"},
    ]
    server.script = lambda call: error(400, "no") if "two" in call.prompt else completion("ok")
    project.image("wide.png", size=(1500, 900))
    project.task(priced(['m: {model_id_or_path: m, prompt: "Say {q}", system: "Be {q}"}']))
    project.rows({"q": "one", "image": "wide.png", "talk": chat}, "two", {"other": 1})
    project.run(code=3)
    page = report()
    assert words(page.locator(".chat")) == [
        'talk User 2+2? Reasoning Call add {"a": 2} Tool result 4'
    ]
    page.click("#detail .zoom")
    assert page.locator("dialog img").evaluate("i => [i.naturalWidth, i.width > 1000]") == [
        1500,
        True,
    ]
    assert page.get_attribute("dialog a", "href") == (project.path / "wide.png").as_uri()
    page.keyboard.press("Escape")
    page.locator("dialog").wait_for(state="detached")
    assert "2+2?" in detail(page)
    assert "System Be two Prompt Say two Failed: HTTP 400: no" in detail(page, "two")
    assert "Prompt template Say {q} Failed" in detail(page, "000002")

    page.set_viewport_size({"width": 400, "height": 700})
    edges = page.locator("#steps td").evaluate_all(
        "a => a.map(c => c.getBoundingClientRect().right)"
    )
    assert max(edges) <= 400 == page.evaluate("document.documentElement.scrollWidth")
    label = "cell => getComputedStyle(cell, '::before').content"
    assert page.locator("#steps td").last.evaluate(label) == '"Cost"'


def test_measures_have_their_interval_and_a_confusion_table(project, server, report):
    classify(project, server)
    page = report()
    assert words(page.locator("#measures .panel").first.locator("p")) == [
        "Accuracy of ask against topic in ask",
        "70.0% 95% interval 39.7% to 89.2%",
        "Over 10 rows. Not counted: 1 failed before it, "
        "2 dropped before it, 1 without a gold value.",
    ]
    assert words(page.locator(".confusion tbody tr"))[-1] == "sport 0 3 5 63%"
