"""Reasons for drops and failures are tallied by kind."""

import re

_PARTICULARS = re.compile(r'("[^"]*"|(?<!HTTP )(?:(?<!\S)-)?\b\d+(?:\.\d+)?(?:e-\d+)?)')
INNER = "in step "  # starts a block's copy of the reason that a step inside it gave


def reason_kind(text: str) -> str:
    """Return a reason without its numbers and quoted text, by which like ones are counted."""
    return _PARTICULARS.sub("", text[:1000])


def split_reason(text: str) -> list[str]:
    """Cut a reason into its fixed words, at even places, and its particulars between them."""
    return _PARTICULARS.split(text[:1000])
