"""What a run gives a program: the dict of `run.json`, and its rows."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pipeline.errors import ConfigError, StepmillError, nearest
from pipeline.records.folder import MEDIA_FOLDER, OUTCOMES, RUN_FILE, read_run, stamp, step_file
from pipeline.records.parts import result_folders
from pipeline.records.row import Record
from pipeline.records.run_files import open_run_file, plain_name
from pipeline.report import notebook, tables
from pipeline.report.flow import REASON_FIELD, blocks_around, flow_of, is_copy
from pipeline.report.preview import show_preview
from pipeline.report.summary import summarise

if TYPE_CHECKING:
    import datasets
    import pandas

Outcome = Literal["passed", "dropped", "failed"]
_KINDS = {outcome: kind for kind, outcome in OUTCOMES.items()}
_STORED_MEDIA = re.compile(rf"{MEDIA_FOLDER}/[0-9a-f]{{32}}\.\w+")
_SHOWN_ROWS = 5


class Result(dict[str, Any]):
    """What `run.json` holds, with methods that read the run's rows from its `folder`."""

    def __init__(self, run: dict[str, Any], folder: Path) -> None:
        super().__init__(run)
        self.folder = folder.absolute()
        self._stamp = self._current_stamp()

    def rows(self, step: str | None = None, outcome: Outcome = "passed") -> Iterator[Record]:
        """Yield each row's fields, with each step's response under the step's name.

        Without `step`, these are the rows that passed the last step, or that were dropped or failed
        in any. Those also have `step`, and `reason` or `error`.
        """
        return self._read(self._steps_to_read(step, outcome), _KINDS[outcome], is_all=step is None)

    def to_pandas(self, step: str | None = None, outcome: Outcome = "passed") -> "pandas.DataFrame":
        """Return `rows` as a pandas frame."""
        return tables.to_pandas(self.rows(step, outcome))

    def to_dataset(
        self, step: str | None = None, outcome: Outcome = "passed"
    ) -> "datasets.Dataset":
        """Return `rows` as a `datasets` Dataset. Images that stood in the input are images."""
        return tables.to_dataset(self.rows(step, outcome), self._media_folders())

    def _current_stamp(self) -> str | None:
        with suppress(OSError):
            return stamp(self.folder / RUN_FILE)
        return None

    def _steps_to_read(self, step: str | None, outcome: str) -> list[str]:
        steps = list(self["steps"])
        if outcome not in _KINDS:
            raise ConfigError(f'outcome is one of {", ".join(_KINDS)}, not "{outcome}".')
        if step is not None and step not in steps:
            hint = nearest(str(step), steps) or f" It has: {', '.join(steps)}."
            raise ConfigError(f'the run has no step "{step}".{hint}')
        if not self["status"].startswith("done"):
            raise ConfigError(
                f"{self.folder}: the run is not done (its status is {self['status']}), "
                "so rows are missing. Let it finish, or run the task again."
            )
        if outcome != "passed":
            return steps if step is None else [step]
        if step_file(step := step or steps[-1], "post") not in map(plain_name, self["files"]):
            raise ConfigError(
                f'the rows that passed "{step}" were not kept, since step_files is "last".'
            )
        return [step]

    def _read(self, steps: list[str], kind: str, *, is_all: bool) -> Iterator[Record]:
        from pipeline.records.python_values import restore_types  # slow to import

        media = self._media_folders()
        for step in steps:
            optional = dict.fromkeys(self._may_be_skipped(step))
            for record in self._records(step_file(step, kind)):
                why = record.get(REASON_FIELD.get(kind, ""))
                if is_all and is_copy(self, step, why):
                    continue
                row = {name: _located(value, media) for name, value in record["user_data"].items()}
                restore_types(row, self.get("input_types", ()))
                entries = (item for item in record["history"].items() if isinstance(item[1], dict))
                responses = {name: entry.get("response") for name, entry in entries}
                _add(row, optional | responses, "history")
                if kind in REASON_FIELD:
                    _add(row, {"step": step, REASON_FIELD[kind]: why}, "run")
                yield row

    def _records(self, name: str) -> Iterator[Record]:
        if self._current_stamp() != self._stamp:
            raise ConfigError(
                f"{self.folder} no longer holds this run. Give each run its own save_dir, "
                "or read the later one with stepmill.load."
            )
        for folder in result_folders(self.folder, self):
            run = self if folder == self.folder else read_run(folder)
            try:
                if name in map(plain_name, run["files"]) or not run["status"].startswith("done"):
                    with open_run_file(folder / name) as lines:
                        yield from map(json.loads, lines)
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", "it is damaged")
                raise ConfigError(f"{folder / name}: {cause}. Run the task again.") from None

    def _may_be_skipped(self, last: str) -> Iterator[str]:
        """The model steps up to this one that a row may have gone by."""
        for name, step in self["steps"].items():
            around = (name, *blocks_around(self, name))
            if step["model"] and any("when" in flow_of(self, each) for each in around):
                yield name
            if name == last:
                return

    def _media_folders(self) -> list[Path]:
        return [self.folder, *map(Path, self["media_roots"])]

    def _repr_html_(self) -> str:
        parts = [notebook.text_block(summarise(self, Path(self["save_dir"])))]
        with suppress(StepmillError):  # the run is not done, or its files are gone
            if rows := list(islice(self.rows(), _SHOWN_ROWS)):
                *_, last = self["steps"].values()
                caption = f"<p>{len(rows)} of {int(last['rows_out']):,} rows:</p>"
                parts += [caption, notebook.row_table(rows)]
        return notebook.page(*parts)


class Preview(Result):
    """The result of a preview. As text, it is what `stepmill preview` prints."""

    def __init__(self, run: dict[str, Any], folder: Path) -> None:
        super().__init__(run, folder)
        self._text = show_preview(run)

    def __str__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return notebook.page(notebook.text_block(self._text))


def _add(row: Record, values: Record, source: str) -> None:
    """A row's own field keeps its name, as in a template. The other value becomes `SOURCE.NAME`."""
    for name, value in values.items():
        row[f"{source}.{name}" if name in row else name] = value


def _located(value: Any, folders: list[Path]) -> Any:
    """Give media that the run has stored their whole path, which holds in any other run."""
    if isinstance(value, list):
        return [_located(item, folders) for item in value]
    if isinstance(value, str) and _STORED_MEDIA.fullmatch(value):
        return next((str(f / value) for f in folders if (f / value).is_file()), value)
    return value
