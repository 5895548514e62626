"""Guess which parts of a row are a judge's verdict, and so would give away whether it was kept."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from pipeline.records.row import Record
from pipeline.report.page.review.content import Part
from pipeline.report.page.values import entry_of
from pipeline.task.expression_values import as_number

_JUDGE = re.compile(
    r"judg|(?<![a-z])(grad(e|ing)|rat(e|ing)|scor(e|ing)|criti[cq]|verif|check|filter"
    r"|assess|evaluat|validat)"
)
_EXPLAINS = re.compile(
    r"reason|rationale|expla|justif|feedback|critique|comment|analysis|thought|think|why"
)
_ANSWERS = re.compile(r"answer|result|solution")
_BY_KEEP = re.compile(r'score -?[\d.]+ is (below|above)|the verdict is|the reply is "')
_YES_OR_NO = re.compile(r"\W*(yes|no|true|false)\W*", re.IGNORECASE)
_SHORT, _MOST = 20, 0.8


class Verdicts:
    """Looks at some rows of a run. `names` are the steps and parts that should be hidden."""

    def __init__(
        self,
        rows: list[tuple[Record, list[Part]]],
        reasons: dict[str, set[str]],
        steps: list[str],
        inputs: set[str],
    ) -> None:
        """`reasons` are those for which each step dropped rows."""
        self._rows, self._reasons, self._inputs = rows, reasons, inputs
        self._by_name: defaultdict[str, list[tuple[Record, Part]]] = defaultdict(list)
        for record, parts in rows:
            for part in parts:
                self._by_name[part.name].append((record, part))
        replying = dict.fromkeys(part.step for _, parts in rows for part in parts if part.step)
        self._judges = {step for step in replying if self._is_judge(step)}
        if len(self._judges) == len(replying):  # with no filter after them, labels are the product
            last_filter = max(map(steps.index, reasons), default=-1)
            self._judges -= {step for step in steps[last_filter + 1 :] if "judg" not in step}
        self.known = {*self._by_name, *replying}
        self.names = self._judges | set(filter(self._is_verdict, self._by_name))

    def is_named_in_reasons(self, name: str) -> bool:
        """Whether the reason for some drop mentions this field."""
        word = re.compile(rf"(?<!\w){re.escape(name.rpartition('.')[2])}(?!\w)")
        return any(word.search(text) for texts in self._reasons.values() for text in texts)

    def _is_judge(self, step: str) -> bool:
        if _JUDGE.search(step.lower()) or any(map(_BY_KEEP.match, self._reasons.get(step, ()))):
            return True
        records = [record for record, _ in self._rows if step in record["history"]]
        if any("score" in entry_of(record, step) for record in records):
            return False  # a scorer has judged its reply
        replies = {str(entry_of(record, step).get("response")) for record in records}
        has_few_replies = len(replies) <= min(10, len(records) / 4) and all(map(_is_short, replies))
        return has_few_replies or _mostly(lambda record: _has_verdict(record, step), records)

    def _is_verdict(self, name: str) -> bool:
        found = self._by_name[name]
        kind, step = found[0][1].kind, found[0][1].step
        if kind not in ("field", "parsed") or step in self._judges:
            return False
        values = [part.value for _, part in found]
        if name in self._inputs:
            return _mostly(is_numeric, map(as_number, values)) and self.is_named_in_reasons(name)
        if _mostly(is_numeric, values):
            return not _ANSWERS.search(name.rpartition(".")[2].lower())
        if _mostly(_is_short, values) and len(set(map(str, values))) <= min(10, len(values) / 4):
            return self.is_named_in_reasons(name) or _mostly(self._quotes_judge, found)
        return _mostly(self._quotes_judge, found)

    def _quotes_judge(self, found: tuple[Record, Part]) -> bool:
        record, part = found
        steps = {
            step
            for step in record["history"]
            if str(part.value).strip() in str(entry_of(record, step).get("response"))
        }
        return bool(steps) and steps <= self._judges


def is_numeric(value: Any) -> bool:
    """Whether a value is a number or a truth value, or a list or mapping of nothing else."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return bool(items) and all(isinstance(item, int | float) for item in items)
    return isinstance(value, int | float)


def _is_short(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= _SHORT


def _has_verdict(record: Record, step: str) -> bool:
    entry = entry_of(record, step)
    if isinstance(parsed := entry.get("parsed"), dict):
        rest = {key: value for key, value in parsed.items() if not _EXPLAINS.search(key.lower())}
        return bool(rest) and all(
            not _ANSWERS.search(key.lower())
            and (is_numeric(value) or (_is_short(value) and " " not in value))
            for key, value in rest.items()
        )
    is_scored = is_numeric(record["user_data"].get(step))  # as `std.keep` leaves it
    return (
        is_scored
        or "probabilities" in entry
        or bool(_YES_OR_NO.fullmatch(str(entry.get("response"))))
    )


def _mostly(test: Callable[[Any], bool], items: Iterable[Any]) -> bool:
    results = list(map(test, items))
    return bool(results) and sum(results) >= _MOST * len(results)
