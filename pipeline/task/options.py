"""The flags of a run, from the command line or from Python."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, ValidationError
from pydantic_core import PydanticCustomError

from pipeline import plugins
from pipeline.errors import ConfigError, nearest
from pipeline.records import given
from pipeline.records.values import as_list
from pipeline.task.spec import Count, Section

MOST_SHARDS = 4096  # a merge holds a few files of each open


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _assignments(value: Any) -> list[Any]:
    """Python callers may write `{"judge": url}` for `["judge=" + url]`."""
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, items in value.items() for item in as_list(items)]
    return [_text(item) for item in as_list(value)]


def _address(value: Any) -> Any:
    """Python callers may write `ray=True` for a cluster on this machine."""
    return ("local" if value else None) if isinstance(value, bool) else value


def _engine(name: Any) -> Any:
    known = plugins.registered("engines")
    if name is not None and str(name) not in known:
        raise PydanticCustomError("engine", f"should be one of {', '.join(sorted(known))}")
    return name


class Shard(NamedTuple):
    """`--shard NUMBER/OF`."""

    number: int
    of: int


def _shard(value: Any) -> Any:
    if value is None:
        return None
    text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    parts = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not parts or not int(parts[1]) < int(parts[2]) <= MOST_SHARDS:
        raise PydanticCustomError(
            "shard", f"should be I/N, with I from 0 to N - 1 and N at most {MOST_SHARDS:,}"
        )
    return Shard(int(parts[1]), int(parts[2]))


Assignments = Annotated[list[str], BeforeValidator(_assignments)]
Location = Annotated[str | None, BeforeValidator(_text)]


class Flags(Section):
    """A command's flags, checked as a task's keys are."""

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> Self:
        """Return the checked flags, or raise ConfigError that names each wrong one."""
        try:
            return cls.model_validate(flags)
        except ValidationError as error:
            problems = [
                f"--{mistake['loc'][0]}: "
                + (
                    f"there is no such flag.{nearest(str(mistake['loc'][0]), cls.model_fields)}"
                    if mistake["type"] == "extra_forbidden"
                    else f"{mistake['msg'].removeprefix('Input ')}."
                )
                for mistake in error.errors()
            ]
            raise ConfigError(*problems) from None


class Options(Flags):
    """The flags of `run`, `check` and `preview`."""

    input_file: Location = None
    data: Any = None  # a program's rows, in place of input_file
    save_dir: Location = None
    enable_history: bool = True
    model: Assignments = Field(default=[])
    endpoint: Assignments = Field(default=[])
    engine: Annotated[str | None, BeforeValidator(_engine)] = None
    concurrency: Count | None = None
    limit: int | None = Field(default=None, ge=0)
    target: Count | None = None
    budget: float | None = Field(default=None, ge=0)
    fresh: bool = False
    end_fresh: bool = False
    ray: Annotated[str | None, BeforeValidator(_address)] = None
    shard: Annotated[Shard | None, BeforeValidator(_shard)] = None

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> Self:
        """As `Flags.from_flags`. `input_file` may also be rows, and is then `data`."""
        data, file = flags.get("data"), flags.get("input_file")
        if data is not None and file is not None:
            raise ConfigError("data is in place of input_file. Remove one.")
        if not isinstance(file, str | os.PathLike | None):
            data = file
        if data is not None:
            flags = {**flags, "input_file": given.NAME, "data": data}
        return super().from_flags(flags)
