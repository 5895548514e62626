"""Find the numbered sources that an answer cites, and check that they exist."""

import re
from collections.abc import Iterable

from pipeline.agents.search.result import Result

_CODE = re.compile(r"(`+).+?\1", re.DOTALL)
_NUMBERS = r"(?:(?:source|result)s?:? ?)?[#^]?\d{1,3}(?: ?[-–] ?\d{1,3})?"
_LIST = rf"{_NUMBERS}(?:(?: ?[,;，、]|,? and) ?{_NUMBERS})*"
_PLACE = r"†[^\]】]{0,40}|, pp?\. ?[\d–-]+"  # within the source, as in 【7†L3】 and [7, p. 2]
_MARK = re.compile(rf"(\b\w+)?[\[【［] ?({_LIST})(?:{_PLACE})? ?[\]】］]", re.IGNORECASE)
_RANGE = re.compile(r"(\d+)(?: ?[-–] ?(\d+))?")


def cited(answer: str, sources: list[Result]) -> list[int]:
    """Return the numbers of marks such as [1], [2, 3] and [4-6], in rising order.

    Code is no citation, nor is an expression such as `a[0]` that is copied from a source.
    """
    numbers = set[int]()
    for mark in _MARK.finditer(_CODE.sub(" ", answer)):
        if mark[1] and any(mark[0] in source["text_content"] for source in sources):
            continue
        for first, last in _RANGE.findall(mark[2]):
            numbers |= {int(first), *range(int(first), int(last or first)), int(last or first)}
    return sorted(numbers)


def citation_problem(answer: str, sources: list[Result], listed: Iterable[int] = ()) -> str | None:
    """Say which cited sources do not exist, in words for the model. None if all do.

    `listed` are the numbers that a reply gives beside its answer.
    """
    numbers = [*cited(answer, sources), *listed]
    wrong = [number for number in numbers if not 1 <= number <= len(sources)]
    if not wrong:
        return None
    there = f"the sources are [1] to [{len(sources)}]" if sources else "there are no sources"
    return f"the answer cites [{wrong[0]}], but {there}. Put other brackets in backticks."
