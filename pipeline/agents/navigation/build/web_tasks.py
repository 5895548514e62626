"""A benchmark's queries as tasks for the browser agent, which its last page decides."""

from collections.abc import Iterable
from pathlib import Path

from yarl import URL

from pipeline.agents.navigation.build.writers import Query
from pipeline.records.codec import to_line
from pipeline.records.row import Record

_GOAL = "Go to the page of this site that has the following text, and finish there.\nText: {}"


def write_tasks(path: Path, queries: Iterable[Query], base: str, keys: dict[int, list[str]]) -> int:
    """Write a row for each query, and return their number. `keys` are each page's URL paths."""
    count = 0
    with path.open("wb") as file:
        for query in queries:
            rows = query.paths[0]
            target, *others = (base + key for key in keys[rows[-1]])
            task = {"id": query.id, "start_url": base + keys[0][0]}
            task |= {"goal": _GOAL.format(" ".join(query.query.split())), "target": target}
            file.write(to_line({**task, "also_at": others, "hops": len(rows) - 1}))
            count += 1
    return count


def is_reached(task: Record, url: str) -> bool:
    """Whether this is the address of the task's target, or another that has the same page."""
    addresses = [task["target"], *(task.get("also_at") or ())]
    return URL(url).with_fragment(None) in [URL(each).with_fragment(None) for each in addresses]
