"""What `std.export` takes from a row: the question, the answer, or a pair of answers."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from pipeline.errors import Drop, MissingField, RowError, TaskMistake
from pipeline.media import row_chats
from pipeline.records.chat.markers import marker, media_of, place, places
from pipeline.records.chat.model import Chat, Turn, with_system
from pipeline.records.chat.read import read_chat
from pipeline.records.chat.tools import read_tools
from pipeline.records.readers.entries import warn_once
from pipeline.records.reply import is_truncated
from pipeline.records.row import MEDIA, Record, Row
from pipeline.records.values import as_list
from pipeline.task.names import read_field

_NOT_TEXT = "the prompt and the response to export must be text. Name their fields."


@dataclass
class Source:
    """A row, and the arguments of `std.export` that say where its conversation is."""

    row: Row
    chat: str | None
    prompt: str
    system: str | None
    tools: str | None
    media: dict[str, str]  # by kind, the field that was named

    def __post_init__(self) -> None:
        self.chat = self.chat and _unambiguous(self.row, self.chat)

    @property
    def agent_step(self) -> str | None:
        """The step that `chat` names, if an agent's model was asked in it."""
        step = row_chats.step_named(self.row, self.chat) if self.chat else None
        entry = self.row.history.get(step or "", {})
        return step if entry.keys() & {"last_reply", "conversations"} else None

    def conversations(self, response: str | None) -> list[Chat]:
        """Return the conversation, or each that an agent held."""
        step = self.agent_step
        if not step or response or "conversations" not in self.row.history[step]:
            return [self.conversation(response)]
        if (held := self.row.history[step]["conversations"]) is None:
            raise RowError(
                f'an earlier version journalled step "{step}" without its prompts. '
                "To export them, run it again with --fresh."
            )
        if not held:
            raise Drop("no step of the agent had an effect")
        return [self._finished(read_chat(each), None) for each in held]

    def conversation(self, response: str | None) -> Chat:
        """Return the whole conversation, which ends with the answer."""
        if self.chat and not response:
            return self._finished(self._named_chat(self.chat), None)
        step, answer = self._answer(response)
        if not self.chat and step and self._is_whole_chat(step):
            whole = row_chats.find_chat(self.row, f"history.{step}")
            _warn_of_edited_reply(step, self.row.history[step], whole)
            return self._finished(whole, step)
        asked = self._named_chat(self.chat) if self.chat else self._prompt(step)
        if asked.turns and asked.turns[-1].role == "assistant":
            raise RowError("the conversation ends with an answer already. Leave out `response`.")
        return self._finished(Chat([*asked.turns, *answer], asked.tools), step)

    def question(self) -> Chat:
        """Return the conversation up to where the model is to answer."""
        return self._finished(self._question(None), None)

    def pair(
        self, chosen: str | None, rejected: str | None, response: str | None
    ) -> tuple[Chat, list[Turn], list[Turn]]:
        """Return the question, the better answer and the worse one."""
        if chosen and rejected:
            (step, good), (_, bad) = self._answer(chosen), self._answer(rejected)
        else:
            step = self._scored_step(response)
            good, bad = _best_and_worst(step, self.row.history[step])
        # Data sets often repeat the question at the start of both answers.
        shared = len(_before_answer(good)) if good[0].role != "assistant" else 0
        if good[:shared] != bad[:shared]:
            raise RowError("the chosen and the rejected conversation differ before their answers")
        asked = Chat(good[:shared]) if shared else self._question(step)
        good, bad = good[shared:], bad[shared:]
        whole = self._finished(Chat([*asked.turns, *good, *bad], asked.tools), step)
        start = len(whole.turns) - len(good) - len(bad)
        middle = start + len(good)
        return (
            Chat(whole.turns[:start], whole.tools),
            whole.turns[start:middle],
            whole.turns[middle:],
        )

    def _is_whole_chat(self, step: str) -> bool:
        return bool(self.row.history[step].keys() & {"multi_turn", "appended_to"})

    def _named_chat(self, name: str) -> Chat:
        read_field(self.row, name)  # for its message, if the row lacks the name
        return row_chats.find_chat(self.row, name)

    def _question(self, step: str | None) -> Chat:
        row = self.row
        if self.chat:
            step = row_chats.step_named(row, self.chat)
        elif not step or not self._is_whole_chat(step):
            chat = self._prompt(step)
            return Chat(_before_answer(chat.turns), chat.tools)
        if step and not row.history.get(step, {}).keys() & {"appended_to", "open_turn"}:
            return row_chats.asked_chat(row, step)
        chat = self._named_chat(self.chat or f"history.{step}")
        return Chat(_before_answer(chat.turns), chat.tools)

    def _prompt(self, step: str | None) -> Chat:
        try:
            value = read_field(self.row, self.prompt)
        except MissingField as error:
            if self.prompt != "instruction":
                raise
            remedy = "Give std.export the question's field as `prompt`; std.set can store a text."
            raise MissingField(f"{error} {remedy}", self.prompt) from None
        if not isinstance(value, str) and not _is_chat(value):
            raise RowError(_NOT_TEXT)
        chat = read_chat(value) if _is_chat(value) else Chat([Turn("user", value)])
        offered = row_chats.offered_tools(self.row, self.row.history[step]) if step else []
        return Chat(chat.turns, offered)

    def _answer(self, name: str | None) -> tuple[str | None, list[Turn]]:
        """Return the step that the name stands for, if any, and the answer."""
        row, replied = self.row, row_chats.entries(self.row)
        # A step without a model exports the latest reply.
        name = name or (f"history.{next(reversed(replied))}" if replied else "response")
        value, step = read_field(row, name), row_chats.step_named(row, name)
        if _is_chat(value):
            return None, read_chat(value).turns
        value = _label_text(value, [replied[step]] if step in replied else [*replied.values()])
        if step in replied and value is replied[step]["response"]:
            if not self.chat and not self._is_whole_chat(step):
                _warn_of_lost_turns(row, step, self.prompt)
            return step, row_chats.reply_turns(step, replied[step])
        if not isinstance(value, str):
            raise RowError(_NOT_TEXT)
        for step, entry in reversed(replied.items()):  # a field that `to` or `std.save` has filled
            if entry["response"] == value and (value or entry.get("tool_calls")):
                turns = row_chats.reply_turns(step, entry)
                if not self._is_whole_chat(step):
                    return step, turns
                if not self.chat and self.prompt == "instruction" and "tool_turns" not in entry:
                    warn_once(
                        f'std.export pairs "{name}" with "instruction", but step "{step}" wrote it '
                        f"in a conversation. To export all of that, name {step} in its place."
                    )
                return None, turns[-1:]
        return None, [Turn("assistant", value)]

    def _scored_step(self, response: str | None) -> str:
        for step, entry in reversed(row_chats.entries(self.row).items()):
            is_named = not response or response.removeprefix("history.") == step
            if is_named and all(isinstance(entry.get(key), list) for key in ("response", "score")):
                return step
        raise TaskMistake(
            "a preference pair needs the fields `chosen` and `rejected`, "
            "or a step with several samples and a score for each."
        )

    def _finished(self, chat: Chat, step: str | None) -> Chat:
        """Add the system prompt, the tools and the media that belong to the conversation."""
        row, turns, tools = self.row, chat.turns, chat.tools
        if self.system is not None:
            turns = with_system(turns, self.system)
        if self.tools:
            tools = read_tools(read_field(row, self.tools))
        elif not tools and any(turn.calls for turn in turns):
            tools = read_tools(row.user_data.get("tools"))
        media = {kind: self._media(kind, turns, step) for kind in MEDIA}
        turns = row_chats.with_columns(turns, row, media)
        loose = {kind: paths for kind, paths in media.items() if not media_of(turns, kind)}
        turns = place(turns, loose)
        if any(turn.role == "user" and not (turn.text.strip() or turn.media) for turn in turns):
            raise Drop("the prompt is empty")
        return Chat(turns, tools)

    def _media(self, kind: str, turns: list[Turn], step: str | None) -> list[Any]:
        row = self.row
        if kind in self.media:
            return as_list(row_chats.value_named(row, self.media[kind]) or None)
        if self.agent_step:  # its turns have all that the model saw
            return []
        is_wanted = kind == "images" or any(marker(kind) in turn.text for turn in turns)
        has_place = any(places(kind).search(turn.text) for turn in turns if turn.role == "user")
        own = row_chats.own_media(row, kind, has_place=has_place) if is_wanted else []
        sent = as_list(row.history[step].get(kind)) if step else []
        if own and sent and not media_of(turns, kind) and not _are_same(row, own, sent):
            warn_once(
                f'std.export writes the row\'s own {kind}, but step "{step}" saw others. '
                f"Name the right ones with {kind}: FIELD."
            )
        return own or sent


