"""Refuse `${...}` references that multiply, before they are filled in."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pipeline.errors import ConfigError
from pipeline.task.document import Document, Place

MAX_REFERENCES, MAX_ADDED_BYTES = 10_000, 16 * 2**20
_REFERENCE = re.compile(r"""(?<!\\)\$\{\s*(?:oc\.[\w.]+:\s*["']?)?(\.*)([^\s${}:,"']+)""")


def refuse_large_expansion(document: Document, places: list[Place]) -> None:
    """Raise ConfigError if filling in the values at `places` would pass a limit."""
    costs, followed, size = _Costs(document.values, set(places)), 0, 0
    for place in places:
        with suppress(RecursionError):  # filling it in will report that
            own_followed, own_size = costs.of(place)
            followed, size = followed + own_followed, size + own_size
        if followed > MAX_REFERENCES:
            excess = f"follows over {MAX_REFERENCES:,} references"
        elif size > MAX_ADDED_BYTES:
            excess = f"grows by over {MAX_ADDED_BYTES // 2**20} MB"
        else:
            continue
        raise ConfigError(
            f"{document.locate(place)}: with each ${{...}} filled in, the task {excess}. "
            "Write the values out."
        )


class _Costs:
    """For each value: how many references filling it in follows, and about how large it gets."""

    def __init__(self, values: dict[str, Any], with_references: set[Place]) -> None:
        self._values, self._with_references = values, with_references
        self._known: dict[Place, tuple[int, int]] = {}

    def of(self, place: Place) -> tuple[int, int]:
        if place not in self._known:
            self._known[place] = 0, 0  # for a circle, which filling it in will report
            value, inner, followed = self._value(place), list[Place](), 0
            if isinstance(value, dict | list):
                keys = value if isinstance(value, dict) else range(len(value))
                inner = [(*place, key) for key in keys]
            elif place in self._with_references:
                followed = len(inner := list(self._targets(place, value)))
            costs = list(map(self.of, inner))
            size = len(value) if isinstance(value, str) else 64
            self._known[place] = (
                followed + sum(c[0] for c in costs),
                size + sum(c[1] for c in costs),
            )
        return self._known[place]

    def _value(self, place: Place) -> Any:
        value: Any = self._values
        for key in place:
            value = value[key]
        return value

    def _targets(self, place: Place, text: str) -> Iterator[Place]:
        """Yield the place of each value that the text names, or of the reference on its way."""
        for dots, path in _REFERENCE.findall(text):
            target = place[: -len(dots)] if dots else ()
            for key in re.findall(r"[^.\[\]]+", path):
                holder = self._value(target)
                if isinstance(holder, dict) and key in holder:
                    target = (*target, key)
                elif isinstance(holder, list) and key.isdecimal() and int(key[:9]) < len(holder):
                    target = (*target, int(key[:9]))
                elif target not in self._with_references:
                    break
            else:
                yield target
