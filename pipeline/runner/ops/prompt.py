"""A step's prompt and media for one row, as every operation that asks a model needs them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pipeline.media.item import Media
from pipeline.media.messages import Message, to_messages
from pipeline.media.row_chats import own_media
from pipeline.records.chat.asking import IMAGE, user_turn
from pipeline.records.chat.model import MediaPart, Turn, with_system
from pipeline.records.readers.entries import warn_once
from pipeline.records.row import MEDIA, Record, Row, RowContext
from pipeline.records.values import as_list, field_of
from pipeline.runner.rows.tree import RowTree
from pipeline.task.prompt import Prompt
from pipeline.task.task import Step
from pipeline.task.template import Template


class RenderedPrompt(NamedTuple):
    """What a step sends for one row."""

    pieces: list[str]  # the text, cut at the `<image>` markers that the task itself wrote
    media: list[Media]
    entry: Record  # the start of the step's history entry, whose `response` is still None
    system: str | None  # from `system` or `sys_prompt`
    has_images: bool  # if the text holds a marker: whether the row has images that it may mean

    @property
    def text(self) -> str:
        """The whole text, with all its markers."""
        return IMAGE.join(self.pieces)

    @property
    def parts(self) -> list[MediaPart]:
        """The media, as a turn holds them."""
        return [MediaPart(kind, reference) for kind in MEDIA for reference in self.entry[kind]]

    def turn(self, media: list[MediaPart] | None = None, *, left_open: bool = False) -> Turn:
        """Return the prompt as a user's turn, with these media or else its own."""
        if media is None:
            media = self.parts if self.media else []
        return user_turn(self.pieces, media, has_images=self.has_images, left_open=left_open)

    async def messages(self, tree: RowTree) -> list[Message]:
        """Return the system prompt and the prompt with its media, for a `Request`."""
        turns = with_system([self.turn()], self.system or "")
        return await to_messages(turns, tree.services.media, tree.media_in_use)


async def render_prompt(
    step: Step, row: Row, tree: RowTree, extra: Mapping[str, Any] | None = None
) -> RenderedPrompt:
    """Fill in the step's prompts from `extra` and the row, and identify the media to send."""
    prompt = _choose(step.prompts, row)
    sent: Record = {"prompt_raw": prompt.text}
    row.unanswered = sent
    if isinstance(prompt, Template):
        pieces = prompt.render_split(row, IMAGE, extra)
    else:
        text = await tree.call(prompt.render, row)
        pieces = [text] if IMAGE in text and IMAGE in str(row.query_items) else text.split(IMAGE)
    entry: Record = {"prompt_raw": prompt.text, "query_items": row.query_items, "response": None}
    sent["text"], media = IMAGE.join(pieces), []
    for kind in MEDIA:
        entry[kind] = sent[kind] = _references(step, row, kind)
        for reference in entry[kind]:
            media.append(await tree.services.media.identify(kind, reference, tree.media_in_use))
    system = step.sys_prompt or None
    if step.systems:
        chosen = _choose(step.systems, row)
        if isinstance(chosen, Template):
            system = entry["system"] = chosen.render(row, extra)
        else:
            system = entry["system"] = await tree.call(chosen.render, row)
    sent["system"] = system
    is_marked = IMAGE in "".join(pieces)
    return RenderedPrompt(pieces, media, entry, system, is_marked and has_images(row, tree))


def has_images(row: Row, tree: RowTree) -> bool:
    """Whether the row's `image` or `images` holds images, even if this step sends none."""
    row.context = row.context or RowContext(tree.services.media_roots, [])
    return bool(own_media(row, "images", has_place=True))


def _choose(prompts: tuple[Prompt, ...], row: Row) -> Prompt:
    return row.rng.choice(prompts) if len(prompts) > 1 else prompts[0]


def _references(step: Step, row: Row, kind: str) -> list[Any]:
    field = getattr(step.spec, kind)
    if not field:
        return list(getattr(row, kind))
    references = as_list(field_of(row.user_data, field) or None)
    if not references:
        key = "where" if field.isidentifier() else "field"  # `field` fails a row that lacks it
        warn_once(
            f'step "{step.name}" asks without {kind} for the rows whose "{field}" is empty. '
            f"To drop them, add an earlier step with pp_func.std.keep: {{{key}: {field}}}"
        )
    return list(references)
