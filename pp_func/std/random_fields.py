"""The function that draws a row's fields at random."""

import math
import random
from typing import Annotated, Any

from pydantic import AfterValidator

from pipeline import ConfigError, Row, per_row
from pipeline.records.values import as_list, clone
from pipeline.task.markers import NewField, adds_fields
from pp_func.std._files import read_values

_FORMS = "a list, weights as in {easy: 3, hard: 1}, {range: [1, 9]}, or {file: F, field: text}"


def _options(form: Any) -> tuple[Any, list[float] | None, int | None]:
    """Return what is drawn from, the weights if any, and how many to draw into a list."""
    if isinstance(form, list | tuple) and form:
        return form, None, None
    if not isinstance(form, dict) or not form:
        raise ValueError(f"give {_FORMS}.")
    if all(type(weight) in (int, float) for weight in form.values()):
        if min(form.values()) < 0 or not 0 < sum(form.values()) < math.inf:
            raise ValueError("weights can't be negative, or all 0.")
        return list(form), list(form.values()), None
    count, keys, ends = form.get("count"), form.keys() - {"count"}, as_list(form.get("range"))
    if keys == {"range"}:
        if list(map(type, ends)) != [int, int] or ends[0] > ends[1]:
            raise ValueError("a range is two whole numbers, the lower one first.")
        options: Any = range(ends[0], ends[1] + 1)
    elif "file" in keys and keys <= {"file", "field"}:
        options = read_values(str(form["file"]), form.get("field"))
    else:
        raise ValueError(f"give {_FORMS}.")
    if count is not None and (type(count) is not int or not 0 < count <= len(options)):
        raise ValueError(f"count must be from 1 to {len(options):,}, the number of values.")
    return options, None, count


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    for name, form in fields.items():
        try:
            _options(form)
        except (ValueError, ConfigError) as error:
            raise ValueError(f'for "{name}", {error}') from None
    return fields


@adds_fields()
@per_row
def sample(
    row: Row, *, fields: Annotated[dict[str, Any], AfterValidator(_checked), NewField]
) -> None:
    """Draw fields at random, the same in every run.

    Args:
        fields: A mapping from field to what it is drawn from: a list, evenly; weights, as in
            `{easy: 3, hard: 1}`; `{range: [18, 90]}`, an integer with both ends; or
            `{file: people.csv, field: text}`, a value from any input file, or without `field` a
            whole row. With `count: N`, a range or a file gives a list of N different draws.
    """
    seed = row.rng.getrandbits(64)
    for name, form in fields.items():
        options, weights, count = _options(form)
        rng = random.Random(f"{seed}:{name}")  # its own, so that no field changes another's draw
        if count:
            value = rng.sample(options, count)
        else:
            value = rng.choices(options, weights)[0] if weights else rng.choice(options)
        row.user_data[name] = clone(value)
