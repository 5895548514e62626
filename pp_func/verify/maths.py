"""The scorer for mathematical answers."""

import functools
import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated

from pipeline import Row, RowError, scorer
from pipeline.errors import need_extras
from pipeline.sandbox.workers import call_in_worker
from pipeline.task.markers import FieldName, adds_fields, checked_by
from pp_func.verify._final_answer import last_boxed, marked_answers
from pp_func.verify._gold import gold_answers

CPU_SECONDS = 3
_PROSE_CHARACTERS = 1000  # of a solution with no marked answer, only the end is read
_SCRIPT = Path(__file__).with_name("_math_verify.py")
_QUANTITY = re.compile(
    r"(?P<sign>-?)(?:\\?[$€£¥₹] ?)?"
    r"(?P<number>-?(?:[1-9]\d{0,2}(?:,\d{3}){1,20}|\d{1,60})(?:\.\d{1,60})?(?:/[1-9]\d{0,60})?)"
    r"(?P<unit>(?: (?!pi\b|squared|cubed|factorial|percent|or\b)[^\W\d_]{2}(?:[^\W\d_]|[/'-])*)*)"
)
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_WORD = re.compile(
    r"(?<![\\A-Za-z])(?!sqrt|sin|cos|tan|log|exp)[A-Za-z]{3,}|\b(?:is|so|or|of|to)\b"
)
_TEXT_COMMAND = re.compile(r"\\(?:text|textbf|mathrm|mbox|begin|end)\s*\{([^{}]*)\}")
_DELIMITED = re.compile(r"\$.*\$|\\[(\[]", re.DOTALL)
_ALTERNATIVES = re.compile(r"(?<=\d),? (?:or|and) (?=-?\d)")
# Math-Verify takes these for units at the end of a formula, and would read 2t as 2.
_LAST_VARIABLE = re.compile(r"[\d}\s](?:[cdot]|ab|bc|by|st)[\s$]*$")
_VARIABLE = re.compile(r"(?<![\\A-Za-z])(?!(?<=\d )[ghlms]$)[a-z](?![A-Za-z])")
_LAST_UNIT = re.compile(r"(?<=[\w})])\s*\\(?:text|mbox)\{[^{}]*\}(?:\^\d)?(?=\}$)")
_MINUS = re.compile(r"−|(?<![\w)])–(?=\$?\d)")
_FIRST_STEP = re.compile(r"(?is)[*# ]*(?:1[.)] .*\n[*# ]*2[.)] |(?:step 1|first,|let)\b.*\n.*\d)")
_CALCULATION = re.compile(r"(?im)^(?!.*(?:check|verif)).*\d *[-+*/x\u00d7] *\$?\d.*=")


@adds_fields()
@scorer
@checked_by(lambda **_: need_extras("checking mathematics", "math"))
def math(text: str, row: Row, *, gold: Annotated[str, FieldName]) -> bool:
    """Score 1 if the final answer equals the gold answer as mathematics. Needs the extra `math`.

    Args:
        gold: The field with the right answer, or with a list of right answers.
    """
    answer = _final_answer(text)
    for expected in gold_answers(row, gold):
        if (equal := _equal(_final_answer(expected), answer)) is None:
            raise RowError(f'the gold answer "{expected[:80]}" can\'t be read as mathematics')
        if equal:
            return True
    return False


def _final_answer(text: str) -> str:
    """Return the answer alone in a box, or else prose in which Math-Verify is to find it."""
    text = _MINUS.sub("-", text).replace("{,}", ",").strip()
    if boxed := last_boxed(text):
        return _boxed(boxed)
    for marked in marked_answers(text):
        if marked and _starts_working(marked, rest := text.rpartition(marked)[2]):
            text = rest
            break
        if bare := _bare(marked):
            return _boxed(bare)
        if re.search(r"[\d\\$]", marked):
            return f"Answer: {marked}"
    bare = _bare(text) if len(text) < _PROSE_CHARACTERS else None
    return _boxed(bare) if bare else text[-_PROSE_CHARACTERS:].replace("**", "")


def _starts_working(line: str, rest: str) -> bool:
    """Whether "Answer:" heads a solution of several lines, and not its result."""
    rest = rest[:_PROSE_CHARACTERS]
    return bool(_FIRST_STEP.match(line + rest)) or all(map(_CALCULATION.search, (line, rest)))


def _has_variables(gold: str, answer: str) -> bool:
    """Whether letters at the end of these answers are variables, and not units."""
    gold, answer = (_TEXT_COMMAND.sub("", _unboxed(side) or side) for side in (gold, answer))
    if _WORD.search(gold):
        return False
    return bool(_VARIABLE.search(gold) or any(map(_LAST_VARIABLE.search, (gold, answer))))


def _boxed(answer: str) -> str:
    return f"\\boxed{{{answer}}}"


def _unboxed(answer: str) -> str:
    return answer.removeprefix("\\boxed{").removesuffix("}") if answer.endswith("}") else ""


def _without_unit(answer: str) -> str:
    match = _quantity(_unboxed(answer))
    return _boxed(match["sign"] + match["number"].replace(",", "")) if match else answer


def _bare(text: str) -> str | None:
    """Return text that is an answer and nothing else, without emphasis or a full stop."""
    text = _ALTERNATIVES.sub(", ", text.strip(" *.!。"))
    if _values(text):
        return text
    if "\n" in text or _DELIMITED.search(text) or _WORD.search(_TEXT_COMMAND.sub("", text)):
        return None
    text = re.sub(r"\bsqrt\(([^()]*)\)", r"\\sqrt{\1}", text) if "\\" not in text else text
    return re.sub(r"(?<![\\A-Za-z])pi\b", r"\\pi", text).replace("**", "^")


def _quantity(text: str) -> re.Match[str] | None:
    words = _TEXT_COMMAND.sub(lambda m: f" {m[1]}" if len(m[1].strip()) > 1 else m[0], text)
    return _QUANTITY.fullmatch(" ".join(words.replace("\\ ", " ").split()))


def _values(text: str) -> set[Fraction]:
    """Read a plain number. "2 million" may answer "how many" or "how many million"."""
    if not (match := _quantity(text)):
        return set()
    numerator, _, denominator = match["number"].replace(",", "").partition("/")
    value = Fraction(numerator) / int(denominator or 1) * (-1 if match["sign"] else 1)
    return {value, value * _SCALES.get(next(iter(match["unit"].lower().split()), ""), 1)}


@functools.lru_cache(4096)
def _equal(gold: str, answer: str) -> bool | None:
    golds, answers = (_values(_unboxed(side)) for side in (gold, answer))
    if golds and answers:
        if max(golds, key=abs) in answers or max(answers, key=abs) in golds:
            return True
        # Whole numbers need no algebra. Decimals do: 0.333333 is 1/3.
        if all(value.denominator == 1 for value in golds | answers):
            return False
    gold, answer = _without_unit(gold), _without_unit(answer)
    if has_variables := _has_variables(gold, answer):
        gold, answer = _LAST_UNIT.sub("", gold), _LAST_UNIT.sub("", answer)
    try:
        equal: bool | None = call_in_worker(_SCRIPT, [gold, answer, not has_variables], CPU_SECONDS)
    except TimeoutError:
        return False
    return equal
