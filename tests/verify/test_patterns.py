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
