"""Rows as a pandas frame or a `datasets` Dataset, with no value rounded and no field left out."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import ConfigError
from pipeline.records.folder import MEDIA_FOLDER
from pipeline.records.readers import is_image
from pipeline.records.row import Record
from pipeline.records.values import as_list

if TYPE_CHECKING:
    import datasets
    import pandas


def _columns(rows: Iterable[Record]) -> dict[str, list[Any]]:
    every = list(rows)
    names = dict.fromkeys(name for row in every for name in row)
    return {name: [row.get(name) for row in every] for name in names}


def to_pandas(rows: Iterable[Record]) -> "pandas.DataFrame":
    """Return a frame with a column for each field that any row has."""
    import pandas

    columns = _columns(rows).items()
    return pandas.DataFrame({name: pandas.Series(v, dtype=_dtype(v)) for name, v in columns})


def _dtype(values: list[Any]) -> Any:
    """Left to itself, pandas makes floats of integers that stand beside anything else."""
    kinds = set(map(type, values))
    if int not in kinds or kinds == {int}:
        return None
    fits = kinds == {int, type(None)} and all(abs(value or 0) < 2**63 for value in values)
    return "Int64" if fits else object


def to_dataset(rows: Iterable[Record], media_folders: list[Path]) -> "datasets.Dataset":
    """Return a Dataset. A column of image files that a run has stored is one of images."""
    import datasets
    import pyarrow

    columns, stored = _columns(rows), {folder / MEDIA_FOLDER for folder in media_folders}
    for name, values in columns.items():
        try:
            pyarrow.array(values)
        except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
            raise ConfigError(
                f'the values of "{name}" don\'t fit one Arrow type ({error}). '
                "Use to_pandas() or rows(), or give the field one type."
            ) from None
    dataset = datasets.Dataset.from_dict(columns)
    for name, values in columns.items():
        items = [item for value in values for item in as_list(value)]
        if items and all(_is_stored_image(item, stored) for item in items):
            is_list = any(isinstance(value, list) for value in values)
            feature = datasets.Sequence(datasets.Image()) if is_list else datasets.Image()
            dataset = dataset.cast_column(name, feature)
    return dataset


def _is_stored_image(value: Any, folders: set[Path]) -> bool:
    return isinstance(value, str) and Path(value).parent in folders and is_image(Path(value))
