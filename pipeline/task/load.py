"""Load a task: the file, then the overrides and flags, then every check."""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.errors import NO_LIMIT, ConfigError, nearest
from pipeline.records.given import GivenRows
from pipeline.records.inputs import HUB, file_version, is_folder
from pipeline.records.remote import check_url, is_remote
from pipeline.records.source import Source
from pipeline.task.blocks import flatten_blocks
from pipeline.task.cascade import with_small_steps
from pipeline.task.document import Document, read_document
from pipeline.task.exported import mark_exported
from pipeline.task.fields import check_fields
from pipeline.task.from_dict import dict_document, script_path
from pipeline.task.imports import Importer
from pipeline.task.options import Options
from pipeline.task.overrides import apply_overrides, resolve_references
from pipeline.task.reads import watching_reads
from pipeline.task.roles import Roles
from pipeline.task.spec import BaseConfig, StepSpec
from pipeline.task.steps import StepBuilder
from pipeline.task.task import Step, Task
from pipeline.task.validate import validate

BASE = "base_config"
_GLANCE = 10_000


def shipped_tasks() -> dict[str, Path]:
    """Return the tasks that come with Stepmill, by name."""
    package = Path(__file__).resolve().parents[1]
    # A wheel holds them inside the package, a checkout beside it.
    folder = package / "shipped" if (package / "shipped").is_dir() else package.parent / "config"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_task(config: str | Mapping[str, Any], overrides: Iterable[str], options: Options) -> Task:
    """Return the task in a file or a dict, or a shipped one. Raise ConfigError for its mistakes."""
    if isinstance(config, str):
        path, shipped = _locate(config)
        document, beside = read_document(path, config), None if shipped else path
    else:
        document, beside = dict_document(config), script_path()
    flatten_blocks(document)
    apply_overrides(document, overrides)
    for key in ("input_file", "save_dir"):
        if value := getattr(options, key):
            document.set((BASE, key), value.replace("${", "\\${"), f"--{key}")
    resolve_references(document)

    base = validate(BaseConfig, document.values.get(BASE) or {}, (BASE,), document) or BaseConfig()
    specs = _step_specs(document)
    roles = Roles(base, specs.values(), options, document)
    importer = Importer(beside, objects=document.objects)
    reads: dict[str, str] = {}
    watching = watching_reads(lambda path: reads.update({path: file_version(path)}))
    with watching if base.parts else nullcontext():
        steps = _build_steps(specs, StepBuilder(document, roles, importer), document)
    steps = with_small_steps(steps, roles, options, document)
    _refuse_barriers(steps, base, options, document)
    if options.budget is not None and not document.problems:
        _require_prices(steps, base, document)
    if base.input_file and is_remote(base.input_file) and not base.input_file.startswith(HUB):
        check_url(base.input_file)  # before any message names it
    if base.save_dir and is_remote(base.save_dir):
        remedy = "Run into a local folder, and copy its exports with `stepmill push`."
        document.complain((BASE, "save_dir"), f"the save_dir can't be a URL. {remedy}")
    if base.media_root and not is_folder(base.media_root):
        document.complain((BASE, "media_root"), f"the media_root {base.media_root} is no folder.")

    name = document.name
    save_dir = Path(os.path.expanduser(base.save_dir or f"output/{Path(name).stem}"))
    source = _source(base, options, save_dir, document)
    task = Task(name, base, options, steps, source, save_dir, document, tuple(importer.folders))
    task = replace(task, reads=tuple(reads.items()))
    if base.parts and task.uses_batches:
        why = "parts can't go with batch: true, whose passes take all rows."
        document.complain((BASE, "parts"), f"{why} Remove one, or run a task for each file.")
    if document.problems and source.name and not source.name.startswith(HUB):
        # A glance at the rows, so that wrong field names come with the other mistakes.
        with suppress(ConfigError):
            check_fields(task, replace(source, limit=_GLANCE).scan())
    document.raise_problems()
    return mark_exported(task)


