"""The flags that commands share."""

import argparse
import json
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError


def add_flag(parser: argparse.ArgumentParser, name: str, *aliases: str, **settings: Any) -> None:
    """Add a flag under both its `_` and `-` spellings. Without a default, it is unset in `args`."""
    spellings = dict.fromkeys((f"--{name}", f"--{name.replace('_', '-')}", *aliases))
    parser.add_argument(*spellings, dest=name, **{"default": argparse.SUPPRESS, **settings})


def json_object(text: str) -> dict[str, Any]:
    """Parse a flag's value as a JSON object."""
    return {**json.loads(text)}


def add_model_flags(parser: argparse.ArgumentParser, *aliases: str) -> None:
    """Add the model flags of a command with no task file, which `one_step_task` reads."""
    add_flag(parser, "model", *aliases, metavar="ID", help="a hub id, a folder or a served name")
    _add_engine_flags(parser, "URL")
    add_flag(parser, "model_args", type=json_object, metavar="JSON", help="vLLM engine arguments")
    add_flag(parser, "api_key_env", metavar="NAME", help="the variable with the endpoint's key")


def add_run_flags(parser: argparse.ArgumentParser, save_dir: str) -> None:
    """Add `--save_dir`, `--limit` and `--fresh`, for a command that runs rows with no task file."""
    text = f"the run folder (default: {save_dir})"
    add_flag(parser, "save_dir", type=Path, default=Path(save_dir), metavar="DIR", help=text)
    _add_limit(parser)
    add_fresh(parser)


def add_fresh(parser: argparse.ArgumentParser) -> None:
    """Add `--fresh` and `--end_fresh`."""
    text = "ask the models again; old replies are kept"
    add_flag(parser, "fresh", action="store_true", help=text)
    text = "give up an unfinished --fresh run, so that older replies count or another can start"
    add_flag(parser, "end_fresh", action="store_true", help=text)


def add_task_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the task file, its overrides, and the flags that `check`, `preview` and `run` share."""
    parser.add_argument(
        "words",
        nargs="*",
        metavar="CONFIG [key=value]",
        help="a task file or a shipped task's name, then values to change in it",
    )
    add_flag(parser, "config_file", metavar="CONFIG", help="the task, as a flag")
    add_flag(
        parser, "input_file", metavar="FILE", help="the rows: a file, a folder, a glob or a URL"
    )
    add_flag(parser, "save_dir", metavar="DIR", help="the run folder")
    add_flag(
        parser,
        "model",
        action="append",
        metavar="[ROLE=]ID",
        help="the model of every model step, or of one role",
    )
    _add_engine_flags(parser, "[ROLE=]URL")
    _add_limit(parser)
    text = "spend at most X in this command, by the roles' prices"
    add_flag(parser, "budget", type=float, metavar="X", help=text)


def _add_engine_flags(parser: argparse.ArgumentParser, url: str) -> None:
    add_flag(
        parser,
        "endpoint",
        action="append",
        metavar=url,
        help="an OpenAI-compatible server; repeat it for replicas",
    )
    add_flag(
        parser,
        "engine",
        metavar="NAME",
        help="for models without an endpoint: vllm (the default with a GPU), transformers, "
        "or one that a package adds",
    )
    add_flag(
        parser,
        "concurrency",
        type=int,
        metavar="N",
        help="requests in flight for each replica (default: found during the run)",
    )


def _add_limit(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "limit", type=int, metavar="N", help="take only the first N input rows")


def task_arguments(args: argparse.Namespace) -> tuple[str, list[str], dict[str, Any]]:
    """Return the task, its overrides and the flags."""
    flags = dict(vars(args))
    words = flags.pop("words")
    if "config_file" in flags:
        words = [flags.pop("config_file"), *words]
    if not words:
        raise ConfigError("No task is named. Give a YAML file, or a shipped task like caption_gen.")
    return words[0], words[1:], flags
