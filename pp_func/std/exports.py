"""The function that writes training files."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from pipeline import Row, per_row
from pipeline.errors import TaskMistake
from pipeline.media.row_chats import is_medium
from pipeline.records.chat.write import Style
from pipeline.records.export import Export, media_paths
from pipeline.records.row import Record
from pipeline.records.values import as_list
from pipeline.task.markers import Conversation, FieldName, OutputFile, PlainText, adds_fields, warns
from pipeline.task.names import read_field
from pipeline.task.task import Step
from pp_func.std._chats import Source
from pp_func.std._judges import judge_as_answer


def _warnings(steps: Sequence[Step], arguments: Mapping[str, Any]) -> Iterator[str]:
    yield from judge_as_answer(steps, arguments)
    kind = _format(*(arguments.get(key) for key in ("format", "chat", "columns", "chosen")))
    unused = [key for key in ("prompt", "response", "system") if arguments.get(key)]
    if unused and kind == "columns":
        yield (
            f"exports only its columns, so {unused[0]} is not used. "
            "For a conversation with those columns, write format: messages."
        )


@adds_fields()
@warns(_warnings)
@per_row
def export(
    row: Row,
    *,
    file: Annotated[
        str, Field(pattern=r"^[^./][^/]*\.(jsonl|parquet)$"), OutputFile
    ] = "train.jsonl",
    format: Literal[
        "completion", "preference", "prompt", "messages", "sharegpt", "llava", "columns"
    ]
    | None = None,
    prompt: Annotated[str, FieldName] = "instruction",
    response: Annotated[str | None, FieldName] = None,
    system: Annotated[str | None, PlainText] = None,
    columns: Annotated[list[str] | dict[str, str] | None, FieldName] = None,
    images: Annotated[str | None, FieldName] = None,
    videos: Annotated[str | None, FieldName] = None,
    audios: Annotated[str | None, FieldName] = None,
    chat: Annotated[str | None, FieldName, Conversation] = None,
    tools: Annotated[str | None, FieldName] = None,
    chosen: Annotated[str | None, FieldName] = None,
    rejected: Annotated[str | None, FieldName] = None,
    reasoning: Literal["think", "field", "omit"] | None = None,
    test_share: Annotated[float, Field(ge=0, lt=1)] = 0,
    media_as: Literal["markers", "parts"] | None = None,
    arguments_as: Literal["object", "text"] = "object",
) -> None:
    """Add the row to a training file: a conversation, a preference pair, a prompt or columns.

    Args:
        file: A name in the run folder that ends in `.jsonl` or `.parquet`.
        format: The form of a line. Default: `preference` with `chosen`, `columns` with `columns`
            and no `chat`, else `messages`.
        prompt: The field or step with the question.
        response: The field or step with the answer. Default: the latest reply.
        system: Text that replaces the conversation's system prompt. Empty text removes it.
        columns: A list of names, or a mapping from column to name. To add them to a conversation,
            also state its `format`.
        images: The field with the images. Default: the row's `image` or `images`, else those that
            the answering step sent.
        videos: The field with the videos.
        audios: The field with the sounds.
        chat: A field with a conversation, or a step, an agent's too: all its turns, calls and
            results. If both have the name and a conversation, write `user_data.NAME` or
            `history.NAME`.
        tools: The field with the tool definitions. Default: those that the conversation was held
            with.
        chosen: The field or step with the better answer: a text or a list of messages.
        rejected: The same for the worse answer.
        reasoning: `think` puts `<think>…</think>` before each answer, and `field` writes
            `reasoning_content`. By default it is left out and the summary says so; `omit` leaves it
            out in silence.
        test_share: The share of input rows that go to `test.jsonl`; for `NAME.jsonl`, to
            `NAME_test.jsonl`.
        media_as: `markers` writes `<image>` in the text, as LLaMA-Factory wants; `parts` writes
            `{"type": "image"}`, as TRL does. Default: `parts` for `completion`, `preference` and
            `prompt`.
        arguments_as: A tool call's arguments as an `object`, which chat templates want, or as the
            `text` that OpenAI's fine-tuning takes.
    """
    kind = _format(format, chat, columns, chosen or rejected)
    if bool(chosen) != bool(rejected) or (chosen and kind != "preference"):
        raise TaskMistake("`chosen` and `rejected` go together, with `format: preference`.")
    fields = {"images": images, "videos": videos, "audios": audios}
    media = {medium: name for medium, name in fields.items() if name}
    source = Source(row, chat, prompt, system, tools, media)
    if source.agent_step:  # by default, all that its model saw and said, in TRL's form
        reasoning = reasoning or ("field" if kind in ("messages", "completion") else "think")
        media_as = media_as or ("parts" if kind == "messages" else None)
    is_for_trl = kind in ("completion", "preference", "prompt")
    media_as = media_as or ("parts" if is_for_trl else "markers")
    target = Export(file, kind, Style(reasoning, media_as, arguments_as), _is_test(row, test_share))
    values = _columns(row, columns, media) if columns or kind == "columns" else {}
    if kind == "columns":
        target.columns(row, values)
        return
    for medium in media:  # a column that was named is in every line, as loaders want
        values.setdefault(*((medium[:-1], None) if kind == "llava" else (medium, [])))
    if kind == "preference":
        target.preference(row, *source.pair(chosen, rejected, response), values)
    elif kind == "prompt":
        target.prompt(row, source.question(), values)
    else:
        write = target.completions if kind == "completion" else target.conversation
        for conversation in source.conversations(response):
            write(row, conversation, values)


def _format(format: str | None, chat: object, columns: object, pair: object) -> str:
    return format or ("preference" if pair else "columns" if columns and not chat else "messages")


def _is_test(row: Row, share: float) -> bool:
    """Decided by the input row's content, so equal rows and all rows made from one agree."""
    content = row.seed.content.partition(":")[0]
    digest = hashlib.sha256(f"test split {content}".encode()).digest()
    return int.from_bytes(digest[:8]) < share * 2**64


def _columns(row: Row, columns: list[str] | dict[str, str] | None, media: dict[str, str]) -> Record:
    names = columns if isinstance(columns, dict) else {n: n for n in columns or row.user_data}
    line = {}
    for column, name in names.items():
        value = read_field(row, name) if columns else row.user_data[name]
        items = as_list(value) if name in ("image", "images") else []
        is_media = name in media.values() or any(is_medium(row, "images", item) for item in items)
        line[column] = media_paths(row, value) if is_media and value else value
    return line
