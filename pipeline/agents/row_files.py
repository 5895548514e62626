"""Read the files of rows that the agents' commands take, and the results of an `eval` run."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.records.folder import step_file
from pipeline.records.readers import numbered_rows, read_good_rows
from pipeline.records.row import Record, is_record


def read_labelled(
    path: Path, limit: int | None, check: Callable[[Record], None], shape: str
) -> Iterator[Record]:
    """Yield the rows of an `eval` command's input, each validated by `check`.

    `check` raises ConfigError, to which the file and line are added. `shape` describes a valid row,
    for the message about an empty file.
    """
    line = 0
    for line, row in islice(numbered_rows(path), limit):
        try:
            check(row := row["user_data"] if is_record(row) else row)
        except ConfigError as error:
            raise ConfigError(f"{path}:{line}: {error}") from None
        yield row
    if not line:
        raise ConfigError(f"{path}: there are no rows. {shape}")


def read_results(folder: Path, step: str) -> Iterator[tuple[Record, bool]]:
    """Yield each row of a one-step run, and whether it passed."""
    for kind in ("post", "failed"):
        path = folder / step_file(step, kind)
        for record in read_good_rows(path) if path.exists() else ():
            yield record["user_data"], kind == "post"
