"""The data set card that is written beside a run's exports."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pipeline.records.row import Record

CARD = "README.md"
SPARE_CARD = "README.dataset.md"  # for a folder whose README.md is the user's own
_COUNTS = ("rows_in", "passed", "dropped", "failed", "rows_out")


def dataset_card(run: Record) -> str:
    """Return the card for what `run.json` holds. It is the same for every run of the same rows."""
    import yaml  # only now: `stepmill --help` imports this module

    exports, steps = run["exports"], run["steps"]
    splits: dict[str, dict[str, Any]] = {}
    for file, facts in sorted(exports.items(), key=lambda item: item[1]["split"] == "test"):
        splits.setdefault(facts["dataset"], {})[facts["split"]] = facts.get("paths", file)
    task, source = Path(run["task"]).stem, Path(run["input_file"]).name
    lines = [
        f"---\n{yaml.safe_dump(_metadata(splits), sort_keys=False)}---\n",
        f"# {_plain(task)}\n",
        f"Made with Stepmill from {run['input_rows']:,} input rows ({_plain(source)}). "
        "The terms of the input and of each model below may apply to it.\n",
        "## Files\n",
        *_table(
            ("file", "format", "split", "rows"),
            [(file, e["format"], e["split"], e["rows"]) for file, e in sorted(exports.items())],
        ),
        "## Steps\n",
        *_table(
            ("step", "model", "in", "passed", "dropped", "failed", "out"),
            [(name, s["model"] or "", *(s[key] for key in _COUNTS)) for name, s in steps.items()],
        ),
        "## Loading\n",
        "In this folder:\n",
        "```python\nfrom datasets import load_dataset\n",
    ]
    for name, files in sorted(splits.items()):
        loader = "parquet" if name.endswith(".parquet") else "json"
        lines.append(f'data = load_dataset("{loader}", data_files={json.dumps(files)})')
    return "\n".join([*lines, "```\n"])


def _metadata(splits: dict[str, dict[str, Any]]) -> Record:
    """With this, the hub and `load_dataset(FOLDER)` read the exports and no other file.

    They read all configurations as one type of file, so Parquet is listed only if all are Parquet.
    """
    splits = {name: splits[name] for name in splits if not name.endswith(".parquet")} or splits
    configs = [
        {
            "config_name": re.sub(r"\W", "_", name) if len(splits) > 1 else "default",
            "data_files": [{"split": split, "path": file} for split, file in files.items()],
        }
        for name, files in sorted(splits.items())
    ]
    return {"tags": ["synthetic", "stepmill"], "configs": configs}


def _table(head: tuple[str, ...], rows: Iterable[tuple[Any, ...]]) -> Iterator[str]:
    yield f"| {' | '.join(head)} |\n{'|---' * len(head)}|"
    for row in rows:
        cells = (f"{cell:,}" if isinstance(cell, int) else _plain(cell) for cell in row)
        yield f"| {' | '.join(cells)} |"
    yield ""


def _plain(text: str) -> str:
    """Keep a name from being read as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|&]", r"\\\g<0>", " ".join(text.split()))
