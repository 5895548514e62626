"""Checks for the files that are computed from a built site: term index, embeddings, checkpoint."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError
from pipeline.records.stored import check_format

CACHED_PAGES = 20_000

log = logging.getLogger("stepmill")


def check_file_format(path: Path, facts: Mapping[str, Any], known: int) -> None:
    """Raise ConfigError unless the metadata shows a Stepmill file in a format that can be read."""
    if "format" not in facts:
        raise ConfigError(
            f"{path} was not written by Stepmill. Move it away, so that it is rebuilt."
        )
    check_format(path, int(facts["format"]), known)


def require_pages(rows: list[int], pages: int, path: Path) -> list[int]:
    """Return the row numbers, or raise ConfigError if the site does not have one of them."""
    if rows and not 0 <= min(rows) <= max(rows) < pages:
        raise ConfigError(
            f"{path}: it names a page that the site does not have. "
            f"For the places, run: stepmill nav check {path.parent}"
        )
    return rows
