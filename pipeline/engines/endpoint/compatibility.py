"""Fit a request to its server, by what its `api` is known to take and by what it has refused."""

import logging
import re
from typing import Any

import orjson

from pipeline.engines.endpoint.dialects import (
    DIALECTS,
    OPEN_TURN,
    STANDARD,
    VLLM_ONLY,
    SchemaSupport,
)
from pipeline.engines.endpoint.schemas import strict_schema, with_instruction
from pipeline.engines.protocol import Request, allowed_replies
from pipeline.errors import NO_LIMIT, RowError, RunError, SettingRefused
from pipeline.task.model import Model

_UNKNOWN = re.compile(
    r"unrecogni[sz]ed|unknown|unsupported|unexpected|not (permitted|support|allowed|enabled)"
    r"|deprecated|unavailable|cannot both|only .{0,30}(allowed|supported)|may only be",
    re.I,
)
_NOT_LISTED = re.compile(r"\b(must be|should be|one of)\b.{0,40}\b(text|json_object)\b", re.I)
_BAD_SCHEMA = re.compile(
    r"invalid (json )?schema|response_schema|schema is too complex"
    r"|^(response_format|output_config)\.",
    re.I,
)
_SETTINGS = STANDARD - {"max_tokens", "response_format"}
_PLAIN_WORDS = ("n", "stop", "seed")  # these name a setting only in quotes or after a colon
_HEAD = 300  # characters of an error, which may go on to quote the prompt

log = logging.getLogger("stepmill")


