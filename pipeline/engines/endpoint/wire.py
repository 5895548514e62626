"""The chat completions format: a request to bytes, and a response to a reply or a cause."""

import json
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any, Protocol

import orjson

from pipeline.engines.endpoint.choices import is_filter_error, read_choice
from pipeline.engines.protocol import Request
from pipeline.errors import NO_LIMIT
from pipeline.media.item import Media
from pipeline.records.reply import Reply

_PART_TYPES = {"images": b"image_url", "videos": b"video_url", "audios": b"audio_url"}
_SOUNDS = {"audio/x-wav": b"wav", "audio/mpeg": b"mp3"}  # hosted services take these too
_OPEN_TURN = {"continue_final_message": True, "add_generation_prompt": False}
_RETRY_DELAY = re.compile(rb'"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"')  # Google's RetryInfo
_decode = json.JSONDecoder().decode


class Headers(Protocol):
    """A response's headers."""

    def get(self, name: str, /) -> str | None:
        """Return a header's value. The name's case does not matter."""


def encode_request(model: str, request: Request) -> bytes:
    """Return the JSON body for /chat/completions, with media as base64."""
    body = {"model": model, "messages": request.messages, **request.sampling}
    if body.get("temperature", 0) is None:
        del body["temperature"]
    if body.get("max_tokens") == NO_LIMIT:
        del body["max_tokens"]
    if request.open_turn:
        body |= _OPEN_TURN
    return orjson.dumps(body, default=_part, option=orjson.OPT_PASSTHROUGH_DATACLASS)


def _part(media: Media) -> orjson.Fragment:
    assert media.prepared
    kind, (_, mime, base64) = _PART_TYPES[media.kind], media.prepared
    if sound := _SOUNDS.get(mime):
        part = b'{"type":"input_audio","input_audio":{"format":"%s","data":"%s"}}' % (sound, base64)
        return orjson.Fragment(part)
    head = b'{"type":"%s","%s":{"url":"data:%s;base64,' % (kind, kind, mime.encode())
    return orjson.Fragment(b"".join((head, base64, b'"}}')))  # base64 needs no escaping


def decode_reply(body: bytes) -> Reply | None:
    """Read a response's body. Return None if it is no chat completion."""
    try:
        answer = parse(body)
        choices = answer["choices"]
        if len(choices) > 1:
            choices.sort(key=lambda choice: choice.get("index", 0))
        usage = answer.get("usage") or {}
        prompt, total = int(usage.get("prompt_tokens") or 0), int(usage.get("total_tokens") or 0)
        completion = int(usage.get("completion_tokens") or 0)
        # Gemini and xAI bill thinking as output, but count it only in the total.
        completion = max(completion, total - prompt) if prompt else completion
        reply = Reply([read_choice(choice) for choice in choices], prompt, completion)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        return None
    return reply if reply.choices else None


def parse(body: bytes) -> Any:
    """Read JSON as servers really write it."""
    try:
        return orjson.loads(body)
    except ValueError:  # half a surrogate pair, broken UTF-8 or an infinite logprob
        return _decode(body.decode(errors="replace"))


def is_filtered(body: bytes) -> bool:
    """Whether a response without a completion says that a content filter stopped the prompt."""
    try:
        return is_filter_error(parse(body))
    except (ValueError, RecursionError):
        return False


def error_text(body: bytes) -> str:
    """The server's own words for an error, on one line."""
    words: Any = body[:100_000].decode(errors="replace")
    try:
        words = _decode(words)
        words = words[0] if isinstance(words, list) and words else words  # Gemini
        error = words = words.get("error") or words
        words = error.get("message") or error.get("detail") or error
        # OpenRouter says only "Provider returned error", and passes on the provider's body.
        words = f"{words}: {error_text(error['metadata']['raw'].encode())}"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return " ".join(str(words).split())


def asked_wait(headers: Headers, body: bytes) -> float:
    """Seconds that a response asks to wait, in whichever way its service says so."""
    if milliseconds := retry_after(headers.get("retry-after-ms")):
        return milliseconds / 1000
    delay = _RETRY_DELAY.search(body[:100_000])
    return retry_after(headers.get("Retry-After")) or (float(delay[1]) if delay else 0)


def retry_after(header: str | None) -> float:
    """Seconds to wait, from a number or a date."""
    if not header:
        return 0
    try:
        return max(0, float(header))
    except ValueError:
        pass
    try:
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return 0
