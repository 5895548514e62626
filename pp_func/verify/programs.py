"""The scorer that runs a reply's Python against tests."""

import ast
import functools
import re
import textwrap
from typing import Annotated, Any

from markdown_it import MarkdownIt
from pydantic import Field

from pipeline import Row, RowError, cached, scorer
from pipeline.errors import ConfigError
from pipeline.records.values import as_list
from pipeline.sandbox.run import Job, Sandbox, check_sandbox, run_tests
from pipeline.task.markers import FieldName, adds_fields, checked_by
from pipeline.task.names import read_field
from pipeline.task.scorers import Score
from pipeline.task.template import Template

_LANGUAGES = ("", "python", "python3", "py", "py3")
_DEFINED = re.compile(r"^[ \t]*(?:async def|def|class) (\w+)", re.MULTILINE)
_TOP_LEVEL = re.compile(r"^(?:async def|def|class) (\w+)", re.MULTILINE)
_TEST_NAME = re.compile(r"check$|.*test", re.IGNORECASE)
_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)
_markdown = MarkdownIt().disable(["html_block", "inline"])
_template = functools.cache(Template)


def _check_arguments(**arguments: Any) -> None:
    try:
        _template(arguments["tests"])
    except ValueError as error:
        raise ConfigError(f"tests: {error}") from None
    if arguments.get("sandbox") != "none":
        check_sandbox()


@adds_fields()
@scorer
@checked_by(_check_arguments)
def code(
    text: str,
    row: Row,
    *,
    tests: str,
    prefix: Annotated[str | None, FieldName] = None,
    seconds: Annotated[float, Field(gt=0, le=86_400)] = 10,
    megabytes: Annotated[int, Field(ge=64)] = 1024,
    sandbox: Sandbox = "bubblewrap",
) -> Score:
    """Score 1 if the reply's Python passes the tests. After a failure, `feedback` has the error.

    Args:
        tests: The field with the tests, or a template that makes them.
        prefix: The field with code that goes first, such as imports or a function's signature.
        seconds: The time limit of one program.
        megabytes: Its memory limit.
        sandbox: `none` runs programs with your files and your network.
    """
    asked = Row(row.user_data, row.history)  # without the fields of a parsed reply
    is_name = "{" not in tests and not re.search(r"^assert |[(=\n]", tests)
    test_code = _lines(asked, tests) if is_name else _template(tests).render(row)
    test_code = "\n".join(_fences(test_code)) if _is_markdown(test_code) else test_code
    start = _lines(asked, prefix) if prefix else ""
    entry_point = row.user_data.get("entry_point")
    program = _joined(start, _program(text, f"{test_code} {entry_point}"))
    job = Job(program, test_code, entry_point, float(seconds), int(megabytes), sandbox)
    error = _run(job)
    # Models that are asked for tests often add a solution, which would replace the program's.
    own = [name for name in _TOP_LEVEL.findall(test_code) if not _TEST_NAME.match(name)]
    if own and error is None and _run(job._replace(program=_joined(start, ""))) is None:
        raise RowError(
            f"the tests can't be used: they define {', '.join(own)} and pass without a program"
        )
    return Score(error is None, error or "")


def _run(job: Job) -> str | None:
    try:
        return _journalled_error(*job)
    except _PackageMissing as missing:
        return str(missing)


class _PackageMissing(Exception):
    """A failure that is not journalled, since installing the package would change it."""


# Its source is part of the journal's key: an edit runs every stored program again.
@cached
def _journalled_error(*job: Any) -> str | None:
    return _error(Job(*job))


def _error(job: Job) -> str | None:
    if job.sandbox != "none":
        check_sandbox()
    error = run_tests(job)
    if error and error.rpartition("\n")[2].startswith("ModuleNotFoundError"):
        raise _PackageMissing(error)
    return error


def _lines(row: Row, field: str) -> str:
    lines = as_list(read_field(row, field))
    if not all(isinstance(line, str) for line in lines):
        raise RowError(f'"{field}" must hold Python code: text, or a list of texts')
    return "\n".join(lines)


def _is_markdown(text: str) -> bool:
    """Say whether tests are a model's reply, and not code with a fence in one of its strings."""
    before, fence, _ = text.partition("```")
    return bool(fence) and not re.search(r"^\s*(assert|def|import) |\"\"\"|'''", before, re.M)


def _fences(text: str) -> list[str]:
    # Models also open a fence at the end of a sentence, and close one at the end of a line of code.
    text = re.sub(r"(?<=[^`\s])[ \t]*(```(?:python)?)[ \t]*$", r"\n\1", text, flags=re.MULTILINE)
    return [
        token.content
        for token in _markdown.parse(text)
        if token.type == "fence"
        and next(iter(token.info.lower().split()), "") in _LANGUAGES
        and token.content.strip()
    ]


def _program(reply: str, tests: str) -> str:
    """Pick the last fence that defines what the tests use, and the fences that it needs."""
    if not (fences := _fences(reply)):
        return re.sub(r"^```\s*\Z", "", reply, flags=re.MULTILINE)
    used = set(re.findall(r"\w+", tests)) - set(_DEFINED.findall(tests))
    defining = [fence for fence in fences if used.intersection(_DEFINED.findall(fence))]
    chosen = defining[-1] if defining else fences[0]
    lacking = set(re.findall(r"\w+", chosen)) - set(_DEFINED.findall(chosen))
    helpers = [f for f in fences if f not in (chosen, *defining) and lacking & _provided(f)]
    return "\n".join([*helpers, chosen])


def _provided(fence: str) -> set[str]:
    """Return the names that a fence defines or imports, if it does nothing else."""
    try:
        statements = ast.parse(fence).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()
    names = set()
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            names |= {(alias.asname or alias.name).split(".")[0] for alias in statement.names}
        elif isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(statement.name)
        else:
            return set()
    return names


def _joined(prefix: str, code: str) -> str:
    """Put the prefix before code, which is a function's body or defines the function anew."""
    if not prefix.strip():
        return textwrap.dedent(code)
    prefix, code = prefix.rstrip(), code.lstrip("\n")
    if not code[:1].isspace() and prefix.endswith(":"):
        prefix += " pass"
    return "".join(_FUTURE.findall(code)) + f"{prefix}\n{_FUTURE.sub('', code)}"
