"""Ask until a reply fits a schema, or another form, on any engine."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol

from pipeline.engines.protocol import Request
from pipeline.media.messages import Message, sendable
from pipeline.records.reply import Choice, Reply
from pipeline.task.schema import Invalid, Schema

Accept = Callable[[Reply], bool]  # a stored reply that fails this test is not used
Complete = Callable[[Request, Accept | None], Awaitable[Reply]]


class Answer(NamedTuple):
    """A reply checked against a schema: its samples, their values, or why none fits."""

    choices: list[Choice]  # those that fit; or, if none does, those of the last reply
    parsed: list[Any]
    problem: str | None = None


class Form(Protocol):
    """What a reply must be like."""

    def read(self, choice: Choice) -> Any:
        """Return the sample's value, if the form gives it one, or raise Invalid."""

    def correction(self, choice: Choice, problem: str) -> list[Message]:
        """Return the turns that show the model its reply, and ask for another."""


class Json(NamedTuple):
    """The `Form` of a reply that is JSON of a schema."""

    schema: Schema

    def read(self, choice: Choice) -> Any:
        """See `Form.read`."""
        return self.schema.parse(choice.answer)

    def correction(self, choice: Choice, problem: str) -> list[Message]:
        """See `Form.correction`."""
        correction = (
            f"That reply can't be used: {problem}. "
            f"Reply again, with only JSON that fits this schema: {json.dumps(self.schema.json)}"
        )
        return [
            {
                "role": "assistant",
                "content": sendable(choice.answer) or "(nothing)",
            },
            {"role": "user", "content": sendable(correction)},
        ]


async def ask_to_fit(
    complete: Complete,
    request: Request,
    schema: Schema | Form,
    retries: int,
    *,
    retry_cut: bool = True,
) -> Answer:
    """Ask again, up to `retries` times, saying what was wrong. A refusal is final."""
    form = Json(schema) if isinstance(schema, Schema) else schema

    def fits(reply: Reply) -> bool:
        return reply.refused or _read(reply, form).problem is None

    while True:
        # The next run replays the earlier tries and makes the last anew, as for any failed row.
        reply = await complete(request, None if retries else fits)
        answer = _read(reply, form)
        is_final = reply.refused or not retries or (reply.truncated and not retry_cut)
        if answer.problem is None or is_final:
            return answer
        retries -= 1
        turns = form.correction(answer.choices[0], answer.problem)
        request = request._replace(messages=[*request.messages, *turns])


def _read(reply: Reply, form: Form) -> Answer:
    answered = [choice for choice in reply.choices if not choice.refusal]
    if not answered:
        return Answer(reply.choices, [], reply.choices[0].refusal)
    choices, values, problems = [], [], []
    for choice in answered:
        try:
            values.append(form.read(choice))
            choices.append(choice)
        except Invalid as error:
            problems.append("it was too long, and was cut off" if choice.truncated else str(error))
    return Answer(choices, values) if choices else Answer(answered, [], problems[0])
