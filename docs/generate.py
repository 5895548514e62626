"""Write the parts of the manual that come from the code: python docs/generate.py."""

import argparse
import inspect
import json
import re
import typing
from collections.abc import Callable, Iterator
from pathlib import Path

from pipeline.cli.main import build_parser
from pipeline.task.spec import (
    BaseConfig,
    CascadeSpec,
    Ray,
    RequestArgs,
    Role,
    SamplesSpec,
    Section,
    StepSpec,
)
from pipeline.task.vllm_names import MODEL_ARGS
from pp_func import std, verify

DOCS = Path(__file__).parent
# A folded task file. What stands in its fence is replaced.
_TASK_FILE = re.compile(r"(<summary>(config/\w+\.yaml)</summary>\n\n```yaml\n).*?(```\n)", re.S)
_FORMS = {
    "group": "It gets the rows of a fan-out together.",
    "stream": "It sees all rows in order, so it can't be in a block or a loop, or run in shards.",
}
_SCORER_FIELD = "The value to score. Default: this step's reply, without its thinking."
_FUNCTIONS_OPENING = """\
# Standard functions

Generated from the code by `python docs/generate.py`.

```yaml
  pp_func:
    - pp_func.verify.math: {gold: answer}
    - pp_func.std.keep: {where: solve.score}
    - pp_func.std.export: {prompt: question}
```

A step's functions run in order, after its reply; a step may also have functions and no model.
An argument that names a value takes a field of the parsed reply, a field of the row, or a step, by
[the rule for names](flow.md#names). `where` and `set` take [expressions](flow.md#expressions).
`verify` holds [scorers](quality.md#scorers), which store `STEP.score` and drop nothing.
For anything else, write [your own function](custom-tasks.md#your-own-functions).
"""
_MORE = {
    "std.best": "quality.md#samples",
    "std.chunk": "inputs.md#documents",
    "std.decontaminate": "embeddings.md#decontamination",
    "std.dedup": "embeddings.md#near-duplicates",
    "std.export": "exports.md",
    "std.gather": "recipes.md#ultrafeedback",
    "std.measure": "review.md#measures",
    "std.negatives": "inputs.md#hard-negatives",
    "std.sample": "flow.md#rows-from-nothing",
    "std.vote": "quality.md#samples",
    "verify.code": "quality.md#code",
    "verify.match": "quality.md#multiple-choice",
    "verify.math": "quality.md#maths",
}


def _keys(title: str, spec: type[Section]) -> Iterator[str]:
    yield f"\n### {title}\n\n{spec.__doc__}\n\n| key | default | meaning |\n|---|---|---|"
    for name, field in spec.model_fields.items():
        unset = field.is_required() or field.default in (None, [], {}, Ray())
        default = "" if unset else f"`{json.dumps(field.default).strip(chr(34))}`"
        yield f"| `{field.alias or name}` | {default} | {field.description} |"


def _command(name: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    yield f"\n### stepmill {name}\n\n{parser.description}"
    if actions := [action for action in parser._actions if action.dest != "help"]:
        yield "\n| argument | meaning |\n|---|---|"
    for action in actions:
        value = action.metavar or " or ".join(action.choices or ())
        spellings = [
            flag for flag in action.option_strings if "-" not in flag[2:].removeprefix("no-")
        ]
        words = ", ".join(spellings or action.option_strings)
        yield f"| `{f'{words} {value}'.strip()}` | {action.help} |"


def reference() -> str:
    """Return the page of every key and flag."""
    lines = ["# Reference\n\nGenerated from the code by `python docs/generate.py`.\n\n## A task"]
    lines += [*_keys("base_config", BaseConfig), *_keys("base_config.ray", Ray)]
    lines += [*_keys("A role", Role), *_keys("A step", StepSpec), *_keys("samples", SamplesSpec)]
    lines += _keys("cascade", CascadeSpec)
    for title, names in (
        ("request_args", RequestArgs.model_fields),
        ("model_args", sorted(MODEL_ARGS)),
    ):
        lines.append(f"\n### {title}\n\nAs in vLLM: {', '.join(f'`{name}`' for name in names)}.")
    lines.append(
        "\n`extra_body` holds further request fields, and a `model_args` key that starts with"
    )
    lines.append("`--` is a further flag. Neither is checked.")
    lines.append("\n## Commands\n\nFlags are spelled with `_` or `-`.")
    for name, parser in build_parser()[1].items():
        lines += _command(name, parser)
    return "\n".join(lines) + "\n"


def _docstring(function: Callable[..., object]) -> tuple[list[str], dict[str, str]]:
    """Return a docstring's paragraphs, and what its `Args:` section says of each argument."""
    text, _, arguments = (inspect.getdoc(function) or "").partition("\n\nArgs:\n")
    meanings = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", arguments, re.M)
    paragraphs = [" ".join(paragraph.split()) for paragraph in text.split("\n\n")]
    return paragraphs, {name: " ".join(meaning.split()) for name, meaning in meanings}


def _default(parameter: inspect.Parameter) -> str:
    if parameter.default is parameter.empty:
        return "required"
    if parameter.default in (None, ...):
        return ""
    return f"`{json.dumps(parameter.default).strip(chr(34))}`"


def _choices(annotation: object) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]


def _function(name: str, function: Callable[..., object]) -> Iterator[str]:
    paragraphs, meanings = _docstring(function)
    if hasattr(function, "stepmill_scorer"):
        meanings["field"] = _SCORER_FIELD
    yield f"\n## {name}"
    more = f"[More]({_MORE[name]})." if name in _MORE else ""
    notes = f"{_FORMS.get(function.stepmill_form, '')} {more}".strip()
    yield from (f"\n{paragraph}" for paragraph in [*paragraphs, notes] if paragraph)
    yield "\n| argument | default | meaning |\n|---|---|---|"
    for parameter in list(inspect.signature(function).parameters.values())[1:]:
        meaning = meanings.get(parameter.name, "")
        choices = [f"`{choice}`" for choice in _choices(parameter.annotation)]
        if not all(choice in meaning for choice in choices):
            meaning += f" One of {', '.join(choices)}."
        yield f"| `{parameter.name}` | {_default(parameter)} | {meaning} |"


def functions() -> str:
    """Return the page of `pp_func.std` and `pp_func.verify`."""
    found = {
        f"{package.__name__.removeprefix('pp_func.')}.{name}": getattr(package, name)
        for package in (std, verify)
        for name in package.__all__
    }
    lines = [_FUNCTIONS_OPENING, "| `pp_func.` | does |\n|---|---|"]
    for name, function in found.items():
        lines.append(f"| [`{name}`](#{name.replace('.', '')}) | {_docstring(function)[0][0]} |")
    for name, function in found.items():
        lines += _function(name, function)
    return "\n".join(lines) + "\n"


def with_task_files(page: str) -> str:
    """Return a page with the present text of each shipped task that it shows."""
    return _TASK_FILE.sub(lambda at: at[1] + (DOCS.parent / at[2]).read_text() + at[3], page)


def pages() -> dict[Path, str]:
    """Return what each page that comes from the code, in whole or in part, should hold."""
    galleries = (DOCS / "recipes.md", DOCS / "tasks.md")
    texts = {page: with_task_files(page.read_text()) for page in galleries}
    return texts | {DOCS / "reference.md": reference(), DOCS / "functions.md": functions()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
