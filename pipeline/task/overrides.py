"""`key=value` arguments, and `${...}` references between a task's values."""

from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.errors import ConfigError, nearest
from pipeline.task.blocks import short_place
from pipeline.task.document import Document, Place, parse
from pipeline.task.reference_limit import refuse_large_expansion

# Text for a model, in which ${...} means nothing to us.
_PROMPTS = ("prompt", "system", "sys_prompt")
_VERBATIM = (*_PROMPTS, "schema", "chat_template", "stop", "bad_words")


def apply_overrides(document: Document, overrides: Iterable[str]) -> None:
    """Set the value of each `STEP.key=value` argument."""
    sections = list(dict.fromkeys(["base_config", *document.values]))
    for override in overrides:
        key, equals, text = override.partition("=")
        place, origin = tuple(key.split(".")), f"argument {key}"
        if not equals or not all(place):
            document.problems.append(
                (0, f'argument "{override}": expected key=value, as in STEP.request_args.n=2.')
            )
        elif place[0] not in sections:
            hint = nearest(place[0], sections) or f" Start with one of: {', '.join(sections)}."
            document.problems.append((0, f'{origin}: the task has no step "{place[0]}".{hint}'))
        elif (short := short_place(place, document))[1:2] == ("steps",):
            document.problems.append((0, f"{origin}: the block has no such step. Edit the file."))
        else:
            document.set(short, _value(place, text, origin), origin)


def _value(place: Place, text: str, origin: str) -> Any:
    """Read a value as YAML, except that a prompt is taken as typed unless it is a list."""
    scratch = Document(origin)
    is_prompt = place[-1] in _PROMPTS
    if is_prompt and text != "null" and not text.startswith(("[", '"', "'")):
        return text
    try:
        value = parse(text, scratch)
        scratch.raise_problems()
    except ConfigError:
        if not is_prompt:
            raise
        return text
    return value


def resolve_references(document: Document) -> None:
    """Replace `${oc.env:NAME}` and `${base_config.save_dir}` by their values."""
    found = list(_references(document.values, ()))
    if not found:
        return
    refuse_large_expansion(document, [place for _, place in found])
    from omegaconf import OmegaConf  # slow to import, and most tasks have no use for it
    from omegaconf.errors import OmegaConfBaseException

    def complain(place: Place, error: Exception) -> None:
        cause = str(error).splitlines()[0]
        document.complain(place, f"a ${{...}} can't be filled in: {cause}. For text, write \\${{.")

    valid = []
    for parent, place in found:
        try:
            OmegaConf.create([parent[place[-1]]])
            valid.append((parent, place))
        except OmegaConfBaseException as error:
            complain(place, error)
    config = OmegaConf.create(_masked(document.values, (), {place for _, place in valid}))
    for parent, place in valid:
        try:
            value: Any = config
            for key in place:
                value = value[key]
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True)
            parent[place[-1]] = value
        except (OmegaConfBaseException, RecursionError) as error:
            complain(place, error)


def _references(parent: Any, place: Place) -> Iterator[tuple[Any, Place]]:
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        # A block's steps are also at the top level.
        is_argument = key == "system" and len(place) > 1  # of a function, and no prompt
        if (place and key in _VERBATIM and not is_argument) or (len(place) == 1 and key == "steps"):
            continue
        if type(value) in (dict, list):  # not the arguments that a program has given
            yield from _references(value, (*place, key))
        elif isinstance(value, str) and "${" in value:
            yield parent, (*place, key)


def _masked(value: Any, place: Place, references: set[Place]) -> Any:
    """Copy the values with every other `${` escaped, so that OmegaConf leaves it alone."""
    if type(value) is dict:
        return {key: _masked(item, (*place, key), references) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, (*place, n), references) for n, item in enumerate(value)]
    if isinstance(value, str) and place not in references:
        return value.replace("\\${", "\\\\${").replace("${", "\\${")
    return value if isinstance(value, str | int | float) else None
