"""Columns that a partitioned data set keeps in the names of its folders."""

import os
from pathlib import Path
from urllib.parse import unquote

from pipeline.records.readers import is_data


def partition_columns(location: str, file: Path) -> dict[str, str | None]:
    """Return the columns that Spark, Hive and Arrow keep in folder names such as `lang=en`."""
    if "=" not in str(file.parent) or not is_data(file):
        return {}
    given = set(Path(os.path.expanduser(location)).parts)  # the user's own path names no column
    pairs = (part.split("=", 1) for part in file.parent.parts if "=" in part and part not in given)
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
