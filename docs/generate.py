"""Write docs/reference.md from the code: python docs/generate.py."""

import argparse
import json
from collections.abc import Iterator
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


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference())
