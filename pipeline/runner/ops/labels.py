"""`labels`: a chat step whose reply is one of a few, with the probability of each."""

from functools import partial
from typing import NamedTuple

from pipeline.engines.endpoint.dialects import DIALECTS
from pipeline.engines.label_probabilities import (
    Group,
    group_probabilities,
    label_probabilities,
    undivided,
)
from pipeline.engines.protocol import Request
from pipeline.engines.structured import ask_to_fit
from pipeline.media.messages import Message, sendable
from pipeline.records.reply import Choice
from pipeline.records.row import Record, Row
from pipeline.runner.ops.chat import ChatOp
from pipeline.runner.ops.conversation import Question, question
from pipeline.runner.ops.prompt import render_prompt
from pipeline.runner.ops.reply import choice_fields
from pipeline.runner.rows.tree import RowTree
from pipeline.task.labels import Labels, with_suffix
from pipeline.task.schema import Invalid
from pipeline.task.task import Step

_DIGITS = 8  # significant ones. A cascade ranks rows by confidences very near 1


class _OneLabel(NamedTuple):
    """The `Form` of the reply, for services that can't hold a model to the labels."""

    labels: Labels

    def read(self, choice: Choice) -> str:
        label = self.labels.find(choice.answer)
        # A reply that was cut at "1" may have been on its way to "10".
        if label and choice.truncated and sum(t.startswith(label) for t in self.labels.values) > 1:
            label = None
        if label is None:
            raise Invalid(f"{choice.answer[:80]!r} is none of them")
        return label

    def correction(self, choice: Choice, problem: str) -> list[Message]:
        return [
            {"role": "assistant", "content": sendable(choice.answer) or "(nothing)"},
            {"role": "user", "content": f"That is not a label. {self.labels.instruction}"},
        ]


class LabelOp(ChatOp):
    """A step with `labels`."""

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        assert step.labels and step.model
        self._labels = step.labels
        self._is_held = "structured_outputs" not in DIALECTS[step.model.api].lacks

    async def run(self, row: Row, tree: RowTree) -> None:
        """Ask the model, and add the history entry."""
        entry, asked = await self._prepare(row, tree)
        try:
            await self._label(entry, await self._request(asked, tree), row, tree)
        finally:
            if "finish_reason" in entry:  # a reply that can't be used is shown too
                row.add_history(entry)

    async def _prepare(self, row: Row, tree: RowTree) -> tuple[Record, Question]:
        """Return the history entry without a reply, and the turns to send."""
        prompt = await render_prompt(self._step, row, tree)
        prompt.pieces[-1] = with_suffix(prompt.pieces[-1], self._labels.instruction)
        row.unanswered = {**(row.unanswered or {}), "text": prompt.text}
        asked = question(self._step, row, prompt, tree)._replace(tools=[])
        start = {"prompt_raw": None, "prompt_suffix": self._labels.instruction}  # in this order
        return start | prompt.entry | self._notes(asked), asked

    async def _label(self, entry: Record, request: Request, row: Row, tree: RowTree) -> None:
        """Put the model's reply in the entry. Raise Drop or RowError if it is no label."""
        step, labels = self._step, self._labels
        answer = await ask_to_fit(
            partial(tree.ask, step, row),
            request,
            _OneLabel(labels),
            step.spec.schema_retries,
            retry_cut=step.spec.on_truncated == "keep",
        )
        choice = answer.choices[0]
        if answer.problem:
            entry |= choice_fields(choice._replace(logprobs=None))
            self._check(answer)
        label, shares = answer.parsed[0], None
        if groups := group_probabilities(choice.logprobs, labels, label):
            # After thinking, another request would not be the same point of the same reply.
            if self._is_held and not choice.answer_and_thinking()[1]:
                groups = await self._divided(groups, label, request, row, tree)
            exact = label_probabilities(groups, labels)
            shares = {text: float(f"{share:.{_DIGITS}g}") for text, share in exact.items()}
            # The likeliest first token need not start the likeliest label.
            if step.sampling["temperature"] == 0 and "logit_bias" not in step.sampling:
                label = max((label, *shares), key=shares.__getitem__)
        entry |= choice_fields(choice._replace(logprobs=None)) | {
            "response": label,
            "finish_reason": "stop",
            "parsed": labels.values[label],
            "probabilities": shares,
            "confidence": shares and shares[label],
        }

    async def _divided(
        self, groups: dict[Group, float], chosen: str, request: Request, row: Row, tree: RowTree
    ) -> dict[Group, float]:
        """Ask again among labels that share a start which the reply did not take."""
        groups = dict(groups)
        for group in undivided(groups, chosen):
            few = Labels({t: v for t, v in self._labels.values.items() if t in group}, {})
            sampling = request.sampling | {"structured_outputs": {"choice": list(few.values)}}
            narrower = request._replace(sampling=sampling)
            choice = (await tree.ask(self._step, row, narrower)).choices[0]
            label = few.find(choice.answer)  # None from a server that ignores the constraint
            if label and (inner := group_probabilities(choice.logprobs, few, label)):
                whole = groups.pop(group)
                scaled = {part: whole * share for part, share in inner.items()}
                for part, share in (await self._divided(scaled, label, request, row, tree)).items():
                    groups[part] = groups.get(part, 0) + share
        return groups