def _build_steps(
    specs: dict[str, StepSpec], builder: StepBuilder, document: Document
) -> tuple[Step, ...]:
    continued = {spec.messages.removeprefix("history.") for spec in specs.values() if spec.messages}

    def members(block: str | None) -> tuple[Step, ...]:
        names = (name for name in specs if document.block_of.get(name) == block)
        return tuple(
            builder.build(n, specs[n], members(n), continued=n in continued) for n in names
        )

    return members(None)


def _source(base: BaseConfig, options: Options, save_dir: Path, document: Document) -> Source:
    name, count = base.input_file or "", base.rows
    if name and count is not None:
        # The command line has the last word; two inputs in the file are a mistake.
        file_given, rows_given = (
            isinstance(document.origin((BASE, key)), str) for key in ("input_file", "rows")
        )
        if file_given == rows_given:
            document.complain((BASE, "rows"), "rows is in place of input_file. Remove one.")
        count = count if rows_given else None
    elif not name and count is None:
        document.complain((BASE,), f"no input is named. {document.input_remedy}")
    name, skip = name if count is None else "base_config.rows", base.on_bad_line == "skip"
    given = None if options.data is None else GivenRows(options.data, options.limit)
    return Source(name, save_dir, options.limit, skip, given, count, base.row_key)


def _refuse_barriers(
    steps: tuple[Step, ...], base: BaseConfig, options: Options, document: Document
) -> None:
    if options.target and options.shard:
        document.problems.append((0, "--target counts all rows, so it can't go with --shard."))
    for step in steps:
        for function in step.functions:
            if options.target and function.form == "file":
                why = f"--target can't tell when to stop, since {function.name} needs all rows."
                document.complain((step.name, "pp_func"), f"{why} Use --limit.")
            if options.shard and not base.parts and function.form in ("file", "stream"):
                why = f"{function.name} needs all rows, and a shard has only some."
                remedy = "Use --ray, or move it to a second task that reads the merged results."
                document.complain((step.name, "pp_func"), f"{why} {remedy}")


def _require_prices(steps: tuple[Step, ...], base: BaseConfig, document: Document) -> None:
    """A model that Stepmill runs itself is free, unless no model has a price at all."""
    asking = [inner for step in steps for inner in step.walk() if inner.model]
    is_priced = any(step.price for step in asking)
    for step in asking:
        if step.price and step.sampling["max_tokens"] == NO_LIMIT:
            message = f'--budget needs a max_tokens in step "{step.name}". Give a number, not null.'
            document.complain((step.name,), message)
        if step.model and not step.price and (step.model.endpoints or not is_priced):
            name = step.spec.model_id_or_path
            owner = f'the role "{name}"' if name in base.models else BASE
            document.complain(
                (step.name, "model_id_or_path"),
                f'--budget needs the price of step "{step.name}". Give {owner} '
                "`price: [IN, OUT]` for a million tokens, or [0, 0] if the model is free.",
            )


def _locate(config: str) -> tuple[Path, bool]:
    """Return the task's file, and whether it is a shipped one."""
    path, shipped = Path(os.path.expanduser(config)), shipped_tasks()
    if path.exists() and not path.is_dir():
        return path, False
    name = config.removeprefix("config/").removesuffix(".yaml")
    if name in shipped:
        return shipped[name], True
    beside = [str(file) for file in path.parent.glob("*.y*ml")]
    hint = nearest(config, [*shipped, *beside]) or f" Those are: {', '.join(shipped)}."
    raise ConfigError(f"{config}: there is no such file, and no shipped task of that name.{hint}")


def _is_step(values: object) -> bool:
    return isinstance(values, dict) and bool(values.keys() & StepSpec.model_fields.keys())


def _step_specs(document: Document) -> dict[str, StepSpec]:
    specs = {}
    for name, values in document.values.items():
        if name == BASE:
            continue
        if isinstance(values, dict) and values.keys() & {"input_file", "save_dir", "models"}:
            document.complain((name,), f'"{name}" has the keys of {BASE}. Did you mean "{BASE}"?')
        elif name in BaseConfig.model_fields and not _is_step(values):
            document.complain((name,), f'"{name}" belongs under {BASE}. Indent it there.')
        elif spec := validate(StepSpec, values, (name,), document):
            specs[name] = spec
    if document.values.keys() <= {BASE}:
        document.complain((), f"the task has no step. Add one as a top-level key beside {BASE}.")
    return specs
