"""The scorer for answers that are text or a multiple-choice letter."""

import re
from typing import Annotated

from pipeline import Row, scorer
from pipeline.task.markers import FieldName, adds_fields
from pipeline.task.votes import last_match, normalized, without_emphasis
from pp_func.verify._final_answer import last_boxed, marked_answers
from pp_func.verify._gold import gold_answers

_LETTER = re.compile(r"\(?([A-Za-z])[).]?")
_DECORATION = re.compile(r"[*_`$]|\\text(?:bf)?|\\[()]|[{}]")
# A letter at the start, unless it is the word "A" or "I", or the first of several choices.
_LEADING = re.compile(
    r"(?:(?i:option|choice) )?"
    r"(?:[(\[]([A-Za-z])[)\]]|([A-Za-z])(?=[.):,]?$|[.):]\s)|([A-Z])(?=,| (?:is|because|since|-)\s)"
    r"|([B-HJ-Z])(?=\s))"
    r"(?![.)]?(?:,|,? or|,? and| &) \(?[A-Z]\b)"
)
_NAMED = re.compile(
    r"\(([A-Z])\)|\b(?i:(?:option|choice)(?: is)?|choose|pick|select) ([A-Z])\b|^([A-Z])[.)] ", re.M
)
_REJECTED = re.compile(
    r"(?:\b(?i:option|choice) )?(?:\([A-Z]\)|\b[A-Z]) is "
    r"(?:wrong|incorrect|not (?:correct|right))\b[.,;]?|\b[Nn]ot \([A-Z]\)[.,;]?"
)
_POWER = re.compile("[⁰¹²³⁴-⁹⁻]+")


@adds_fields()
@scorer
def match(
    text: str,
    row: Row,
    *,
    gold: Annotated[str, FieldName],
    pattern: re.Pattern[str] | None = None,
) -> bool:
    """Score 1 if the text equals the gold answer, but for case, spacing and a closing full stop.

    Bold, italics or backticks around the whole text don't count either. If the gold answer is one
    letter, the text is read as the answer to a multiple-choice question.

    Args:
        gold: The field with the right answer, or with a list of right answers.
        pattern: A regular expression. Its last match, or that match's first group, is compared in
            place of the whole text.
    """
    answer = last_match(pattern, text) if pattern else text
    if answer is None:
        return False
    readings = {_comparable(answer), _comparable(without_emphasis(answer))}
    for expected in gold_answers(row, gold):
        if _comparable(expected) in readings:
            return True
        if (letter := _LETTER.fullmatch(expected)) and _chosen_letter(answer) == letter[1].upper():
            return True
    return False


def _comparable(text: str) -> str:
    """Mark powers first, since normalizing makes 102 of 10²."""
    return normalized(_POWER.sub(r"^\g<0>", text))


def _chosen_letter(text: str) -> str | None:
    """Return the one letter that a reply chooses, or None if it names none or several."""
    for marked in filter(None, (last_boxed(text), *marked_answers(text))):
        if letter := _leading_letter(marked):
            return letter
    plain = _REJECTED.sub("", _DECORATION.sub("", text)).strip()
    if len(named := {"".join(groups) for groups in _NAMED.findall(plain)}) > 1:
        return None
    last_line = _LETTER.fullmatch(plain.rpartition("\n")[2].strip())
    return _leading_letter(plain) or (
        last_line[1].upper() if last_line else min(named, default=None)
    )


def _leading_letter(text: str) -> str | None:
    found = _LEADING.match(_DECORATION.sub("", text).strip())
    return found[found.lastindex or 0].upper() if found else None
