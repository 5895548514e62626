"""The `stepmill` command: find the subcommand by its entry point, run it, and report errors."""

import argparse
import os
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, NoReturn, Protocol

from pipeline import plugins
from pipeline.errors import ConfigError, RunError, StepmillError, explain
from pipeline.report.text import printable
from pipeline.streams import tolerate_broken_streams

INTERRUPTED = 130
_RESULTS_IN_FILES = ("run", "merge")  # these succeed even if what they print is lost
# The headings of `stepmill --help`. Any other command is listed last.
_GROUPS = {
    "write a task": ("new", "tasks", "schema"),
    "try it before you pay": ("check", "preview", "estimate"),
    "run it": ("run", "status", "merge"),
    "look at the results, and share them": ("report", "trace", "review", "push"),
    "work with agents": ("query", "web", "skills", "nav"),
}
Parsers = dict[str, argparse.ArgumentParser]


class Command(Protocol):
    """What an entry point in `stepmill.commands` names: usually a module.

    Its docstring is its help. `stepmill --help` imports every command, so heavy imports belong in
    `execute`. A package is a group of commands, one for each of its public modules.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Declare the command's flags and positional arguments."""

    def execute(self, args: argparse.Namespace) -> int:
        """Run the command, and return its exit code."""


def build_parser() -> tuple[argparse.ArgumentParser, Parsers]:
    """Return the main parser, and each command's parser by its words, as in "query serve".

    A command that can't be loaded is listed in the help as broken, and the others work.
    """
    parser = argparse.ArgumentParser(
        prog="stepmill",
        usage="stepmill COMMAND ...",
        description="Run a YAML file of model steps over a file of rows.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(prog="stepmill", metavar="COMMAND", help=argparse.SUPPRESS)
    summaries = {}
    parsers: Parsers = {}
    for name in plugins.registered("commands"):
        try:
            parsers |= {words: own for words, own, _ in _register(subparsers, name)}
            summaries[name] = _summary(plugins.load("commands", name))
        except StepmillError:
            summaries[name] = "can't be loaded; run it to see why"
    parser.epilog = "\n".join(_listing(summaries))
    return parser, parsers


def _listing(summaries: dict[str, str]) -> Iterator[str]:
    """Yield the lines that list the commands, under what one does with them."""
    grouped = {name for names in _GROUPS.values() for name in names}
    others = tuple(name for name in summaries if name not in grouped)
    for heading, names in {**_GROUPS, "from other packages": others}.items():
        if present := [name for name in names if name in summaries]:
            yield f"{heading}:"
            for name in present:
                yield textwrap.fill(
                    f"  {name:10} {summaries[name]}", 80, subsequent_indent=" " * 13
                )
            yield ""
    yield "`stepmill COMMAND --help` shows a command's arguments."


def _summary(command: Any) -> str:
    return str(command.__doc__ or "").strip().partition("\n")[0]


_Registered = tuple[str, argparse.ArgumentParser, Command]


def _register(subparsers: Any, name: str) -> list[_Registered]:
    command = plugins.load("commands", name)
    try:
        return list(_add_command(subparsers, [name], command))
    except Exception as error:
        raise ConfigError(
            f'The command "{name}" can\'t be set up: {explain(error)}. '
            "Reinstall or remove its package."
        ) from None


def _add_command(subparsers: Any, words: list[str], command: Any) -> Iterator[_Registered]:
    text = (command.__doc__ or "").strip()
    summary = _summary(command).replace("%", "%%")  # argparse formats it
    parser = subparsers.add_parser(words[-1], help=summary, description=text, allow_abbrev=False)
    if hasattr(command, "execute") or not hasattr(command, "__path__"):
        command.add_arguments(parser)
        yield " ".join(words), parser, command
        return
    group = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in (m.name for m in iter_modules(command.__path__) if m.name[0] != "_"):
        yield from _add_command(group, [*words, name], import_module(f"{command.__name__}.{name}"))


def _dispatch(argv: list[str]) -> int:
    if argv and argv[0] in plugins.registered("commands"):
        # Only the named command is imported, so the others neither slow it nor break it.
        subparsers = argparse.ArgumentParser(prog="stepmill").add_subparsers()
        for words, own, command in _register(subparsers, argv[0]):
            if argv[: (length := len(words.split()))] == words.split():
                # Intermixed, so that key=value may stand before or after a flag.
                return command.execute(own.parse_intermixed_args(argv[length:]))
    parser, _ = build_parser()
    if parser.parse_args(argv).version:
        from importlib.metadata import version

        print(f"stepmill {version('stepmill')}")
        return 0
    parser.print_help(sys.stderr)
    return 2


def main(argv: list[str] | None = None) -> NoReturn:
    """Run a command and exit. An expected error is printed without a traceback."""
    argv, output = sys.argv[1:] if argv is None else argv, tolerate_broken_streams()
    try:
        code = _dispatch(argv)
        sys.stdout.flush()
        if output and output.error and not code and argv[0] not in _RESULTS_IN_FILES:
            if isinstance(output.error, BrokenPipeError):
                raise output.error
            raise StepmillError(f"The output can't be written: {output.error.strerror}.")
        sys.exit(code)
    except StepmillError as error:
        code, message = error.exit_code, printable(error)
        if isinstance(error, RunError) and not isinstance(error, ConfigError):
            message = f"Stopped: {message}"
    except KeyboardInterrupt:
        code, message = INTERRUPTED, "Interrupted. The same command goes on from here."
    except BrokenPipeError:
        os._exit(1)
    with suppress(OSError):
        sys.stdout.flush()
        print(message, file=sys.stderr, flush=True)
    # All is saved. A usual exit would wait for any thread that is still in a user's function.
    os._exit(code)
