"""Let other packages show their own values in the report, through the group `stepmill.views`."""

import functools
import logging
from typing import Any, Protocol

from pipeline import plugins
from pipeline.errors import StepmillError
from pipeline.records.row import Record
from pipeline.report.page.blocks import Block, block
from pipeline.report.page.chats import chat_field_blocks

log = logging.getLogger("stepmill")


class View(Protocol):
    """How the report shows an agent's result. A module with these two functions will do."""

    def field_blocks(self, value: Any) -> list[Block] | None:
        """Return the blocks that show a field's value, or None if it is not this view's kind."""

    def result_field(self, entry: Record) -> str | None:
        """Name the row's field that is shown in place of this history entry, or return None."""


def field_blocks(name: str, value: Any, style: str) -> list[Block]:
    """Return a field's blocks from the first view that knows it, else as a chat or as text."""
    shown = (view.field_blocks(value) for view in _views())
    special = next(filter(None, shown), None) or chat_field_blocks(name, value)
    return special or [block(name, value, style)]


def result_field(entry: Record) -> str | None:
    """Return the field that a view shows in place of this history entry, if any does."""
    return next(filter(None, (view.result_field(entry) for view in _views())), None)


@functools.cache
def _views() -> list[View]:
    views = []
    for name in plugins.registered("views"):
        try:
            views.append(plugins.load("views", name))
        except StepmillError as error:  # its values are still shown, as JSON
            log.warning("%s", error)
    return views
