"""Add a row to a training file, in one of the formats that trainers read."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

from pipeline.errors import Drop, RowError
from pipeline.records.chat.markers import media_of
from pipeline.records.chat.model import Chat, Turn
from pipeline.records.chat.tools import as_text
from pipeline.records.chat.write import Style, as_messages, as_sharegpt
from pipeline.records.dataset_info import DATASET_INFO, llama_factory_entry
from pipeline.records.folder import MEDIA_FOLDER
from pipeline.records.pdf import PdfError, save_page, split_page
from pipeline.records.readers.entries import warn_once
from pipeline.records.remote import StorageError, remote_places
from pipeline.records.row import MEDIA, Record, Row


class Export(NamedTuple):
    """One training file. Each method adds a line, and the note that `dataset_info` tallies."""

    file: str
    format: str
    style: Style = Style()
    is_test: bool = False  # whether the row goes to the test split's file instead

    def conversation(self, row: Row, chat: Chat, columns: Record | None = None) -> None:
        """Write the formats `messages`, `sharegpt` and `llava`."""
        turns, tools = chat.turns, chat.tools
        _check_answers(turns)
        # OpenAI's fine-tuning, which alone takes arguments as text, obeys the mark.
        if self.style.arguments_as != "text" and any(turn.weight == 0 for turn in turns):
            warn_once(
                f"{self.file} has replies that are not to be learnt, such as failed calls. They "
                "are marked `weight: 0`, which TRL ignores. For TRL, use `format: completion`."
            )
        line: Record
        if self.format == "messages":
            line = {"messages": as_messages(turns, self._style(turns))}
        else:
            line = {"id": str(row.user_data.get("id"))}
            line["conversations"] = as_sharegpt(turns, self.style)
        if tools:
            bare = [tool["function"] for tool in tools]
            line["tools"] = tools if self.format == "messages" else as_text(bare)
        line |= self._media(row, turns)
        entry = llama_factory_entry(line, has_calls=any(turn.calls for turn in turns))
        self._write(row, _joined(line, columns), turns, entry)

    def completions(self, row: Row, chat: Chat, columns: Record) -> None:
        """Write `{prompt, completion}` for each reply that is not marked with a weight of 0."""
        _check_answers(chat.turns)
        taught = [n for n, t in enumerate(chat.turns) if t.role == "assistant" and t.weight != 0]
        if not taught:
            raise Drop("every answer has a weight of 0")
        for at in taught:
            turns = [replace(turn, weight=None) for turn in chat.turns[: at + 1]]
            *prompt, reply = as_messages(turns, self._style(turns))
            line: Record = {"prompt": prompt, "completion": [reply]}
            line |= _tools(chat) | self._media(row, turns)
            self._write(row, _joined(line, columns), turns)

    def preference(
        self, row: Row, prompt: Chat, chosen: list[Turn], rejected: list[Turn], columns: Record
    ) -> None:
        """Write `{prompt, chosen, rejected}`."""
        _check_answers(chosen)
        _check_answers(rejected)
        turns = [*prompt.turns, *chosen, *rejected]
        style = self._style(turns)
        if _said(chosen, style) == _said(rejected, style):
            raise Drop("the chosen and the rejected answer are equal")
        sides = {"prompt": prompt.turns, "chosen": chosen, "rejected": rejected}
        line: Record = {name: as_messages(side, style) for name, side in sides.items()}
        line |= _tools(prompt) | self._media(row, turns)
        self._write(row, _joined(line, columns), turns)

    def prompt(self, row: Row, chat: Chat, columns: Record) -> None:
        """Write `{prompt, ...}`, for reinforcement learning."""
        if not any(turn.text.strip() or turn.media for turn in chat.turns if turn.role == "user"):
            raise Drop("the prompt is empty")
        line = {"prompt": as_messages(chat.turns, self._style(chat.turns))}
        line |= _tools(chat) | self._media(row, chat.turns)
        self._write(row, _joined(line, columns), chat.turns)

    def columns(self, row: Row, line: Record) -> None:
        """Write the values as they are."""
        self._write(row, line, [])

    def _style(self, turns: list[Turn]) -> Style:
        """Without media, content is plain text: the templates of text models take no parts."""
        has_media = any(turn.media for turn in turns)
        return self.style if has_media else self.style._replace(media_as="markers")

    def _media(self, row: Row, turns: list[Turn]) -> Record:
        found = {kind: media_paths(row, media_of(turns, kind)) for kind in MEDIA}
        found = {kind: paths for kind, paths in found.items() if paths}
        if self.format != "llava":
            return found
        if many := [kind for kind, paths in found.items() if paths[1:]]:
            raise RowError(f"the llava format holds one of the {many[0]} for a row. Use sharegpt.")
        return {kind[:-1]: paths[0] for kind, paths in found.items()}

    def _write(
        self, row: Row, line: Record, turns: list[Turn], entry: Record | None = None
    ) -> None:
        file = test_file(self.file) if self.is_test else self.file
        facts: Record = {"format": self.format, "split": "test" if self.is_test else "train"}
        facts["dataset"] = self.file
        if not self.style.reasoning and any(turn.reasoning for turn in turns):
            facts["reasoning_left_out"] = True
        row.emit(file, line)
        row.emit(DATASET_INFO, {"file_name": file, **(entry or {}), "export": facts})


def test_file(name: str) -> str:
    """Return the name of a file's test split: `test.jsonl` for `train.jsonl`, else `NAME_test`."""
    path = Path(name)
    words = path.stem.split("_")
    words = ["test" if w == "train" else w for w in words] if "train" in words else [*words, "test"]
    return "_".join(words) + path.suffix


