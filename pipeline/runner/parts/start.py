"""Start a run in parts, and write the run folder's own files when it ends.

Only a process that is alone in the folder changes its journal, which all parts read. The first
shard to start therefore prepares the folder for all, and the last to end concludes the run.
"""

import logging
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.engines.plan import Plan, make_plan
from pipeline.errors import ConfigError, RunError
from pipeline.records import batches
from pipeline.records.codec import short_hash
from pipeline.records.folder import keep_inputs, read_run, stamp, write_run
from pipeline.records.journal import ReadOnlyJournal
from pipeline.records.parts import (
    MERGED,
    PARTS,
    index_folder,
    locked,
    parts_in_use,
    refuse_if_in_use,
)
from pipeline.records.run_folder import RunFolder
from pipeline.runner.cache.namespaces import assign_namespaces
from pipeline.runner.cache.opening import begin_fresh, compare_with_last_run, end_run
from pipeline.runner.check.parts import part_notes
from pipeline.runner.parts.cluster import Cluster
from pipeline.runner.parts.cut import Cut, scan_here
from pipeline.runner.parts.driver import MakeExecutor, PartsRun
from pipeline.runner.parts.host import PartHost
from pipeline.runner.parts.marks import Mark, read_mark, read_marks, retire, take_replies
from pipeline.runner.parts.state import PartsState, moved_parts, own_parts
from pipeline.runner.parts.totals import Report, as_skipped, gather
from pipeline.runner.run import OnProgress, explain_stop
from pipeline.task.fields import check_fields
from pipeline.task.task import Task

log = logging.getLogger("stepmill")


def run_in_parts(task: Task, on_progress: OnProgress) -> Report:
    """Run a task that has `base_config.parts`, and return what its `run.json` holds."""
    with ExitStack() as stack:
        try:
            return _Command(task, stack).run(on_progress)
        except OSError as error:
            raise explain_stop(error, task, {"save_dir": task.save_dir}) from None


