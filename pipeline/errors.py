"""The ways in which a row or a run ends badly, and the wording that they share."""

import difflib
import traceback
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

NO_LIMIT = 2**20 + 1  # stands for `max_tokens: null`, and is never sent or shown
_PACKAGE = str(Path(__file__).parent)
_EXTRAS = {
    "browser": ("playwright", "pydantic_monty", "sacrebleu"),
    "local": ("torch", "transformers", "accelerate", "llguidance"),
    "math": ("math_verify",),
    "mcp": ("mcp",),
    "nav": ("h5py", "mwxml", "mwparserfromhell", "protego", "scipy"),
    "ray": ("ray",),
    "serve": ("fastapi", "uvicorn"),
    "webllama": ("weblinx", "webllama"),
}


class Drop(Exception):
    """Raised by a function to drop its row. The argument is the reason."""


class RowError(Exception):
    """Fails one row, with this message alone. The run goes on."""


class TaskMistake(RowError):
    """Fails a row for a mistake in the task or its code, which no reply could cause or mend."""


class Waiting(RowError):
    """Ends a row for this pass, since its request has gone to a batch service."""


class MissingField(RowError):
    """Fails a row that has no value for the name in `field`."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class StepmillError(Exception):
    """An error whose message is complete, so that it is shown without a traceback."""

    exit_code = 1

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback."""
        return [f"{type(self).__name__}: {self}"]


class RunError(StepmillError):
    """The run could not finish. Its replies are kept."""


class SettingRefused(RunError):
    """A server takes no request that has the settings in `names`."""

    def __init__(self, message: str, names: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.names = frozenset(names)


class StartError(RunError):
    """A model's server did not come up on the GPUs that it was given. It may on others."""


class ConfigError(StepmillError):
    """Mistakes in the usage, the task or the input file, one a line."""

    exit_code = 2

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class MissingExtra(RunError, ConfigError):
    """An extra is not installed. It stops a run as a RunError does, and always exits with 2."""


def nearest(name: str, known: Iterable[str]) -> str:
    """Return ` Did you mean "x"?`, or nothing when no known name is close."""
    spellings = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower(), spellings, n=1)
    return f' Did you mean "{spellings[close[0]]}"?' if close else ""


def explain(error: BaseException) -> str:
    """Describe an exception in one line, with the place in the user's code that led to it."""
    if isinstance(error, RowError | StepmillError):
        return str(error)
    places = [
        f" ({Path(frame.f_code.co_filename).name}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith((_PACKAGE, "<"))
        and "/lib/python" not in frame.f_code.co_filename
    ]
    return f"{type(error).__name__}: {error}{places[-1] if places else ''}"


def as_row_error(error: BaseException) -> RowError:
    """Return the failure of a row for an exception that the user's code raised."""
    if isinstance(error, TaskMistake | MissingField):
        return error.with_traceback(None)
    is_mistake = isinstance(error, NameError | ImportError)
    return (TaskMistake if is_mistake else RowError)(explain(error))


def cut_short(max_tokens: int | None, finish_reason: str = "length") -> Drop:
    """Return the Drop for a reply that hit its token limit, or was stopped for another reason."""
    if finish_reason == "input_length":
        return Drop("the text is longer than the model's context, so only its start was read")
    if finish_reason.lower() not in ("length", "max_tokens"):
        return Drop(f"the reply was cut by the server (finish_reason: {finish_reason})")
    if max_tokens == NO_LIMIT:
        return Drop("the reply was cut at the server's own limit")
    return Drop("the reply was cut at max_tokens" + (f" ({max_tokens})" if max_tokens else ""))


def missing_extra(what: str, extra: str) -> MissingExtra:
    """Return the error for `what`, which needs an extra that is not installed."""
    return MissingExtra(
        f"{what} needs packages that are not installed. "
        f'In a clone of Stepmill, run: pip install ".[{extra}]"'
    )


def need_extras(what: str, *extras: str) -> None:
    """Fail now, with one command for all that is missing. This imports none of it."""
    if missing := [extra for extra in extras if not all(map(find_spec, _EXTRAS[extra]))]:
        raise missing_extra(what, ",".join(missing))
