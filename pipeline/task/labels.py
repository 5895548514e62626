"""A step's `labels`: the replies that it allows, and how the model is told of them."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pipeline.task.spec import StepSpec

Value = str | int | float | bool
LABEL_PARTS = ("parsed", "probabilities", "confidence")
_ALTERNATIVES = 20  # the most that vLLM and OpenAI give by default
_SCALAR = re.compile(r"true|false|True|False|-?(0|[1-9]\d{0,17})(\.\d+)?", re.ASCII)
_DECORATION = "\"'`*."
_MOST_CHARACTERS = 200


@dataclass(frozen=True)
class Labels:
    """The labels of a step, each by the text that a model writes for it."""

    values: dict[str, Value]
    descriptions: dict[str, str]

    @classmethod
    def parse(cls, given: Any) -> "Labels":
        """Read a list, or a mapping to descriptions. Raise ValueError with the cause."""
        if not isinstance(given, list | dict) or len(given) < 2:
            raise ValueError(
                "give two or more, as in [sport, other], or a mapping of each to its description."
            )
        labels, seen = cls({}, {}), dict[str, str]()
        for label in given:
            text, value = _from_key(label) if isinstance(given, dict) else _from_item(label)
            if not text.strip() or not text.isprintable() or len(text) > _MOST_CHARACTERS:
                raise ValueError(
                    f"a label is one line of 1 to {_MOST_CHARACTERS} characters, not {text[:40]!r}."
                )
            if (folded := _folded(text)) in seen:
                raise ValueError(
                    f'"{seen[folded]}" and "{text}" are the same but for case and spaces. '
                    "Remove or rename one."
                )
            seen[folded], labels.values[text] = text, value
            if isinstance(given, dict) and given[label] is not None:
                if not isinstance(given[label], str):
                    raise ValueError(f'the description of "{text}" must be text. Put it in quotes.')
                labels.descriptions[text] = " ".join(given[label].split())
        return labels

    @property
    def instruction(self) -> str:
        """What is added to the prompt."""
        if not self.descriptions and not any("," in text for text in self.values):
            return f"Reply with exactly one of these, and nothing else: {', '.join(self.values)}"
        lines = (
            f"{text}: {self.descriptions[text]}" if self.descriptions.get(text) else text
            for text in self.values
        )
        return "\n".join(["The labels:", *lines, "", "Reply with one label, and nothing else."])

    @property
    def decoration(self) -> str:
        """The characters around a reply that mean nothing, as in `**Sport**.`"""
        return "".join(c for c in _DECORATION if not any(c in text for text in self.values))

    def find(self, reply: str) -> str | None:
        """Return the label that a reply is, but for case, spaces and decoration; else None."""
        bare = _folded(reply).strip(self.decoration)
        known = {_folded(text): text for text in self.values}
        return known.get(bare) or known.get(bare.removesuffix("."))

    def request_fields(self, spec: StepSpec) -> dict[str, Any]:
        """Return the fields that hold a reply to the labels, and ask for their probabilities."""
        fields: dict[str, Any] = {"structured_outputs": {"choice": list(self.values)}}
        typed = {**spec.args, **spec.request_args}
        if typed.get("logprobs", True) and (count := typed.get("top_logprobs", _ALTERNATIVES)):
            fields |= {"logprobs": True, "top_logprobs": count}
        return fields


def with_suffix(prompt: str, instruction: str) -> str:
    """Return a prompt as a step with labels sends it."""
    return f"{prompt.rstrip()}\n\n{instruction}"


def _from_item(label: Any) -> tuple[str, Value]:
    if isinstance(label, str):
        return label.strip(), label.strip()
    if not isinstance(label, int | float) or (
        isinstance(label, float) and not math.isfinite(label)
    ):
        raise ValueError(
            f"a label is text, a number, true or false, not {json.dumps(label, default=str)[:40]}. "
            "Put it in quotes. For descriptions, write LABEL: TEXT on lines without a dash."
        )
    return json.dumps(label), label


def _from_key(label: Any) -> tuple[str, Value]:
    """A task's keys are all text, so those that spell a number or a boolean are read as one."""
    text = str(label).strip()
    return (text.lower(), json.loads(text.lower())) if _SCALAR.fullmatch(text) else (text, text)


def _folded(text: str) -> str:
    return "".join(text.split()).casefold()


def label_conflicts(spec: StepSpec, sampling: dict[str, Any]) -> Iterator[str]:
    """Yield each reason why the step can't have labels."""
    if not (spec.model_id_or_path and spec.prompt) or spec.agent:
        yield "it is for a step with a model and a prompt, and no agent."
    others = {
        "schema": spec.reply_schema is not None,
        **{key: getattr(spec, key) for key in ("samples", "tools", "oasis", "append_as")},
        **{key: key in sampling for key in ("n", "response_format", "structured_outputs")},
    }
    for key in filter(others.get, others):
        yield f"the reply is one label, so it can't go with {key}. Remove one."