def _label_text(value: Any, entries: list[Record]) -> Any:
    """Return a label that is a number or a boolean as its model wrote it, and else the value."""
    for entry in reversed(entries) if isinstance(value, int | float) else ():
        if "probabilities" in entry and repr(entry.get("parsed")) == repr(value):
            return entry["response"]
    return value


def _unambiguous(row: Row, name: str) -> str:
    """Return the name in `chat`, made plain if both a field and a step with a reply have it."""
    entry = row_chats.entries(row).get(name)
    if not entry or name not in row.user_data or entry.get("appended_to") == name:
        return name
    turns = list[Turn]()
    with suppress(RowError):
        turns = row_chats.field_chat(row, name).turns
    if turns:
        raise TaskMistake(
            f'both the field and the step "{name}" hold a conversation. '
            f"Write chat: user_data.{name} or chat: history.{name}."
        )
    return f"history.{name}"


def _are_same(row: Row, own: list[Any], sent: list[Any]) -> bool:
    return set(map(row.media_path, map(str, own))) == set(map(row.media_path, map(str, sent)))


def _warn_of_lost_turns(row: Row, step: str, prompt: str) -> None:
    """Another task's step files don't say that a step had `messages`, so this goes by signs."""
    if not row.context or step in row.context.own_steps:
        return
    earlier = takewhile(lambda name: name != step, row_chats.entries(row))
    if (
        row.history[step].get("prompt_raw") == ""
        or any("messages" in row.history[name] for name in earlier)
        or any(_is_chat(value) for name, value in row.user_data.items() if name != prompt)
    ):
        warn_once(
            f'step "{step}" of an earlier task may have continued a conversation, which its files '
            f'do not hold. std.export pairs its reply with "{prompt}" alone. For the whole '
            "conversation, add the export to that task and run it again, which buys no reply. "
            "If the pair is right, copy the reply to a field with std.set and name it as response."
        )


