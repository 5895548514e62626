"""Scorers: row functions that put a score for each sample in the step's history entry."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from pipeline.errors import RowError, TaskMistake
from pipeline.records.reply import is_refused, is_truncated
from pipeline.records.row import Row
from pipeline.task.decorators import call_options, declare
from pipeline.task.functions import CallOptions
from pipeline.task.markers import FieldName
from pipeline.task.names import inside, read_field, split_keys

_FIELD = Annotated[str | None, FieldName]


class Score(NamedTuple):
    """What a scorer returns when it can also say what was wrong."""

    value: float
    feedback: str | None = None

    def __bool__(self) -> bool:
        return bool(self.value)


CUT = Score(0, "The reply was cut at its token limit.")


def scorer(
    function: Callable[..., Any] | None = None,
    *,
    timeout: float | None = None,
    concurrency: int | None = None,
    processes: bool = False,
) -> Callable[..., Any]:
    """Make a row function from `f(text, row, **arguments)`, which returns a number or a bool.

    It stores `score` in the step's history entry: a number, or a list with one for each sample. A
    reply that was cut scores 0. With the argument `field`, that value is scored instead.

    The options are those of `per_row`. They count the samples that a row has by then as one call.
    """
    make = functools.partial(_scorer, call_options(timeout, concurrency, processes))
    return make if function is None else make(function)


def _scorer(options: CallOptions | None, function: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"@scorer takes its options by name, as in timeout={function!r}")
    if inspect.iscoroutinefunction(function):
        raise TypeError("@scorer takes a plain function, not async def. It runs in a thread")
    signature = inspect.signature(function)
    if len(signature.parameters) < 2:
        raise TypeError("@scorer takes a function of (text, row), and then its own arguments")
    has_field = "field" in signature.parameters

    @functools.wraps(function)
    def score_row(row: Row, **arguments: Any) -> None:
        field = None if has_field else arguments.pop("field", None)
        texts, endings = _read(row, field, is_also_argument=field in arguments.values())

        def score(text: Any, ending: Any) -> Score:
            if is_truncated(ending) or is_refused(ending):
                return CUT if is_truncated(ending) else Score(0, "The reply was refused.")
            result = function("" if text is None else str(text), row, **arguments)
            return _as_score(result, function.__name__)

        if isinstance(texts, list):
            endings = endings if isinstance(endings, list) else [None] * len(texts)
            _store(row, list(map(score, texts, endings)))
        else:
            _store(row, score(texts, endings))

    # A task's arguments are checked against these.
    parameters = list(signature.parameters.values())[1:]
    if not has_field:
        parameters.append(inspect.Parameter("field", inspect.Parameter.KEYWORD_ONLY, default=None))
        score_row.__annotations__ = {**function.__annotations__, "field": _FIELD}
    parameters.sort(key=lambda parameter: parameter.kind)
    vars(score_row).update(
        __signature__=signature.replace(parameters=parameters), stepmill_scorer=True
    )
    on_rows = declare("row", options, score_row)

    @functools.wraps(on_rows)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_text_and_row = len(args) == 2 and isinstance(args[1], Row)  # one scorer uses another
        return (function if is_text_and_row else on_rows)(*args, **kwargs)

    return call


def is_scorer(function: Callable[..., Any]) -> bool:
    """Whether `@scorer` has made this function."""
    return hasattr(function, "stepmill_scorer")


def _read(row: Row, field: str | None, *, is_also_argument: bool) -> tuple[Any, Any]:
    """Return the text or texts to score, and how they ended if they are a model's."""
    if field is None:
        return read_field(row, None) if row.response is None else row.response, row.finish_reason
    if row.parsed is not None:
        keys, is_list = tuple(split_keys(field)), isinstance(row.response, list)
        values = [inside(parsed, keys) for parsed in (row.parsed if is_list else [row.parsed])]
        # With `gold: answer, field: answer`, a reply without one must not be given the row's.
        if is_also_argument or any(value is not None for value in values):
            return values if is_list else values[0], row.finish_reason
    texts = read_field(row, field)
    entries = (entry for entry in reversed(row.history.values()) if isinstance(entry, dict))
    return texts, next(
        (e.get("finish_reason") for e in entries if e.get("response") == texts), None
    )


def _store(row: Row, scores: Score | list[Score]) -> None:
    """Put `score` in this step's history entry, and `feedback` if the scorer gives any."""
    entry = row.history.setdefault(row.step, {"response": None})
    entry.pop("feedback", None)  # of an earlier round or scorer
    several = scores if isinstance(scores, list) else [scores]
    parts: dict[str, list[Any]] = {"score": [score.value for score in several]}
    if any(score.feedback is not None for score in several):
        parts["feedback"] = [score.feedback or "" for score in several]
    for name, values in parts.items():
        entry[name] = values if isinstance(scores, list) else values[0]


def _as_score(result: Any, name: str) -> Score:
    value, feedback = result if isinstance(result, Score) else (result, None)
    value = value.item() if hasattr(value, "item") else value  # numpy's and torch's scalars
    if not isinstance(value, numbers.Real):
        raise TaskMistake(f"the scorer {name} must return a number or a bool, not {value!r:.80}")
    if not math.isfinite(value):
        raise RowError(f"the scorer {name} returned {value}")
    return Score(int(value) if isinstance(value, int) else float(value), feedback)
