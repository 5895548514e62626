"""The bytes under which the journal keeps a reply.

Format 2: a CRC-32, then the reply as JSON, which is a zstd frame unless it is short. The checksum
also covers the entry's other columns, so that damage can't pass one request's reply for another's.
Format 1: the JSON alone.
"""

import json
import threading
from typing import Any
from zlib import crc32

from pipeline.records.reply import Choice, Reply

Entry = tuple[bytes, int, int, bytes]  # a request's hash, the generation, max_tokens, the value
_SHORT = 256  # bytes, of which zstd would save few
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().decode
_thread = threading.local()


def _zstd() -> Any:
    """This thread's compressor and decompressor, which cost more to make than to use once."""
    if not hasattr(_thread, "compress"):
        import zstandard

        _thread.compress = zstandard.ZstdCompressor().compress
        _thread.decompress = zstandard.ZstdDecompressor().decompress
    return _thread


def _checksum(key: bytes, generation: int, max_tokens: int, body: bytes) -> bytes:
    return crc32(body, crc32(b"%b %d %d" % (key, generation, max_tokens))).to_bytes(4)


def _sealed(key: bytes, generation: int, max_tokens: int, body: bytes) -> Entry:
    return key, generation, max_tokens, _checksum(key, generation, max_tokens, body) + body


def _body(entry: Entry) -> bytes | None:
    key, generation, max_tokens, value = entry
    try:
        body = value[4:]
        return body if value[:4] == _checksum(key, generation, max_tokens, body) else None
    except (TypeError, ValueError, OverflowError):  # damage has changed a column's type
        return None


def _parsed(text: bytes) -> Reply:
    choices, *costs = _decode(text.decode())
    return Reply([Choice(*choice) for choice in choices], *costs)


def write_entry(key: bytes, generation: int, max_tokens: int, reply: Reply) -> Entry:
    """Return the entry of format 2 for a reply."""
    text = _encode(reply).encode()
    body = text if len(text) < _SHORT else _zstd().compress(text)
    return _sealed(key, generation, max_tokens, body)


def read_entry(entry: Entry, format: int) -> Reply | None:
    """Return an entry's reply, or None if it is damaged."""
    if format == 1:
        return _read_unchecked(entry)
    if not (body := _body(entry)):
        return None
    return _parsed(body if body.startswith(b"[") else _zstd().decompress(body))


def _read_unchecked(entry: Entry) -> Reply | None:
    try:
        reply = _parsed(entry[3])
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
    has_text = reply.choices and all(isinstance(choice.text, str) for choice in reply.choices)
    has_numbers = all(isinstance(number, int | float) for number in (*entry[1:3], *reply[1:]))
    return reply if has_text and has_numbers and isinstance(entry[0], bytes) else None


def copy_entry(entry: Entry, format: int, generation: int) -> Entry | None:
    """Return an entry in format 2 and in this generation, or None if it is damaged."""
    key, _, max_tokens, _ = entry
    if format == 1:
        reply = _read_unchecked(entry)
        return reply and write_entry(key, generation, max_tokens, reply)
    return _sealed(key, generation, max_tokens, body) if (body := _body(entry)) else None