def _warn_of_edited_reply(step: str, entry: Record, chat: Chat) -> None:
    """`append_as` fills its field before the functions run, and they may change either."""
    reply, field = entry["response"], entry.get("appended_to")
    # A user's turn that was left open starts with the prompt.
    said = (t.text == reply or (t.role == "user" and t.text.endswith(reply)) for t in chat.turns)
    if field and not any(said):
        warn_once(
            f'a function has changed the reply of step "{step}" or its turn in "{field}". '
            f'std.export writes the turn as "{field}" has it, so make changes there. '
            f"chat: {field} silences this."
        )


def _is_chat(value: Any) -> bool:
    first = as_list(value)[0] if value else None
    return isinstance(first, dict) and bool(first.keys() & {"role", "from"})


def _before_answer(turns: list[Turn]) -> list[Turn]:
    while turns and turns[-1].role == "assistant":
        turns = turns[:-1]
    return turns


def _best_and_worst(step: str, entry: Record) -> tuple[list[Turn], list[Turn]]:
    """Of equal scores a whole sample is taken before a cut one, and else the first."""
    if len(entry["score"]) != len(entry["response"]):
        raise RowError(f'step "{step}" does not have one score for each sample')
    ends, samples = as_list(entry.get("finish_reason")), []
    for n, score in enumerate(entry["score"]):
        turn = row_chats.reply_turn(step, entry, n)
        if score is not None and not math.isnan(score) and (turn.text.strip() or turn.calls):
            samples.append((score, any(map(is_truncated, ends[n : n + 1])), turn))
    if len({score for score, _, _ in samples}) < 2:
        raise Drop("all samples have the same score, so none is preferred")
    best = min(samples, key=lambda sample: (-sample[0], sample[1]))
    return [best[2]], [min(samples, key=lambda sample: sample[:2])[2]]
