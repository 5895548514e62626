"""From the labels of a sample: the share of good rows in each stratum, and at other thresholds."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from pipeline.records.intervals import wilson
from pipeline.report.page.review.sample import Candidate, Stratum
from pipeline.report.page.series import Series, bins_for

LabelOf = Callable[[Stratum, Candidate], str | None]
_Labelled = list[tuple[Candidate, str]]
_FEW_VALUES, _MAX_TABLES = 12, 6
_PASSES = {">=": operator.le, "<=": operator.ge, "<": operator.gt}  # given threshold, then score


class Share(NamedTuple):
    """The estimated share of good rows among `rows`, with its 95 % interval."""

    rows: int
    good: int
    bad: int
    unsure: int
    share: float | None
    low: float
    high: float


def estimates(strata: list[Stratum], label_of: LabelOf) -> dict[str, Any]:
    """Return what the labels say of the kept rows, each filter, and each score's threshold."""
    labelled = {stratum: list(_unbroken(stratum, label_of)) for stratum in strata}
    shares = [
        {"kind": stratum.kind, "step": stratum.step, **_share(stratum.rows, rows)._asdict()}
        for stratum, rows in labelled.items()
    ]
    names = dict.fromkeys(name for stratum in strata for name, _ in stratum.scores)
    tables: dict[str, dict[str, Any]] = {}
    for table in filter(None, (_thresholds(name, labelled) for name in names)):
        tables.setdefault(repr({**table, "score": ""}), table)  # one score may have two names
    filtered_first = sorted(tables.values(), key=lambda table: not table["step"])
    return {
        "strata": shares,
        "thresholds": filtered_first[:_MAX_TABLES],
        "counted": len({row.key for rows in labelled.values() for row, _ in rows}),
    }


def _unbroken(stratum: Stratum, label_of: LabelOf) -> Iterator[tuple[Candidate, str]]:
    """Labels count only up to the first gap in the sample.

    Those after it come from an earlier run, where the rows that still have them were no random
    choice: they are the unchanged ones, or those that a small filter dropped.
    """
    for row in stratum.sample():
        if (label := label_of(stratum, row)) is None:
            return
        yield row, label


def _share(rows: int, labelled: _Labelled) -> Share:
    counts = Counter(label for _, label in labelled)
    good, bad, unsure = counts["good"], counts["bad"], counts["unsure"]
    if not (decided := good + bad):
        return Share(rows, good, bad, unsure, None, 0, 1)
    share, unseen = good / decided, rows - len(labelled)
    # Drawn without replacement: the interval closes as the sample comes to cover all rows.
    low, high = wilson(share, decided * (rows - 1) / unseen) if unseen > 0 else (share, share)
    # Counts of rows are whole, which matters in a small stratum.
    low, high = math.floor(low * rows + 0.5) / rows, math.ceil(high * rows - 0.5) / rows
    return Share(rows, good, bad, unsure, share, min(low, share), max(high, share))


def _together(parts: list[Share]) -> Share:
    """Join independent estimates by the method of variance estimates recovery (Zou, Donner)."""
    parts = [part for part in parts if part.rows]
    rows, good, bad, unsure = (sum(part[n] for part in parts) for n in range(4))  # type: ignore[misc]
    known = [(part, part.share) for part in parts if part.share is not None]
    if not known:
        return Share(rows, good, bad, unsure, None, 0, 1)
    unknown = rows - sum(part.rows for part, _ in known)
    total = sum(part.rows * share for part, share in known)
    low = total - math.hypot(*(part.rows * (share - part.low) for part, share in known))
    high = total + math.hypot(*(part.rows * (part.high - share) for part, share in known)) + unknown
    return Share(
        rows, good, bad, unsure, None if unknown else total / rows, low / rows, high / rows
    )


class _Group(NamedTuple):
    """Rows with a score: how many have each value, and the labelled ones."""

    series: list[Series]
    labelled: _Labelled

    def share(self, name: str, test: Callable[[float], bool]) -> Share:
        counts = (item for one in self.series for item in one.merged().items())
        rows = sum(count for value, count in counts if test(value))
        return _share(rows, [entry for entry in self.labelled if test(entry[0].scores[name])])


def _group(name: str, stratum: Stratum, labelled: _Labelled, reasons: list[str]) -> _Group:
    rows = [entry for entry in labelled if name in entry[0].scores and entry[0].reason in reasons]
    return _Group([stratum.scores[name, reason] for reason in reasons], rows)


def _filter_on(name: str, strata: list[Stratum]) -> tuple[Stratum, Stratum, list[str], bool] | None:
    """Find the step that drops by a score: all its rows of some reason lie beyond those it passes.

    Return its stratum, that of the rows it passes, those reasons, and whether low values go.
    """
    bases = {s.names: s for s in strata if s.kind != "dropped" and (name, "") in s.scores}
    found = []
    for stratum in (s for s in strata if s.kind == "dropped" and s.names in bases):
        passed = bases[stratum.names].scores[name, ""]
        own = {reason: series for (key, reason), series in stratum.scores.items() if key == name}
        for is_low in (True, False):
            reasons = [
                reason
                for reason, series in own.items()
                if (series.high < passed.low if is_low else series.low > passed.high)
            ]
            if rows := sum(own[reason].merged().total() for reason in reasons):
                found.append((rows, (stratum, bases[stratum.names], reasons, is_low)))
    return max(found, key=operator.itemgetter(0))[1] if found else None


def _thresholds(name: str, labelled: dict[Stratum, _Labelled]) -> dict[str, Any] | None:
    base = next((s for s in labelled if s.kind == "kept" and (name, "") in s.scores), None)
    groups, step, is_low = [], "", True
    if found := _filter_on(name, list(labelled)):
        dropped, base, reasons, is_low = found
        groups, step = [_group(name, dropped, labelled[dropped], reasons)], dropped.step
    if not base:
        return None
    groups.append(_group(name, base, labelled[base], [""]))
    series = [one for group in groups for one in group.series]
    values = sorted({value for one in series for value in one.merged()})
    if len(values) < 2:
        return None
    passed, has_few = base.scores[name, ""], len(values) <= _FEW_VALUES
    sign = ">=" if is_low else "<=" if has_few else "<"
    edges = bins_for(series).edges
    lines = []
    for value in values if has_few else edges[:: math.ceil(len(edges) / _FEW_VALUES)]:
        test = partial(_PASSES[sign], value)
        shares = [group.share(name, test) for group in groups]
        is_current = sum(one.rows for one in shares) == shares[-1].rows == passed.merged().total()
        if (whole := _together(shares)).rows:
            lines.append({"value": value, "current": bool(step) and is_current, **whole._asdict()})
    return {"score": name, "step": step, "sign": sign, "final": base.kind == "kept", "lines": lines}
