"""The files of a benchmark's folder."""

import re
from pathlib import Path

FORMAT = 1
SPLITS = ("train", "valid", "test")
WIKI, EMBEDDINGS, CRAWL = "wiki.hdf5", "wiki_emb.hdf5", "crawl.sqlite"


def queries_file(folder: Path, hops: int) -> Path:
    """Return the path of the HDF5 file of queries for a hop limit."""
    return folder / f"queries_paths_{hops}hops.hdf5"


def rows_file(folder: Path, hops: int, split: str) -> Path:
    """Return the path of one split's queries as JSON Lines, the input for `stepmill run`."""
    return folder / f"queries_{hops}hops_{split}.jsonl"


def tasks_file(folder: Path, split: str) -> Path:
    """Return the path of one split's tasks for the browser agent."""
    return folder / f"tasks_{split}.jsonl"


def built_hops(folder: Path) -> list[int]:
    """Return the hop limits that have a file of queries, lowest first."""
    names = (re.fullmatch(r"queries_paths_(\d+)hops\.hdf5", file.name) for file in folder.glob("*"))
    return sorted(int(name[1]) for name in names if name)