def media_paths(row: Row, value: Any) -> Any:
    """Make a path absolute, or each in a list, so that the file can be read from anywhere."""
    if isinstance(value, list):
        return [media_paths(row, item) for item in value]
    return value if value is None else _media_file(row, str(value))


def _media_file(row: Row, reference: str) -> str:
    """A trainer can't open a page of a PDF, so it gets the page's picture."""
    file, page = split_page(reference)
    if not page or not row.context:
        return row.media_path(reference)
    path = Path(file := row.media_path(file))
    if "://" in file:
        if not (allowed := remote_places(file, row.context.media_roots)):
            return reference
        path = cast(Path, allowed[0])
    folder = row.context.save_dir.absolute() / MEDIA_FOLDER
    try:
        return str(save_page(path, page, folder))
    except (PdfError, OSError, StorageError) as error:
        raise RowError(f'the picture of "{reference}" can\'t be made: {error}') from None


def _check_answers(turns: list[Turn]) -> None:
    answers = [turn for turn in turns if turn.role == "assistant"]
    if not answers:
        raise Drop("the conversation has no answer")
    if not all(turn.text.strip() or turn.calls or turn.media for turn in answers):
        raise Drop("the answer is empty")
    if any(turn.calls and after.role != "tool" for turn, after in pairwise(turns)):
        raise Drop("a tool call has no result, though the conversation goes on")


def _said(turns: list[Turn], style: Style) -> list[Any]:
    """What a model learns of the turns. The ids of calls are drawn by chance."""
    return [
        (
            str(message["content"]).strip(),
            message.get("reasoning_content"),
            [call["function"] for call in message.get("tool_calls", ())],
        )
        for message in as_messages(turns, style._replace(arguments_as="object"))
    ]


def _tools(chat: Chat) -> Record:
    return {"tools": chat.tools} if chat.tools else {}


def _joined(line: Record, columns: Record | None) -> Record:
    if both := sorted(line.keys() & (columns or {}).keys() - {"id", "tools", *MEDIA}):
        raise RowError(f'the format has a column "{both[0]}" of its own. Give yours another name.')
    return line | {name: value for name, value in (columns or {}).items() if name not in line}
