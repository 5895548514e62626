"""From the arguments of `context.chat` to the parts of a request."""

import functools
import json
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from pipeline.engines.structured import Json
from pipeline.engines.tool_reader import json_pieces
from pipeline.errors import RowError, nearest
from pipeline.media.messages import Message, sendable
from pipeline.records.reply import Choice
from pipeline.records.row import Record
from pipeline.task.schema import Invalid, Schema
from pipeline.task.spec import RequestArgs

_NOT_RETURNED = {"n", "logprobs", "top_logprobs"}


def with_args(sampling: Record, request_args: Record) -> Record:
    """Return the step's sampling with the checked arguments of one `context.chat` call."""
    if refused := sorted(request_args.keys() & _NOT_RETURNED):
        raise RowError(f"context.chat returns one text, so it takes no {refused[0]}")
    try:
        checked = RequestArgs.model_validate(request_args)
    except ValidationError as error:
        mistake = error.errors()[0]
        name, why = str(mistake["loc"][0]), mistake["msg"].removeprefix("Input ")
        if mistake["type"] == "extra_forbidden":
            why = f"is no request argument.{nearest(name, RequestArgs.model_fields)}"
        raise RowError(f"context.chat: {name} {why}") from None
    chosen = checked.model_dump(mode="json", exclude_none=True, exclude={"extra_body"})
    return {**sampling, **chosen, **checked.extra_body}


def add_system(messages: list[Message], text: str | None) -> list[Message]:
    """Put the step's system prompt before the agent's own, in one turn, as templates want."""
    if not text:
        return messages
    first, *rest = messages
    if first["role"] == "system" and isinstance(first["content"], str):
        return [{**first, "content": f"{sendable(text)}\n\n{first['content']}"}, *rest]
    return [{"role": "system", "content": sendable(text)}, *messages]


class JsonInProse(Json):
    """As `Json`, but the value may have prose around it, if only one object there fits."""

    def read(self, choice: Choice) -> Any:
        """See `Form.read`."""
        try:
            return self.schema.parse(choice.answer)
        except Invalid:
            fitting = []
            for piece in () if choice.truncated else set(json_pieces(choice.answer)):
                with suppress(Invalid):
                    fitting.append(self.schema.parse(piece))
            if len(fitting) != 1 or not isinstance(fitting[0], dict):  # "[1]" may be a citation
                raise
            return fitting[0]


def schema_for(source: Any) -> Schema:
    """Return the `Schema` for a source, cached since checking one costs more than a request."""
    return _schema(json.dumps(source) if isinstance(source, dict) else source)


@functools.lru_cache(256)
def _schema(source: Any) -> Schema:
    try:
        return Schema(json.loads(source) if isinstance(source, str) else source)
    except ValueError as error:
        raise RowError(f"the schema of context.chat: {error}") from None
