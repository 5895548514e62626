"""What an agent's model saw and said, for exports and for a later step that continues the chat."""

from collections.abc import Awaitable, Callable
from typing import Any

from pipeline.engines.protocol import Request
from pipeline.media.messages import Message, stored
from pipeline.records.chat.model import Turn
from pipeline.records.reply import Choice
from pipeline.records.row import Record


def exchange(request: Request, choice: Choice) -> Record:
    """Return the record of one model call. It may gain `had_effect: False`."""
    tools = {"tools": request.sampling["tools"]} if "tools" in request.sampling else {}
    return {"messages": stored(request.messages), "reply": reply_message(choice), **tools}


def reply_message(choice: Choice) -> Message:
    """Return a reply as an exchange holds it."""
    return Turn("assistant", *choice.answer_and_thinking(), choice.tool_calls or []).stored()


async def history_keys(
    exchanges: list[Record], task: Turn, answer: str, store: Callable[[str], Awaitable[str]]
) -> Record:
    """Return the history keys for an agent's model calls. `store` writes a data URL to a file.

    `messages` and `last_reply` are the call that gave the answer, or else the last one.
    `conversations` are all that an export writes, if that call's chat is not all of them.
    """
    if any("is_lost" in each for each in exchanges):
        return {"messages": [task.stored()], "conversations": None}
    if not exchanges:  # the agent asked no model
        return {"messages": [task.stored()]}
    chats: list[Record] = []
    giving = None
    for each in exchanges:
        chat = _added(chats, each)
        if each["reply"]["content"].strip() == answer.strip():
            giving = {**chat}
    main = await _with_files(giving or chat, store)
    *messages, reply = main["messages"]
    keys = main | {"messages": messages, "last_reply": reply}
    if (taught := _taught(chats)) != [giving or chat]:
        keys["conversations"] = [await _with_files(each, store) for each in taught]
    return keys


def _added(chats: list[Record], exchange: Record) -> Record:
    """Add a call to the chat that its request continues, or else start one. Return that chat."""
    sent, reply = exchange["messages"], exchange["reply"]
    if not exchange.get("had_effect", True):
        reply = reply | {"weight": 0}
    tools = {"tools": exchange["tools"]} if "tools" in exchange else {}
    for chat in reversed(chats):
        earlier, chat_tools = chat["messages"], chat.get("tools")
        is_start = list(map(_said, earlier)) == list(map(_said, sent[: len(earlier)]))
        if is_start and chat_tools == tools.get("tools"):
            chat["messages"] = [*earlier, *sent[len(earlier) :], reply]
            return chat
    if chats:  # a reply that the prompt repeats is taught in its own line, if at all
        sent = [m | {"weight": 0} if m["role"] == "assistant" else m for m in sent]
    chats.append({"messages": [*sent, reply], **tools})
    return chats[-1]


def _said(message: Message) -> tuple[Any, ...]:
    """Agents send no reasoning back."""
    return message["role"], message["content"] or "", message.get("tool_calls")


def _taught(chats: list[Record]) -> list[Record]:
    """Cut each chat after its last reply that had an effect, and leave out one that has none."""
    kept = []
    for chat in chats:
        turns = list(chat["messages"])
        while turns and (turns[-1]["role"] != "assistant" or turns[-1].get("weight") == 0):
            turns.pop()
        kept += [chat | {"messages": turns}] if turns else []
    return kept


async def _with_files(chat: Record, store: Callable[[str], Awaitable[str]]) -> Record:
    async def saved(part: Record) -> Record:
        kind = part["type"]
        is_inline = kind != "text" and str(part[kind]).startswith("data:")
        return part | {kind: await store(part[kind])} if is_inline else part

    messages = [
        m | {"content": [await saved(part) for part in m["content"]]}
        if isinstance(m["content"], list)
        else m
        for m in chat["messages"]
    ]
    return chat | {"messages": messages}