class _Command:
    _state: PartsState

    def __init__(self, task: Task, stack: ExitStack) -> None:
        self._task, self._path, self._shard = task, task.save_dir, task.options.shard
        self._cluster = Cluster(task.options.ray, stack) if task.options.ray else None
        self._make_executor: MakeExecutor | None = None  # on Ray, only if a part must run
        self._notes: dict[str, Any] = {}

    def run(self, on_progress: OnProgress) -> Report:
        path, holder = self._path, "{}-of-{}".format(*self._shard or (0, 1))
        self._refuse()
        with ExitStack() as running:
            with locked(path, None):
                refuse_if_in_use(path, holder if self._shard else "*")
                if parts_in_use(path):
                    self._join()
                elif merged := self._prepare():
                    return merged
                save: OnProgress = (lambda _: None) if self._shard else partial(write_run, path)
                run = PartsRun(self._state, self._make_executor, save)
                save(run.report())
                running.enter_context(locked(path, holder))
            run.execute(on_progress)
            with locked(path, None):
                running.close()
                try:
                    report = self._conclude(run.report())
                except (OSError, RunError):
                    if not run.error:  # else the same full disk, say, has stopped the run
                        raise
        if run.error:
            raise run.error
        return report

    def _refuse(self) -> None:
        if (self._path / batches.NAME).exists():
            raise ConfigError(
                f"{self._path} has open batches, whose replies a run in parts would buy again. "
                "First finish that run, without base_config.parts."
            )
        ours = (self._path / PARTS).resolve()
        for folder in {Path(file).parent for file in self._task.source.files}:
            if folder.resolve().is_relative_to(ours):
                raise ConfigError(
                    f"{folder}: the input is in {self._path / PARTS}, which this run writes. "
                    "Use another --save_dir."
                )

    def _cut(self) -> tuple[Task, Cut]:
        task, index = self._task, index_folder(self._path)
        index.mkdir(exist_ok=True)
        scan_all = self._cluster.scan if self._cluster else scan_here
        cut = Cut(task.source, task.base.parts or "", index, scan_all)
        return check_fields(task, cut.summary), cut

    def _open_folder(self) -> "closing[RunFolder]":
        return closing(RunFolder(self._path, [step.name for step in self._task.steps]))

    def _prepare(self) -> Report | None:
        """Check all that can be checked, and then change the folder, unless its merge holds."""
        with self._open_folder() as folder, folder.journal.explaining_errors():
            journal, names = folder.journal, [step.name for step in self._task.steps]
            keep_inputs(self._path, self._task.source.files_inside(), names, journal.files())
            task, cut = self._cut()
            task, notes = assign_namespaces(task, journal)
            plan = None if self._cluster else make_plan(task)
            journal.write_notes(notes)
            if own_parts(task, cut.parts):  # a shard without any may start after all others end
                begin_fresh(task, cut.summary.rows, journal)
            state = self._state = PartsState(task, cut, journal)
            state.find_finished(marks := read_marks(self._path))
            self._plan(plan)
            if merged := self._merged_run(folder):
                return as_skipped(merged, state.blank)
            if cut.parts[0].name not in state.finished:
                self._notes = compare_with_last_run(task, journal)

            folder.keep_larger_run(cut.summary.rows, task.options.target)
            folder.clear()
            folder.has_started = True
            folder.save_run(self._first_report())
            changed, gone = moved_parts(task, cut, marks)
            take_replies([self._path / PARTS / name for name in changed], journal)
            retire(self._path, gone, journal)
        waiting = []
        for part in (part for part in cut.parts if part.name not in state.finished):
            mark = marks.get(part.name)
            # Shards tell by the marks which parts are finished, so none may be out of date.
            is_stale = bool(self._shard) and not state.holds(part, mark)
            if mark and (is_stale or part.name in changed):
                Mark(task.base.parts or "", part.piece.digest).write(state.folder(part))
            if is_stale or not (self._shard and mark and mark.run and mark.run["status"] == "done"):
                waiting.append(part)
        cut.remove_unused(cut.parts if task.options.target else waiting)
        return None

    def _merged_run(self, folder: RunFolder) -> Report | None:
        """Return the last `run.json`, if its files are the merge of the parts that this run has."""
        state, written = self._state, folder.journal.files()
        if state.unfinished or self._shard or state.task.options.target:
            return None
        with suppress(ConfigError, OSError):
            last = read_run(self._path)
            is_intact = all(written.get(n) == stamp(self._path / n) for n in last["files"])
            if is_intact and last.get(MERGED) == list(state.keys) and not last["target"]:
                return last
        return None

    def _join(self) -> None:
        """As `_prepare`, for a shard that starts while others run."""
        with closing(ReadOnlyJournal(self._path)) as journal, journal.explaining_errors():
            task, cut = self._cut()
            task, _ = assign_namespaces(task, journal)
            state = self._state = PartsState(task, cut, journal)
        theirs = read_run(self._path).get("before_shards", {}).get("digest")
        if theirs != self._digest() or (task.options.fresh and not state.is_fresh):
            raise RunError(
                f"{self._path} is in use by a run with another task, input, --fresh or number of "
                "shards. Wait for that run, or start all shards with one command."
            )
        state.find_finished(read_marks(self._path))
        self._plan(None if self._cluster else make_plan(task))

    def _plan(self, plan: Plan | None) -> None:
        """Choose the executor, and have the rows ready for it."""
        state = self._state
        log.info("%s", state.describe())
        if plan:
            self._make_executor = partial(PartHost, state.task, plan, state.roots)
        elif self._cluster and (state.unfinished or state.task.options.target):
            plan, self._make_executor = self._cluster.prepare(state)
        for note in part_notes(state.task, plan) if plan and state.unfinished else ():
            log.info("%s", note)
        if not state.task.options.target:
            state.cut.restore_copies(state.unfinished)

    def _digest(self) -> str:
        return short_hash([list(self._state.keys.items()), self._shard and self._shard.of])

    def _first_report(self) -> Report:
        blank, names = self._state.blank, list(self._state.keys)
        report = blank | {"parts": [], "parts_left": len(names)}
        before = blank | {"parts": names, "digest": self._digest()}
        before.pop("budget", None)  # each shard has its own
        return report | {"before_shards": before} if self._shard else report

    def _conclude(self, own: Report) -> Report:
        """Save the totals of all parts, and return those of this command's."""
        whole, state = own, self._state
        if self._shard:
            for name, run in state.finished.items():
                self._forget_purchases(name, run)
            before = self._first_report()["before_shards"]
            whole = gather(self._path, before) | {"before_shards": before}
            del whole["digest"]
            own |= {"shard": {"whole_rows": state.cut.summary.rows}}
            if parts_in_use(self._path):
                whole["status"] = "running"
        if not whole["status"].startswith("done"):
            write_run(self._path, whole)
            return own
        whole.pop("before_shards", None)
        with self._open_folder() as folder, folder.journal.explaining_errors():
            folder.clear()
            folder.describe_exports(self._with_paths(whole))
            folder.save_run(whole)
            rows = state.cut.summary.rows
            end_run(state.task, rows, whole["status"], self._notes, folder.journal)
        return own

    def _forget_purchases(self, name: str, run: Report) -> None:
        """The shards' totals come from the marks, and a skipped part has bought nothing."""
        skipped, folder = as_skipped(run, self._state.blank), self._path / PARTS / name
        if skipped != run and (mark := read_mark(folder)):
            mark._replace(run=skipped).write(folder)

    def _with_paths(self, whole: Report) -> Report:
        """Give each export its `paths`, by which `datasets` finds this run's parts and no other."""
        exports = whole.get("exports", {})
        found = {folder.name for folder in (self._path / PARTS).glob("[!.]*")}
        for file, facts in exports.items():
            paths = [f"{PARTS}/*/{file}"]
            if found - set(whole["parts"]):
                own = (f"{PARTS}/{name}/{file}" for name in whole["parts"])
                paths = [path for path in own if (self._path / path).exists()]
            exports[file] = facts | {"paths": paths}
        return dict(exports)
