"""What a user can set for an episode. docs/web.md says what each one means."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple


class Settings(NamedTuple):
    """An episode's limits and browser options, with their defaults."""

    allow_origins: Sequence[str] = ()
    max_steps: int = 15
    max_chars: int = 12_000
    page_timeout: float = 30
    viewport: tuple[int, int] = (1280, 720)
    dialogs: Literal["accept", "dismiss"] = "accept"
    screenshots: bool = True
    storage_state: str | None = None  # a file
    uploads: Mapping[str, str] = {}  # files, by the names that the model is told
    max_memory: int = 8000
