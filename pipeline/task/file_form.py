"""Call a decorated function as `f(step_name, input_file, output_file)`, outside the runner."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from pipeline.errors import Drop
from pipeline.records import thinking
from pipeline.records.codec import to_line
from pipeline.records.lineage import Seed
from pipeline.records.readers import read_good_rows
from pipeline.records.row import Row, RowContext
from pipeline.records.source import give_id
from pipeline.records.values import as_list
from pipeline.task.functions import Function


def call_on_files(
    function: Function, step_name: str, input_file: str, output_file: str, **arguments: Any
) -> None:
    """Apply the function to the records of one file, and write those that it gives to another."""
    emitted: list[tuple[str, bytes]] = []
    rows = _read(Path(input_file), step_name, emitted, function)
    with ExitStack() as stack:
        output = stack.enter_context(open(output_file, "wb"))
        beside: dict[str, IO[bytes]] = {}

        def write_emitted() -> None:
            for name, line in emitted:
                if name not in beside:
                    beside[name] = stack.enter_context(Path(output_file).with_name(name).open("wb"))
                beside[name].write(line)
            emitted.clear()

        for row in _apply(replace(function, arguments=arguments), rows):
            thinking.fold(row.history)
            output.write(to_line(row.to_record()))
            write_emitted()
        write_emitted()


def _read(
    path: Path, step: str, emitted: list[tuple[str, bytes]], function: Function
) -> Iterator[Row]:
    for position, value in enumerate(read_good_rows(path)):
        row = Row.from_value(value)
        row.step, row.seed = step, Seed(hashlib.sha256(to_line(row.user_data)).hexdigest())
        on_drop = (lambda *_: None) if function.form == "stream" else None
        row.context = RowContext([Path.cwd()], emitted, on_drop=on_drop)
        give_id(row, position)
        thinking.unfold(row.history)
        yield row


def _apply(function: Function, rows: Iterable[Row]) -> Iterator[Row]:
    if function.form == "stream":
        yield from (row.copy() for row in function.body(rows, **function.arguments))
    elif function.form == "group":
        for _, members in groupby(rows, key=lambda row: row.user_data["id"]):
            with suppress(Drop):
                yield from function.on_group(list(members))
    else:
        for row in rows:
            with suppress(Drop):
                yield from as_list(function.on_row(row))
