"""The compiled form of a task: segments, and the barriers between them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.engines.plan import Phase
from pipeline.runner.rows.tree import Op
from pipeline.task.functions import Function
from pipeline.task.task import Step


class Barrier(NamedTuple):
    """A point where all rows meet, in input order, in the driver."""

    step: str
    function: Function | None  # a stream or file function; None for the cut-off of `--target`


@dataclass
class Segment:
    """Operations that each input row goes through without waiting for other input rows.

    A segment ends at a barrier or a cascade, where the loaded models change, or with the task.
    """

    number: int
    phase: Phase | None = None  # the models to load first, once all earlier segments have ended
    ops: list[Op] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)  # those with operations here, inner ones first
    files: list[str] = field(default_factory=list)  # the step files that only it writes
    barrier: Barrier | None = None
    is_last: bool = False
    cascade: Step | None = None  # only this step's sample is run here: see driver/cascade/gate.py
