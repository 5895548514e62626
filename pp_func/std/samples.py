"""Functions for a reply that has several items or samples."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from pipeline import Drop, Row, per_group, per_row
from pipeline.errors import RowError, TaskMistake
from pipeline.records.reply import is_refused, is_truncated
from pipeline.records.row import SAMPLED
from pipeline.records.values import as_list, clone
from pipeline.task.markers import FieldName, NewField, adds_fields
from pipeline.task.names import read_field
from pipeline.task.votes import last_match, normalized
from pp_func.replies import read_list


def _choose_sample(row: Row, index: int) -> None:
    entry = row.history[row.step]
    count = len(entry["response"])
    for name in entry.keys() & SAMPLED:
        if isinstance(entry[name], list) and len(entry[name]) == count:
            entry[name] = entry[name][index]


def _usable(row: Row) -> list[bool]:
    """For each sample, whether it is an answer. `samples` also lists refused and unparsed ones."""
    count = len(row.response)
    endings = row.finish_reason if isinstance(row.finish_reason, list) else []
    unusable = {n for n, ending in enumerate(endings) if is_refused(ending)}
    unusable |= {n for n, parsed in enumerate(as_list(row.parsed)) if parsed is None}
    return [n not in unusable for n in range(count)]


def _without_list(row: Row, whole: str | list[Any], *, in_history: bool) -> Row:
    if isinstance(whole, str) and len(whole) == 1:  # Python has one object for all equal ones
        return row
    # A short one may equal another field by chance. A long one is a copy, as `to` makes.
    is_long = len(whole) >= (1000 if isinstance(whole, str) else 32)

    def remove(given: dict[str, Any], copy: dict[str, Any]) -> bool:
        found = False
        for name, value in given.items():
            if value is whole or (is_long and type(value) is type(whole) and value == whole):
                del copy[name]
                found = True
            elif isinstance(value, dict):
                found |= remove(value, copy[name])
        return found

    bare = row.copy()
    remove(row.user_data, bare.user_data)
    for step, entry in row.history.items() if in_history else ():
        if isinstance(entry, dict) and remove(entry, bare.history[step]):
            bare.history[step]["response"] = None
    return bare


def _need_samples(row: Row, purpose: str) -> None:
    if not isinstance(row.response, list):
        raise TaskMistake(
            f"there is one sample, and nothing to {purpose}. Set samples or request_args.n."
        )


@adds_fields()
@per_row
def split(
    row: Row,
    *,
    field: Annotated[str | None, FieldName] = None,
    to: Annotated[str, NewField] = "item",
    keep_list: bool = True,
) -> Iterator[Row]:
    """Make a row of each item of a list, each line of a text, or each sample.

    Args:
        field: The list or text. Default: this step's reply, or its samples.
        to: The field for the item. The item is also the next prompt's `{}`.
        keep_list: With `false`, the rows lack the list and the reply that it stood in, which keeps
            the files small.
    """
    value = read_field(row, field)
    if not isinstance(value, str | list):
        raise RowError(f"a {type(value).__name__} can't be split. Name the `field` with the list.")
    usable = _usable(row) if field is None and isinstance(row.response, list) else None
    parent = row if keep_list else _without_list(row, value, in_history=not usable)
    for index, item in enumerate(read_list(value) if isinstance(value, str) else value):
        if usable and not usable[index]:
            continue
        child = parent.copy()
        if usable:
            _choose_sample(child, index)
        child.user_data[to], child.query_items = item, [item]
        yield child


@adds_fields("votes")
@per_row
def vote(
    row: Row,
    *,
    field: str | None = None,
    pattern: re.Pattern[str] | None = None,
    to: Annotated[str | None, NewField] = None,
    min_share: Annotated[float, Field(ge=0, le=1)] = 0,
) -> None:
    """Take the commonest answer of a step's samples; in a tie, the earliest.

    Its sample becomes the response, and its count is stored as `votes`. Without `field` and
    `pattern`, an answer is what the step's `samples.answer` has read, or else the whole sample.

    Args:
        field: The field of each parsed sample that holds its answer.
        pattern: A regular expression. Its last match is the answer, or that match's first group.
        to: The field for the answer. Default: the step's name.
        min_share: Drop the row if less than this share of its samples give that answer.
    """
    _need_samples(row, "vote on")
    answers = _answers(row, field, pattern)
    ballots = [None if answer is None else normalized(answer) for answer in answers]
    if not (counts := Counter(filter(None, ballots))):
        raise Drop("no sample has an answer")
    winner, votes = counts.most_common(1)[0]
    if votes < min_share * len(answers):
        raise Drop(f"only {votes} of {len(answers)} samples agree")
    index = ballots.index(winner)
    _choose_sample(row, index)
    row.user_data |= {to or row.step: answers[index], "votes": votes}


def _answers(row: Row, field: str | None, pattern: re.Pattern[str] | None) -> list[Any]:
    """Return each sample's answer, or None for one that has no vote."""
    usable, read = _usable(row), row.history[row.step].get("answer")
    if isinstance(read, list) and len(read) == len(usable):
        if not (field or pattern):
            return read
        usable = [
            ok and not is_truncated(e) for ok, e in zip(usable, row.finish_reason, strict=True)
        ]

    def answer(sample: Any) -> Any:
        value = sample.get(field) if field else sample
        return last_match(pattern, str(value)) if pattern else value

    return [answer(s) if ok else None for s, ok in zip(read_field(row, None), usable, strict=True)]


@adds_fields()
@per_row
def best(row: Row, *, to: Annotated[str | None, NewField] = None) -> None:
    """Make the whole sample with the top score the response; in a tie, the earliest.

    The row is kept however low that score is: `keep` drops it.

    Args:
        to: A field in which to store that sample too.
    """
    _need_samples(row, "choose from")
    scores, usable = row.history[row.step].get("score"), _usable(row)
    if not isinstance(scores, list) or len(scores) != len(usable):
        raise TaskMistake("the samples have no scores. Set samples.score, or run a scorer first.")
    if not any(usable):
        raise Drop("no sample has an answer")
    cut = {n for n, ending in enumerate(as_list(row.finish_reason)) if is_truncated(ending)}
    _choose_sample(row, max(range(len(scores)), key=lambda n: (usable[n], n not in cut, scores[n])))
    if to:
        row.user_data[to] = clone(read_field(row, None))


@adds_fields()
@per_group
def gather(rows: list[Row], *, fields: Annotated[dict[str, str], NewField, FieldName]) -> Row:
    """Make one row of the rows of a fan-out, such as those that `split` made.

    It is the first of them, with a list of each named value. Dropped rows are left out.

    Args:
        fields: A mapping from each new field to the value that it lists. `{answers: answer}` stores
            every row's `answer` as `answers`.
    """
    rows[0].user_data |= {
        name: [clone(read_field(row, field)) for row in rows] for name, field in fields.items()
    }
    return rows[0]
