"""Read answers from samples, compare them, and say when a vote is settled."""

import functools
import json
import math
import re
import unicodedata
from typing import Any

_EMPHASIZED = re.compile(r"(\*{1,3}|`)([^*`]+)\1[.。]?")
# Bold text, and not the stars of `x**2`, `f(**a, **b)` or `**/src/**`.
_BOLD = re.compile(
    r"(?<![^\s(])\*\*(?![\s/*])((?:[^*\n]|\*(?!\*))+)(?<!\s)\*\*(?:(?<=[:：]\*\*)|(?![^\s.,:;!?)。]))"
)
_LITERAL_STAR = re.compile(r"\\\*|(?<!\\)\[[^\]]*\*")


def normalized(value: Any) -> str:
    """Text that is equal for values which differ only in case, spacing or a closing full stop."""
    text = (
        value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
    )
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。")


def without_emphasis(text: str) -> str:
    """Return a text without its bold marks, or the Markdown marks around the whole of it."""
    found = _EMPHASIZED.fullmatch(text.strip())
    return found[2] if found else _BOLD.sub(r"\1", text)


def last_match(pattern: re.Pattern[str] | str, text: str) -> str | None:
    """Return the last match of a pattern (its first group, if it has any), or None.

    The marks of bold text, as in `**Answer:** 4`, are passed over unless the pattern names a star.
    Those of a bold part inside the answer stay.
    """
    bold = [] if _LITERAL_STAR.search(re.compile(pattern).pattern) else [*_BOLD.finditer(text)]
    plain = _BOLD.sub(r"\1", text) if bold else text
    if not (matches := [*re.finditer(pattern, plain)]):
        return None
    group = 1 if matches[-1].re.groups else 0
    answer, (start, end) = matches[-1][group], matches[-1].span(group)
    for number, found in reversed([*enumerate(bold)]):
        first = found.start() - 4 * number - start  # in the answer; each earlier pair took 4 marks
        last = first + len(found[1])
        if 0 <= first < last <= end - start and (answer[:first] + answer[last:]).strip(" \n.。"):
            answer = answer[:first] + found[0] + answer[last:]
    return answer


@functools.lru_cache(4096)
def is_settled(leading: int, second: int, confidence: float) -> bool:
    """Whether the leading answer is this likely to be the commoner one (Aggarwal et al. 2023)."""
    trials = leading + second + 1
    overturned = sum(math.comb(trials, k) for k in range(second + 1)) / 2**trials
    return bool(1 - overturned >= confidence)
