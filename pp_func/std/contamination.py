"""The function that drops rows which overlap a benchmark."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from pipeline import Drop, Row, per_row
from pipeline.errors import ConfigError, MissingField, TaskMistake, nearest
from pipeline.records.overlap import WordRuns
from pipeline.records.readers import refuse_bad_line
from pipeline.records.remote import is_remote
from pipeline.records.source import Source
from pipeline.records.values import as_list
from pipeline.task.markers import AskedStep, EmbedStep, FieldName, adds_fields, checked_by
from pipeline.task.names import read_field

Fields = str | list[str] | None
DEFAULT_NEAR = 0.8


class _Benchmark:
    """A benchmark's texts, and where each stands."""

    def __init__(self, location: str, fields: list[str]) -> None:
        self.texts: list[str] = []
        self.places: list[str] = []
        self._runs: dict[int, WordRuns] = {}
        found, known = set[str](), dict[str, None]()
        for file, line, value in Source(location, Path(os.devnull)).values(refuse_bad_line):
            row = Row.from_value(value)
            known |= dict.fromkeys(row.user_data)
            own_id = row.user_data.get("id")
            place = f"{file}:{line}" + (f' (id "{own_id}")' if own_id not in (None, "") else "")
            for field in fields:
                try:
                    text = _text(read_field(row, field))
                except MissingField:
                    continue
                if text.strip():
                    found.add(field)
                    self.texts.append(text)
                    self.places.append(place)
        for field in (field for field in fields if field not in found):
            hint = nearest(field, known.keys() - {field}) or f" It has: {', '.join(known)}."
            raise ConfigError(
                f'no row of {location} has text in "{field}". '
                f"Name the benchmark's field with against_field.{hint if known else ''}"
            )

    def runs(self, length: int) -> WordRuns:
        with _lock:
            if length not in self._runs:
                self._runs[length] = WordRuns(self.texts, length)
            return self._runs[length]


_lock = threading.Lock()
_benchmarks: dict[tuple[str, ...], _Benchmark] = {}


def _benchmark(location: str, fields: list[str]) -> _Benchmark:
    with _lock:
        if (key := (location, *fields)) not in _benchmarks:
            _benchmarks[key] = _Benchmark(location, fields)
        return _benchmarks[key]


def _text(value: Any) -> str:
    return "\n".join(_strings(value))


def _strings(value: Any) -> Iterator[str]:
    """A chat, or a list of choices, counts as its texts one after another."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("role", "from", "type")]
    if isinstance(value, list):
        yield from (text for item in value for text in _strings(item))
    elif value is not None:
        yield str(value)


def _check(
    against: str | list[str],
    field: Fields = None,
    against_field: Fields = None,
    words: int = 8,
    by: str | None = None,
    near: float | None = None,
) -> None:
    if not (fields := as_list(against_field or field)):
        raise ConfigError("name the benchmark's field with against_field.")
    if near and not by:
        raise ConfigError("near needs by, the step with kind: embed whose vectors are compared.")
    if not words and not by:
        raise ConfigError("with words: 0 and no by, it would compare nothing.")
    for location in as_list(against):
        _benchmarks.pop((location, *fields), None)  # it may have changed since an earlier run
        if is_remote(location):
            continue
        if not any(mark in location for mark in "*?[") and not Path(location).expanduser().exists():
            hint = nearest(Path(location).name, (p.name for p in Path(location).parent.glob("*")))
            raise ConfigError(f"the benchmark {location} does not exist.{hint}")
        _benchmark(location, fields)


@per_row
@adds_fields()
@checked_by(_check)
def decontaminate(
    row: Row,
    *,
    against: str | list[str],
    field: Annotated[Fields, FieldName] = None,
    against_field: Fields = None,
    words: Annotated[int, Field(ge=0, strict=True)] = 8,
    by: Annotated[str | None, EmbedStep, AskedStep] = None,
    near: Annotated[float, Field(gt=0, le=1, strict=True)] | None = None,
) -> None:
    """Drop a row that overlaps a benchmark, in its words or by meaning.

    The reason names the benchmark's file, line and `id`.

    Args:
        against: The benchmark, as any input, or a list of them. Local files are read before a model
            loads.
        field: What is compared by words: a field, a chat, or a list of fields. Default: this step's
            reply.
        against_field: The benchmark's field, or a list. Default: `field`.
        words: The length of a shared run of words that drops a row. 0 compares no words.
        by: A step with `kind: embed`, to compare by meaning too.
        near: With `by`, the cosine with a benchmark's text that drops a row. Default: 0.8.
    """
    fields = as_list(against_field or field)
    try:
        benchmarks = [_benchmark(location, fields) for location in as_list(against)]
    except ConfigError as error:  # on the hub, or not on this node of a cluster
        raise TaskMistake(f"the benchmark can't be read: {error}") from None
    names = as_list(field) or ([] if by and row.response is None else [None])
    for text in (_text(read_field(row, name)) for name in names if words):
        for benchmark in benchmarks:
            if found := benchmark.runs(words).find(text):
                number, run = found
                raise Drop(
                    f"it shares {len(run)} words in a row with the benchmark's row "
                    f'{benchmark.places[number]}: "{" ".join(run)}"'
                )
    for benchmark in benchmarks if by else ():
        _drop_if_near(row, benchmark, str(by), near or DEFAULT_NEAR)


def _drop_if_near(row: Row, benchmark: _Benchmark, step: str, near: float) -> None:
    from pipeline.records.vector_index import reaches, unit

    vector = unit(row.vector(step))[0]
    assert row.context and row.context.embed
    cosines = row.context.embed(step, benchmark.texts) @ vector
    if reaches(cosine := float(cosines.max()), near):
        place = benchmark.places[int(cosines.argmax())]
        raise Drop(f"it is near the benchmark's row {place} in meaning (cosine {cosine:.2f})")
