"""Read the content of a message: text, media, and the blocks that hold calls and reasoning."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import RowError
from pipeline.records.chat.model import MediaPart, Part, Turn
from pipeline.records.chat.tools import as_text, read_call
from pipeline.records.row import Record
from pipeline.records.values import as_list

_TEXTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
_MEDIA = ("image", "video", "audio")
_GEMINI = ("functioncall", "functionresponse", "inlinedata", "filedata", "text")


@dataclass
class Content:
    """What the parts of one message hold."""

    parts: list[Part] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[Record] = field(default_factory=list)
    results: list[Turn] = field(default_factory=list)
    has_blocks: bool = False  # whether any part was neither text nor media

    @property
    def joined(self) -> str | list[Part] | None:
        """The parts, as one text if there are no media."""
        texts = [part for part in self.parts if isinstance(part, str)]
        return self.parts if len(texts) < len(self.parts) else "".join(texts) if texts else None


def read_content(parts: list[Any]) -> Content:
    """Sort the parts of OpenAI's, Anthropic's, Gemini's or TRL's form by what they hold."""
    content = Content()
    for part in parts:
        if isinstance(part, str):
            content.parts.append(part)
        else:
            _add({key: value for key, value in part.items() if value is not None}, content)
    return content


def read_result(value: Any) -> str | list[Part]:
    """Return a tool's result, which is text, parts, or any JSON value."""
    if isinstance(value, list) and value and all(map(_is_part, value)):
        return read_content(value).parts
    return "" if value is None else as_text(value)


def _is_part(value: Any) -> bool:
    kind = value.get("type") if isinstance(value, dict) else None
    if kind in _TEXTS:
        return isinstance(value.get("text"), str)
    return _media_kind(kind) in _MEDIA and value.keys() <= {"type", "text", "source", kind}


def _media_kind(kind: Any) -> str:
    return str(kind).removeprefix("input_").removesuffix("_url")


def _add(part: Record, content: Content) -> None:
    if "type" not in part:
        part = _typed(part)
    kind = part["type"]
    if kind in _TEXTS or kind == "refusal":
        content.parts.append(_text(part["refusal" if kind == "refusal" else "text"]))
        return
    if _media_kind(kind) in _MEDIA:
        content.parts.append(MediaPart(f"{_media_kind(kind)}s", _reference(part)))
        return
    content.has_blocks = True
    if kind in ("thinking", "reasoning"):
        thought = part.get(kind) or part.get("text") or part.get("content") or part.get("summary")
        content.thoughts += map(_text, read_content(as_list(thought)).parts)
    elif kind in ("tool_use", "tool_call", "function_call"):
        content.calls.append(read_call(part))
    elif kind in ("tool_result", "function_call_output"):
        result = Turn("tool", read_result(part.get("content", part.get("output"))))
        name = {"name": part["name"]} if "name" in part else {}
        call_id = part.get("tool_use_id") or part.get("call_id")
        said = result.content if result.media else result.text
        content.results.append(Turn("tool", said, call_id=call_id, extra=name))
    elif kind != "redacted_thinking":  # encrypted, and of use to its own service alone
        raise RowError(f'a message has a part of the unknown type "{kind}"')


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _typed(part: Record) -> Record:
    """Gemini and Qwen name a part's type by its only key."""
    keys = {key.replace("_", "").lower(): value for key, value in part.items()}
    kind = next((key for key in (*_MEDIA, *_GEMINI) if key in keys), None)
    value = keys[kind or "type"]
    if kind == "functioncall":
        return {**value, "type": "tool_use"}
    if kind == "functionresponse":
        named = {"name": value["name"], "call_id": value.get("id")}
        return {"type": "tool_result", "content": value["response"], **named}
    if kind in ("inlinedata", "filedata"):
        mime = value.get("mimeType") or value["mime_type"]
        url = value.get("fileUri") or value.get("file_uri") or f"data:{mime};base64,{value['data']}"
        return {"type": mime.partition("/")[0], "url": url}
    return {**part, "type": "thinking" if part.get("thought") else kind}


def _reference(part: Record) -> Any:
    kind = _media_kind(part["type"])
    keys = (part["type"], kind, f"{kind}_url", "source", "url", "path", "file_id")
    value = next((part[key] for key in keys if key in part), None)
    if "file_id" in (value if isinstance(value, dict) else part):
        raise RowError(f"a message has its {kind} as a service's file_id. Give a path or a URL.")
    if not isinstance(value, dict):
        return value
    if data := value.get("data"):
        return f"data:{value.get('media_type') or 'audio/wav'};base64,{data}"
    return value.get("url") or value["path"]
