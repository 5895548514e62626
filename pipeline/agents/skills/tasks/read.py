"""The tasks that `--website`, `--tasks` and `--task_ids` name, checked before anything starts."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from pipeline.agents.browser.episode.origins import allowed_origins
from pipeline.agents.browser.episode.sites import find_site
from pipeline.agents.skills.tasks import webarena
from pipeline.agents.skills.tasks.task import WebTask
from pipeline.errors import ConfigError, RowError, nearest
from pipeline.records.inputs import local_files
from pipeline.records.readers import numbered_rows
from pipeline.records.row import Record
from pipeline.records.values import as_list

MINIWOB = "miniwob"
_MOST_IN_RANGE = 100_000
Found = dict[str, tuple[str, Record]]  # by id: the place, and the row


def read_tasks(website: str, file: str | None, ids: str | None, save_dir: Path) -> list[WebTask]:
    """Return a website's validated tasks: all of them, or those in `ids`, in that order."""
    site = webarena.site_name(website)
    if file is None and site == MINIWOB:
        found = _miniwob(ids)
    elif file is None and site not in webarena.SITES:
        hint = nearest(website, [MINIWOB, *webarena.SITES])
        raise ConfigError(f'No tasks are known for "{website}".{hint} Name a file with --tasks.')
    else:
        found = _in_files(local_files(file or str(webarena.packaged_configs()), save_dir), site)
    if not found:
        raise ConfigError(f'{file or "WebArena"} has no task for the website "{website}".')
    return [checked(*found[name]) for name in (_chosen(ids, found) if ids is not None else found)]


def _miniwob(ids: str | None) -> Found:
    names = [name for part in _parts(ids or "") for name in _expanded(part)]
    if not names or not all(re.fullmatch(r"[^:]+:\d+", name) for name in names):
        raise ConfigError("Name MiniWoB++ tasks with seeds, as in --task_ids enter-text:0-4.")
    found: Found = {}
    for name in names:
        family = name.partition(":")[0]  # also the intent, until the page gives the goal
        row = {"task_id": name, "intent": family, "family": family, "start_url": f"miniwob:{name}"}
        found[name] = "--task_ids", row
    return found


def _in_files(files: list[str], site: str) -> Found:
    found: Found = {}
    for path in map(Path, files):
        for line, row in numbered_rows(path):
            place = f"{path}:{line}"
            if webarena.is_config(row) and site not in as_list(row["sites"]):
                continue
            row = {key: value for key, value in row.items() if value not in ("", None)}
            if "task_id" not in row:
                raise ConfigError(f'{place}: the task lacks "task_id".{_misspelt(row, "task_id")}')
            if isinstance(row["task_id"], float) and row["task_id"].is_integer():
                row["task_id"] = int(row["task_id"])  # as a data frame saves it
            name, folder = str(row["task_id"]).strip(), str(path.parent)
            row["folder"] = "." if webarena.is_config(row) else folder
            if name in found and found[name][1] != row:  # WebArena's folder has each config twice
                raise ConfigError(f"{place}: the task_id {name} is also at {found[name][0]}.")
            found[name] = place, row
    return found


def _misspelt(row: Record, field: str) -> str:
    others = (key for key in row.keys() - WebTask.model_fields.keys() if nearest(key, [field]))
    return next((f' Should "{key}" be "{field}"?' for key in sorted(others)), "")


def _parts(ids: str) -> list[str]:
    return [
        part.strip()
        for part in re.sub(r"(?<=\d) *[-–] *(?=\d)", "-", ids).split(",")
        if part.strip()
    ]


def _expanded(part: str) -> Iterator[str]:
    if not (span := re.fullmatch(r"(.*?)(\d{1,18})-(\d{1,18})", part)):
        yield part
        return
    numbers = range(int(span[2]), int(span[3]) + 1)
    if not 0 < len(numbers) <= _MOST_IN_RANGE:
        raise ConfigError(f"--task_ids: {part} must run upward, over {_MOST_IN_RANGE:,} at most.")
    yield from (f"{span[1]}{number:0{len(span[2])}}" for number in numbers)


def _chosen(ids: str, found: Found) -> list[str]:
    """Return the ids that `--task_ids` names. A range skips gaps in the site's ids."""
    names = []
    for part in _parts(ids) or [ids]:
        some = [part] if part in found else [name for name in _expanded(part) if name in found]
        if not some:
            known = f"{', '.join(list(found)[:20])}{', ...' if len(found) > 20 else '.'}"
            raise ConfigError(f'--task_ids: this website has no task "{part}". It has: {known}')
        names += some
    return list(dict.fromkeys(names))


def checked(place: str, row: Record) -> WebTask:
    """Validate one row as a task. `place` is its file and line, for the error."""
    row = webarena.as_task(row) if webarena.is_config(row) else row
    for field in ("reset", "check"):  # without them, a run would go wrong in silence
        if field not in row and (hint := _misspelt(row, field)):
            raise ConfigError(f"{place}:{hint}")
    try:
        task = WebTask.model_validate(row)
        find_site(task.start_url)
        for origin in task.allow_origins:
            allowed_origins(origin, "each of allow_origins")
    except RowError as error:
        raise ConfigError(f"{place}: {error}") from None
    except ValidationError as error:
        problems = []
        for mistake in error.errors():
            field = ".".join(map(str, mistake["loc"]))
            cause = f"{field}: {mistake['msg'].removeprefix('Value error, ')}."
            if mistake["type"] == "missing":
                cause = f'the task lacks "{field}".{_misspelt(row, field)}'
            problems.append(f"{place}: {cause}")
        raise ConfigError(*problems) from None
    return task