class FieldAdapter:
    """Learns which request fields a server rejects, and drops or renames them from then on."""

    def __init__(self, model: Model) -> None:
        self._model, self._dialect = model, DIALECTS[model.api]
        self._refused = set(self._dialect.lacks)
        self._renames_limit = False
        is_messages_api = model.batch and model.api == "anthropic"  # it has no `response_format`
        self._schemas = SchemaSupport.NONE if is_messages_api else self._dialect.schemas
        self._refused_formats: set[bytes] = set()
        self._mentioned: set[str] = set()
        self._choosing: set[str] = set()  # the steps with labels, which can do without logprobs

    def adapt(self, request: Request) -> Request:
        """Return the request as this server takes it."""
        is_choice = allowed_replies(request.sampling)
        if is_choice:
            self._choosing.add(request.step)
        if not (self._refused or self._renames_limit or self._refused_formats):
            return request
        self._check(request)
        silent = {"structured_outputs"} if is_choice else set()  # the prompt names the labels too
        if new := sorted(request.sampling.keys() & self._refused - self._mentioned - silent):
            self._mentioned.update(new)
            log.warning(
                "The server of %s takes no %s, so that is left out.", self._model.id, ", ".join(new)
            )
        sampling: dict[str, Any] = dict(self._dialect.extra)
        sampling |= {k: v for k, v in request.sampling.items() if k not in self._refused}
        if self._renames_limit and sampling["max_tokens"] != NO_LIMIT:
            sampling["max_completion_tokens"] = sampling.pop("max_tokens")
        messages, wanted = request.messages, sampling.get("response_format")
        if isinstance(wanted, dict) and wanted.get("type") in ("json_schema", "json_object"):
            sampling["response_format"], is_held = self._format(wanted)
            if not sampling["response_format"]:
                del sampling["response_format"]
            if not is_held:
                messages = with_instruction(messages, _schema_of(wanted))
        return request._replace(messages=messages, sampling=sampling)

    def _check(self, request: Request) -> None:
        name, ignored = self._model.id, self._dialect.ignored_media
        if request.open_turn and self._refused & OPEN_TURN:
            raise RunError(f"the server of {name} can't leave a turn open. oasis needs vLLM.")
        for media in request.media if ignored else ():
            if media.kind in ignored:
                raise RowError(f"the server of {name} takes no {media.kind[:-1]}")

    def _format(self, wanted: dict[str, Any]) -> tuple[dict[str, Any] | None, bool]:
        """Return the best `response_format` that is not refused, and whether it holds the reply."""
        support, schema = self._schemas, _schema_of(wanted)
        options: list[tuple[dict[str, Any], bool]] = []
        if support is SchemaSupport.NONE:
            pass
        elif support is SchemaSupport.ANY or schema is None or "strict" in wanted["json_schema"]:
            options.append((wanted, support is not SchemaSupport.SOMETIMES))
        elif schema.get("type") == "object":  # no other root is taken, even without `strict`
            if strict := strict_schema(schema):
                held = wanted["json_schema"] | {"schema": strict, "strict": True}
                options.append((wanted | {"json_schema": held}, support is SchemaSupport.STRICT))
            if support is SchemaSupport.STRICT:
                options.append((wanted, False))
        left = (option for option in options if _key(option[0]) not in self._refused_formats)
        return next(left, (None, False))

    def learn(self, sent: Request, refusal: str) -> bool:
        """Return whether the server refused a field that later requests will go without.

        Raise SettingRefused for a setting of the standard API, whose loss would change the replies.
        """
        is_unknown = bool(_UNKNOWN.search(refusal))
        words = set(re.findall(r"\w+", refusal))
        if is_unknown and "max_completion_tokens" in words and "max_tokens" in sent.sampling:
            self._renames_limit = True
            return True
        ours = {*sent.sampling.keys() & VLLM_ONLY, *(OPEN_TURN if sent.open_turn else ())}
        if is_unknown and ours & words:
            self._refused |= ours & words
            return True
        head = refusal[:_HEAD]
        if self._learn_format(sent, head) or self.learn_logprobs(sent, head):
            return True
        given = {name for name in _SETTINGS if sent.sampling.get(name) is not None}
        if _UNKNOWN.search(head) and (named := sorted(n for n in given if _names(head, n))):
            whose = f' of step "{sent.step}"' if sent.step else ""
            raise SettingRefused(
                f"{self._model.id} refuses the {' and '.join(named)}{whose}: {head}\n"
                f"{_remedy(sent.step, named[0])}",
                named,
            )
        return False

    def learn_logprobs(self, sent: Request, refusal: str) -> bool:
        """Return whether the server refused logprobs to a step that then gets its label alone."""
        is_optional = sent.step in self._choosing and "logprobs" in sent.sampling
        head = refusal[:_HEAD]
        if not (is_optional and "logprobs" in head.lower() and _UNKNOWN.search(head)):
            return False
        self._refused |= {"logprobs", "top_logprobs"}
        return True

    def _learn_format(self, sent: Request, refusal: str) -> bool:
        form = sent.sampling.get("response_format")
        if not isinstance(form, dict) or form.get("type") not in ("json_schema", "json_object"):
            return False
        is_named = "response_format" in refusal or "json_schema" in refusal
        is_bad = _BAD_SCHEMA.search(refusal) and "tools" not in sent.sampling
        if not (is_bad or (is_named and (_UNKNOWN.search(refusal) or _NOT_LISTED.search(refusal)))):
            return False
        if not self._refused_formats:
            log.warning(
                "The server of %s can't hold a reply to the schema, so the prompt states it. "
                "Replies are still checked. The server said: %s",
                self._model.id,
                refusal,
            )
        self._refused_formats.add(_key(form))
        if not _BAD_SCHEMA.search(refusal):  # it is the field that is refused, not this schema
            self._schemas = SchemaSupport.NONE
        return True


def _schema_of(form: dict[str, Any]) -> dict[str, Any] | None:
    held = form.get("json_schema")
    schema = held.get("schema") if isinstance(held, dict) else None
    return schema if isinstance(schema, dict) else None


def _key(form: dict[str, Any]) -> bytes:
    return orjson.dumps(form)


def _names(refusal: str, setting: str) -> bool:
    before = "(^|['\"`]|: )" if setting in _PLAIN_WORDS else r"\b"
    return bool(re.search(rf"{before}{setting}\b", refusal, re.I))


def _remedy(step: str, setting: str) -> str:
    if setting == "n":
        return "In place of n, use samples: {max: N, per_request: 1}."
    if not step:  # a command that takes flags, and no task
        return "Leave out the flag that sets it."
    return f"To leave it to the server, set {step}.request_args.{setting}=null."
