"""Turn the steps of a task into operations, and cut these into segments."""

from collections.abc import Iterator
from itertools import groupby

from pipeline import plugins
from pipeline.engines.plan import Phase
from pipeline.errors import ConfigError, explain
from pipeline.runner.compiler.segments import Barrier, Segment
from pipeline.runner.ops.bookkeeping import DropTruncated, Enter, Leave, StoreReply, Write
from pipeline.runner.ops.cascade import CascadeOp, SampleOp, SmallModelOp
from pipeline.runner.ops.control import Branch, Condition, Loop
from pipeline.runner.ops.functions import GroupOp, MapOp
from pipeline.runner.ops.labels import LabelOp
from pipeline.runner.ops.measure import MeasureOp
from pipeline.runner.rows.tree import Op
from pipeline.runner.stats.recorder import StepFiles
from pipeline.task.functions import measure_names
from pipeline.task.task import Step, Task


def compile_task(task: Task, phases: list[Phase]) -> list[Segment]:
    """Return the task's segments. The driver and each Ray worker compile the same ones."""
    files, starts = StepFiles(task), {phase.first_step: phase for phase in phases[1:]}
    segments = [Segment(0)]
    for step in task.top_level:
        if step.name in starts:
            segments.append(Segment(len(segments), starts[step.name]))
        ops = _step_ops(step, files, is_conditional=False)
        if task.options.target and step is task.steps[-1]:
            ops.insert(-1, Barrier(step.name, None))
        if step.spec.cascade:
            entering = 2 if step.when else 1  # `Enter` and `Condition` say which rows take part
            segments[-1].ops += _without_barriers(ops[:entering])
            segments.append(Segment(len(segments), ops=[SampleOp(step)], cascade=step))
            segments.append(Segment(len(segments)))
            ops = ops[entering:]
        leave, inner = ops[-1], [inner.name for inner in step.walk()]
        assert isinstance(leave, Leave)
        own = (names.get(name) for names in (files.mid, files.post) for name in inner)
        segments[-1].steps += inner
        segments[-1].files += [name for name in own if name and name not in leave.files]
        for op in ops:
            if isinstance(op, Barrier):
                segments[-1].barrier = op
                segments.append(Segment(len(segments), steps=[step.name]))
            else:
                segments[-1].ops.append(op)
        segments[-1].files += leave.files
    segments[-1].is_last = True
    return segments


def _step_ops(step: Step, files: StepFiles, *, is_conditional: bool) -> list[Op | Barrier]:
    """Return all that a row goes through in a step or block, from `Enter` to `Leave`."""
    is_conditional = is_conditional or bool(step.when or step.spec.repeat)
    body = list(_body(step, files, is_conditional))
    if step.spec.repeat:
        body = [Loop(step, _without_barriers(body))]
    if step.when:
        body = [Condition(step.when), *_in_branches(body)]
    written: tuple[str, ...] = (files.post[step.name],) if step.name in files.post else ()
    if body and isinstance(last := body[-1], Write):  # the row is unchanged, so encode it once
        body, written = body[:-1], (last.file, *written)
    return [Enter(step), *body, Leave(written)]


def _body(step: Step, files: StepFiles, is_conditional: bool) -> Iterator[Op | Barrier]:
    """Yield one round of a step or block."""
    for member in step.members:
        yield from _step_ops(member, files, is_conditional=is_conditional)
    if step.operation or step.model:
        yield _own_op(step)
        if step.name in files.mid:
            yield Write(files.mid[step.name])
        if step.spec.on_truncated == "drop":
            yield DropTruncated(step)
        if step.spec.to:
            yield StoreReply(step.spec.to)
    measures = measure_names(step.name, step.functions)
    for function in step.functions:
        if function in measures:
            yield MeasureOp(measures[function], function)
        elif function.form == "row":
            yield MapOp(function)
        elif function.form == "group":
            yield GroupOp(function, is_conditional)
        else:
            yield Barrier(step.name, function)


def _own_op(step: Step) -> Op:
    kind = step.operation or plugins.load("operations", "agent" if step.agent else "chat")
    if step.labels:
        kind = CascadeOp if step.spec.cascade else SmallModelOp if step.small_of else LabelOp
    try:
        op: Op = kind(step, **step.spec.kind_args)
    except Exception as error:
        raise ConfigError(
            f'step "{step.name}" can\'t make its kind from its kind_args: {explain(error)}'
        ) from None
    return op


def _in_branches(body: list[Op | Barrier]) -> Iterator[Op | Barrier]:
    """A barrier stays outside, and lets skipped rows past by itself."""
    for is_barrier, group in groupby(body, lambda op: isinstance(op, Barrier)):
        ops = list(group)
        yield from ops if is_barrier else [Branch(_without_barriers(ops))]


def _without_barriers(body: list[Op | Barrier]) -> list[Op]:
    ops = [op for op in body if not isinstance(op, Barrier)]
    assert len(ops) == len(body), "loading a task refuses barriers in blocks and loops"
    return ops
