"""The `stepmill` command: find the subcommand by its entry point, run it, and report errors."""

import argparse
import os
import sys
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
        prog="stepmill", description="Run a YAML file of model steps over a file of rows."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    parsers: Parsers = {}
    for name in plugins.registered("commands"):
        try:
            parsers |= {words: own for words, own, _ in _register(subparsers, name)}
        except StepmillError:
            if name not in subparsers.choices:
                subparsers.add_parser(name, help="can't be loaded; run it to see why")
    return parser, parsers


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
    summary = text.partition("\n")[0].replace("%", "%%")  # argparse formats it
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
