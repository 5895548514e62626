"""The patterns of `verify.match`, `std.vote` and `samples.answer`."""

import pytest

from pipeline.task.votes import last_match


@pytest.mark.parametrize(
    "text", ["**Answer:** Köln", "**Answer**: Köln", "So:\n**Answer: Köln**", "Answer: **Köln**"]
)
def test_the_marks_of_bold_text_are_no_part_of_an_answer(text):
    assert last_match(r"Answer:\s*(.+)", text) == "Köln"


@pytest.mark.parametrize("answer", ["x**2 + y**2", "2 ** 3 ** 2", "f(**a, **b)", "**/src/**"])
def test_other_stars_stay(answer):
    assert last_match(r"Answer:\s*(.+)", f"**Answer:** {answer}") == answer


@pytest.mark.parametrize("pattern", [r"\*\*(.+?)\*\*", r"[*]{2}(\w+)"])
def test_a_pattern_may_look_for_the_marks(pattern):
    assert last_match(pattern, "It is **Köln**.") == "Köln"


@pytest.mark.parametrize(
    ("pattern", "text", "answer"),
    [
        (r"<a>(.*)</a>", "**So** <a>Use **this** and **that**</a>", "Use **this** and **that**"),
        (r"Answer: \[(.*)\]", "**Answer:** [4]", "4"),
        (r"Answer: (.*)", "**Answer: 2*3**", "2*3"),
        (r"Answer: (.*)", "**Answer:** **4**.", "4."),
        (r"答案：(.*)", "**答案：**4", "4"),
        (r"(a)|b", "**b**", None),
    ],
)
def test_only_the_marks_around_an_answer_go(pattern, text, answer):
    assert last_match(pattern, text) == answer
